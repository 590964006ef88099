"""The options of the commands that search: `muzz fuzz` and `muzz test`."""

import math
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from muzz.cli import ignoring
from muzz.errors import MuzzError
from muzz.findings.kinds import DEFAULT_KINDS, KINDS

if TYPE_CHECKING:
    from muzz.campaign.settings import Settings
    from muzz.executor.target import Target

# These lie far beyond any real use, and catch a slip before it exhausts the machine.
MAX_JOBS = 1024
MAX_SUPPRESSION_BYTES = 1 << 20

Out = Annotated[
    Path,
    Option("-o", "--output", "--out", metavar="DIR", help="The campaign's folder. It resumes."),
]
StopOnFinding = Annotated[bool, Option("--stop-on-finding", help="Stop at the first new finding.")]
Exhaustive = Annotated[
    bool, Option("--exhaustive", help="Run every execution of each starting input, and stop.")
]
Detect = Annotated[
    list[str] | None,
    Option(
        "--detect",
        metavar="KIND,...",
        help=f"Report only these: {', '.join(KINDS)}. Or `all`.",
    ),
]
Suppressions = Annotated[
    Path | None,
    Option(
        "--suppressions",
        metavar="FILE",
        help="A ThreadSanitizer suppression file.  [default: the one in TSAN_OPTIONS]",
    ),
]
Jobs = Annotated[
    int | None, Option("-j", "--jobs", metavar="N", help="Local workers.  [default: 1]")
]
Cluster = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="Search on a Dask scheduler.")
]
Strategy = Annotated[
    str | None,
    Option("--strategy", metavar="NAME", help="Use one schedule strategy, not the portfolio."),
]
Inject = Annotated[
    list[str] | None,
    Option(
        "--inject",
        metavar="KIND,...",
        help="Let these calls fail, as they may: threads, memory, io. Or `all`.",
    ),
]


def check_limits(
    seconds: float | None, runs: int | None, jobs: int | None, cluster: str | None
) -> None:
    """Refuses bad values for how long and where to search."""
    check_range("-V", seconds, 0, math.inf)
    check_range("-E", runs, 0, 2**62)
    check_range("-j", jobs, 1, MAX_JOBS)
    check_exclusive({"-j": jobs, "--cluster": cluster})


def settings_of(
    target: "Target",
    seed: int | None,
    strategy: str | None,
    detect: list[str] | None,
    suppressions: Path | None,
    ignore: Path | None,
    inject: list[str] | None,
) -> "Settings":
    """Checks the options that say how to search and what to report, and gathers them."""
    from muzz.campaign.settings import Settings

    check_range("-s", seed, 0, 2**64 - 1)
    return Settings(
        target=target,
        seed=int.from_bytes(os.urandom(4)) if seed is None else seed,
        reproducible=seed is not None,
        strategy=_strategy(strategy),
        detect=_chosen("--detect", detect, KINDS) if detect else DEFAULT_KINDS,
        inject=injected(inject),
        ignored=ignoring.read_ids(ignore),
        suppressions=_suppressions(suppressions),
    )


def check_range(option: str, value: float | None, least: float, most: float) -> None:
    """Refuses a value outside these bounds."""
    if value is not None and not least <= value <= most:
        upper = f"up to {most}" if most < 2**62 else "up"
        raise MuzzError(f"{option} {value} is out of range. Give a number from {least} {upper}.")


def check_exclusive(options: dict[str, object]) -> None:
    """Refuses options that were all given."""
    if all(value is not None for value in options.values()):
        raise MuzzError(f"{' and '.join(options)} do not go together. Give one of them.")


def injected(lists: list[str] | None) -> tuple[str, ...]:
    """The kinds of call that --inject names."""
    from muzz.schedule.decisions import INJECTED

    return tuple(sorted(_chosen("--inject", lists, INJECTED))) if lists else ()


def _chosen(option: str, lists: list[str], kinds: Collection[str]) -> frozenset[str]:
    asked = ",".join(lists).lower().replace(",", " ").split()
    for kind in asked or [""]:
        if kind not in (*kinds, "all"):
            raise MuzzError(f"{option}: {kind!r} is no kind. Choose from {', '.join(kinds)}.")
    return frozenset(kinds if "all" in asked else asked)


def _strategy(name: str | None) -> str | None:
    from muzz.search.schedules.portfolio import NAMES

    if name is not None and name.lower() not in NAMES:
        raise MuzzError(f"--strategy: {name!r} is no strategy. Choose from {', '.join(NAMES)}.")
    return name and name.lower()


def _suppressions(file: Path | None) -> str:
    from muzz.findings.confirm import suppressions

    file = file or _file_in_tsan_options()
    if file is None:
        return ""
    if not file.is_file() or file.stat().st_size > MAX_SUPPRESSION_BYTES:
        raise MuzzError(
            f"The suppressions {file} are no file of at most {MAX_SUPPRESSION_BYTES >> 20} MB. "
            "Correct --suppressions, or `suppressions=` in TSAN_OPTIONS."
        )
    text = file.read_text("utf-8-sig", errors="replace")
    suppressions.Suppressions(text, str(file))  # Refuses a bad line before anything is built.
    return text


def _file_in_tsan_options() -> Path | None:
    """Blanks, colons or commas separate options. A value may be quoted, and the last wins."""
    pairs = re.findall(r"""(\w+)=("[^"]*"|'[^']*'|[^\s:,]*)""", os.environ.get("TSAN_OPTIONS", ""))
    name = dict(pairs).get("suppressions", "").strip("\"'")
    return Path(name) if name else None
