"""`muzz test`: search each test that a project already has."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from muzz.cli import ignoring, running, searching
from muzz.errors import MuzzError

EXAMPLES = """
CC=muzz-cc CXX=muzz-c++ cmake -B build && cmake --build build
muzz test build                          # every test of CTest or Meson
muzz test -R 'Pool\\.' -j 4 -V 300 build  # some of them, for five minutes
muzz test -s 1 -- ./unit_tests           # the cases of one program, the same every time
"""

# Tests often wait for a second or more, only so that a bug does not hang them. A busy machine
# seldom holds a thread up for that long, but it does for the tenths of a second that tests sleep.
STALL_SECONDS = 0.5


def command(
    tests: Annotated[
        list[str],
        typer.Argument(
            metavar="BUILD_FOLDER | -- PROGRAM [ARGS]...",
            help="A CTest or Meson build folder, or one test program, built with muzz-cc.",
        ),
    ],
    wanted: Annotated[
        str, Option("-R", "--tests", metavar="REGEX", help="Only the tests whose names match.")
    ] = "",
    out: searching.Out = Path("muzz-out"),
    seconds: Annotated[
        float | None,
        Option("-V", "--seconds", metavar="SECONDS", help="Search for this long, over all tests."),
    ] = None,
    runs: Annotated[
        int | None,
        Option(
            "-E", "--runs", metavar="RUNS", help="Give each test that has threads so many runs."
        ),
    ] = None,
    stop_on_finding: searching.StopOnFinding = False,
    exhaustive: searching.Exhaustive = False,
    seed: Annotated[
        int | None, Option("-s", "--seed", metavar="SEED", help="Without -V, fixes the search.")
    ] = None,
    timeout: running.Timeout = None,
    memory: running.Memory = None,
    stall: Annotated[
        float,
        Option(
            "--stall",
            metavar="SECONDS",
            help="How long a thread may be held up so that a timeout fires.",
        ),
    ] = STALL_SECONDS,
    model: running.Model = "c11",
    detect: searching.Detect = None,
    inject: searching.Inject = None,
    suppressions: searching.Suppressions = None,
    ignore: ignoring.Ignore = None,
    jobs: searching.Jobs = None,
    cluster: searching.Cluster = None,
    strategy: searching.Strategy = None,
) -> None:
    """Search the schedules of each test that a project already has.

    It ends by itself. Exit status: 1 if a test has a finding, 3 if none has but some test could not
    be searched, 0 if all are clean, 2 for bad usage or set-up.
    """
    from muzz.campaign.interrupts import Interrupts

    with Interrupts() as interrupts:
        from msgspec.structs import replace

        from muzz.campaign.folder.reader import read_campaign
        from muzz.campaign.suite import session
        from muzz.campaign.workers.coordinator import Limits
        from muzz.report.formats.text import print_ending
        from muzz.report.live.progress import progress
        from muzz.report.live.status import Status

        searching.check_limits(seconds, runs, jobs, cluster)
        target = running.target_of(tests, timeout, memory, "", stall, model)
        settings = searching.settings_of(
            target, seed, strategy, detect, suppressions, ignore, inject
        )
        request = session.Request(
            command=tests,
            out=out,
            settings=replace(settings, exhaustive=exhaustive),
            limits=Limits(seconds, runs, stop_on_finding),
            wanted=_pattern(wanted),
            jobs=jobs or 1,
            cluster=cluster,
        )
        session.run(request, interrupts, progress, Status(tests[0]))
        campaign = read_campaign(out)
        print_ending(campaign)
    raise typer.Exit(campaign.verdict.status)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise MuzzError(
            f"-R {text} is no regular expression: {error}. To match any text, write `.*`."
        ) from error
