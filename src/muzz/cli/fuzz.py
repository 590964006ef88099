"""`muzz fuzz`: search inputs and schedules."""

import enum
import math
import os
import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from muzz.cli import ignoring, running
from muzz.errors import MuzzError
from muzz.findings.kinds import DEFAULT_KINDS, KINDS

EXAMPLES = """
muzz fuzz -V 60 -- ./unit_test                       # no input: a minute of schedules
muzz fuzz -i samples -j 4 -- ./decoder --threads 4 @@
muzz fuzz -s 1 -E 1000000 --stop-on-finding -- ./harness    # the same every time, for CI
muzz fuzz -o afl-out -S muzz -- ./decoder @@         # beside a running afl-fuzz
"""

# These lie far beyond any real use, and catch a slip before it exhausts the machine.
MAX_JOBS = 1024
MAX_SUPPRESSION_BYTES = 1 << 20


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
    out: Annotated[
        Path,
        Option("-o", "--output", "--out", metavar="DIR", help="The campaign's folder. It resumes."),
    ] = Path("muzz-out"),
    seconds: Annotated[
        float | None,
        Option("-V", "--seconds", metavar="SECONDS", help="Stop after this much more search."),
    ] = None,
    runs: Annotated[
        int | None, Option("-E", "--runs", metavar="RUNS", help="Stop after this many more runs.")
    ] = None,
    stop_on_finding: Annotated[
        bool, Option("--stop-on-finding", help="Stop at the first new finding.")
    ] = False,
    seed: Annotated[
        int | None,
        Option("-s", "--seed", metavar="SEED", help="With -E and one worker, fixes the campaign."),
    ] = None,
    timeout: running.Timeout = None,
    memory: running.Memory = None,
    extension: running.Extension = "",
    stall: running.Stall = None,
    dictionaries: Annotated[
        list[Path] | None,
        Option("-x", "--dictionary", "--dict", metavar="DICT", help="AFL++ or libFuzzer tokens."),
    ] = None,
    max_length: Annotated[
        int | None, Option("-G", "--max-length", metavar="BYTES", help="Make no longer input.")
    ] = None,
    detect: Annotated[
        list[str] | None,
        Option(
            "--detect",
            metavar="KIND,...",
            help=f"Report only these: {', '.join(KINDS)}. Or `all`.",
        ),
    ] = None,
    suppressions: Annotated[
        Path | None,
        Option(
            "--suppressions",
            metavar="FILE",
            help="A ThreadSanitizer suppression file.  [default: the one in TSAN_OPTIONS]",
        ),
    ] = None,
    ignore: ignoring.Ignore = None,
    jobs: Annotated[
        int | None, Option("-j", "--jobs", metavar="N", help="Local workers.  [default: 1]")
    ] = None,
    cluster: Annotated[
        str | None, Option("--cluster", metavar="ADDRESS", help="Search on a Dask scheduler.")
    ] = None,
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
    strategy: Annotated[
        str | None,
        Option("--strategy", metavar="NAME", help="Use one schedule strategy, not the portfolio."),
    ] = None,
) -> None:
    """Search a program's inputs and schedules for bugs.

    It runs until a limit is reached or you press Ctrl-C. Exit status: 1 if the campaign has a
    finding, 0 if it has none, 3 if it has none but the search could not do its job, 2 for bad
    usage or set-up.
    """
    from muzz.campaign.interrupts import Interrupts

    with Interrupts() as interrupts:
        from muzz.campaign import session
        from muzz.campaign.folder.reader import read_campaign
        from muzz.campaign.settings import Settings
        from muzz.campaign.workers.coordinator import Limits
        from muzz.executor.target import MAX_INPUT_BYTES
        from muzz.report.formats.text import print_ending
        from muzz.report.live.progress import progress
        from muzz.report.live.status import Status

        _check_range("-V", seconds, 0, math.inf)
        _check_range("-E", runs, 0, 2**62)
        _check_range("-s", seed, 0, 2**64 - 1)
        _check_range("-j", jobs, 1, MAX_JOBS)
        _check_range("--max-length", max_length, 1, MAX_INPUT_BYTES)
        _check_exclusive({"-j": jobs, "--cluster": cluster})
        _check_exclusive({"-M": main, "-S": secondary})
        _check_exclusive({"--mode": mode, "--strategy": strategy})
        settings = Settings(
            target=running.target_of(program, timeout, memory, extension, stall),
            seed=int.from_bytes(os.urandom(4)) if seed is None else seed,
            reproducible=seed is not None,
            mode=mode and mode.value,
            strategy=_strategy(strategy),
            detect=_kinds(detect),
            ignored=ignoring.read_ids(ignore),
            dictionary=_tokens(dictionaries or []),
            max_length=max_length,
            suppressions=_suppressions(suppressions),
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


def _check_range(option: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        upper = f"up to {most}" if most < 2**62 else "up"
        raise MuzzError(f"{option} {value} is out of range. Give a number from {least} {upper}.")


def _check_exclusive(options: dict[str, object]) -> None:
    if all(value is not None for value in options.values()):
        raise MuzzError(f"{' and '.join(options)} do not go together. Give one of them.")


def _kinds(lists: list[str] | None) -> frozenset[str]:
    asked = ",".join(lists or DEFAULT_KINDS).lower().replace(",", " ").split()
    for kind in asked or [""]:
        if kind not in (*KINDS, "all"):
            raise MuzzError(f"--detect: {kind!r} is no kind. Choose from {', '.join(KINDS)}.")
    return frozenset(KINDS if "all" in asked else asked)


def _strategy(name: str | None) -> str | None:
    from muzz.search.schedules.portfolio import NAMES

    if name is not None and name.lower() not in NAMES:
        raise MuzzError(f"--strategy: {name!r} is no strategy. Choose from {', '.join(NAMES)}.")
    return name and name.lower()


def _tokens(dictionaries: list[Path]) -> tuple[bytes, ...]:
    from muzz.report.live.status import print_notice
    from muzz.search.inputs.dictionary import load_dictionary

    tokens = (token for each in dictionaries for token in load_dictionary(each, print_notice))
    return tuple(dict.fromkeys(tokens))


def _suppressions(file: Path | None) -> str:
    from muzz.findings.confirm.suppressions import Suppressions

    file = file or _file_in_tsan_options()
    if file is None:
        return ""
    if not file.is_file() or file.stat().st_size > MAX_SUPPRESSION_BYTES:
        raise MuzzError(
            f"The suppressions {file} are no file of at most {MAX_SUPPRESSION_BYTES >> 20} MB. "
            "Correct --suppressions, or `suppressions=` in TSAN_OPTIONS."
        )
    text = file.read_text("utf-8-sig", errors="replace")
    Suppressions(text, str(file))  # Refuses a bad line before anything is built.
    return text


def _file_in_tsan_options() -> Path | None:
    """Blanks, colons or commas separate options. A value may be quoted, and the last wins."""
    pairs = re.findall(r"""(\w+)=("[^"]*"|'[^']*'|[^\s:,]*)""", os.environ.get("TSAN_OPTIONS", ""))
    name = dict(pairs).get("suppressions", "").strip("\"'")
    return Path(name) if name else None
