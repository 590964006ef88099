"""`muzz fuzz`: search inputs and schedules."""

import enum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from muzz.cli import ignoring, running, searching

EXAMPLES = """
muzz fuzz -V 60 -- ./unit_test                       # no input: a minute of schedules
muzz fuzz --exhaustive -- ./unit_test                # every execution, if there are few enough
muzz fuzz -i samples -j 4 -- ./decoder --threads 4 @@
muzz fuzz -s 1 -E 1000000 --stop-on-finding -- ./harness    # the same every time, for CI
muzz fuzz -o afl-out -S muzz -- ./decoder @@         # beside a running afl-fuzz
"""


class Mode(enum.StrEnum):
    """The paper's method and its two baselines."""

    MUZZ = "muzz"
    MAFL = "mafl"
    AFL = "afl"


def command(
    program: running.Command,
    inputs: Annotated[
        list[Path] | None,
        Option("-i", "--input", "--inputs", metavar="DIR", help="Starting inputs, never modified."),
    ] = None,
    out: searching.Out = Path("muzz-out"),
    seconds: Annotated[
        float | None,
        Option("-V", "--seconds", metavar="SECONDS", help="Stop after this much more search."),
    ] = None,
    runs: Annotated[
        int | None, Option("-E", "--runs", metavar="RUNS", help="Stop after this many more runs.")
    ] = None,
    stop_on_finding: searching.StopOnFinding = False,
    exhaustive: searching.Exhaustive = False,
    seed: Annotated[
        int | None,
        Option("-s", "--seed", metavar="SEED", help="With -E and one worker, fixes the campaign."),
    ] = None,
    timeout: running.Timeout = None,
    memory: running.Memory = None,
    extension: running.Extension = "",
    stall: running.Stall = None,
    model: running.Model = "c11",
    dictionaries: Annotated[
        list[Path] | None,
        Option("-x", "--dictionary", "--dict", metavar="DICT", help="AFL++ or libFuzzer tokens."),
    ] = None,
    max_length: Annotated[
        int | None, Option("-G", "--max-length", metavar="BYTES", help="Make no longer input.")
    ] = None,
    detect: searching.Detect = None,
    inject: searching.Inject = None,
    suppressions: searching.Suppressions = None,
    ignore: ignoring.Ignore = None,
    jobs: searching.Jobs = None,
    cluster: searching.Cluster = None,
    main: Annotated[
        str | None,
        Option("-M", "--main", metavar="NAME", help="Be the main fuzzer of an AFL++ folder."),
    ] = None,
    secondary: Annotated[
        str | None, Option("-S", "--secondary", metavar="NAME", help="Be a secondary one.")
    ] = None,
    foreign: Annotated[
        list[Path] | None,
        Option("-F", "--foreign", metavar="DIR", help="Keep taking inputs from this folder."),
    ] = None,
    mode: Annotated[
        Mode | None,
        Option("--mode", case_sensitive=False, help="The MUZZ paper's method, or a baseline."),
    ] = None,
    strategy: searching.Strategy = None,
) -> None:
    """Search a program's inputs and schedules for bugs.

    It runs until a limit is reached or you press Ctrl-C. Exit status: 1 if the campaign has a
    finding, 0 if it has none, 3 if it has none but the search could not do its job, 2 for bad
    usage or set-up.
    """
    from muzz.campaign.interrupts import Interrupts

    with Interrupts() as interrupts:
        from msgspec.structs import replace

        from muzz.campaign import session
        from muzz.campaign.folder.reader import read_campaign
        from muzz.campaign.workers.coordinator import Limits
        from muzz.executor.target import MAX_INPUT_BYTES
        from muzz.report.formats.text import print_ending
        from muzz.report.live.progress import progress
        from muzz.report.live.status import Status

        searching.check_limits(seconds, runs, jobs, cluster)
        searching.check_range("--max-length", max_length, 1, MAX_INPUT_BYTES)
        searching.check_exclusive({"-M": main, "-S": secondary})
        searching.check_exclusive({"--mode": mode, "--strategy": strategy})
        searching.check_exclusive({"--mode": mode, "--inject": inject})
        searching.check_exclusive({"--mode": mode, "--exhaustive": exhaustive or None})
        target = running.target_of(program, timeout, memory, extension, stall, model)
        settings = replace(
            searching.settings_of(target, seed, strategy, detect, suppressions, ignore, inject),
            mode=mode and mode.value,
            dictionary=_tokens(dictionaries or []),
            max_length=max_length,
            exhaustive=exhaustive,
        )
        request = session.Request(
            program=program[0],
            out=out,
            settings=settings,
            limits=Limits(seconds, runs, stop_on_finding),
            # To afl-fuzz `-i -` means resume, which needs no saying here.
            inputs=[each for each in inputs or [] if str(each) != "-"],
            foreign=foreign or [],
            name=secondary if main is None else main,
            main=main is not None,
            jobs=jobs or 1,
            cluster=cluster,
        )
        status = Status(Path(program[0]).name, max_seconds=seconds, max_runs=runs)
        session.run(request, interrupts, progress, status)
        campaign = read_campaign(out)
        print_ending(campaign)
    raise typer.Exit(campaign.verdict.status)


def _tokens(dictionaries: list[Path]) -> tuple[bytes, ...]:
    from muzz.report.live.status import print_notice
    from muzz.search.inputs.dictionary import load_dictionary

    tokens = (token for each in dictionaries for token in load_dictionary(each, print_notice))
    return tuple(dict.fromkeys(tokens))
