"""Where things lie in a campaign's folder, and the stored form of its state.

    OUT/muzz.json                       marks the folder as ours, and gives its format
    OUT/{findings,unconfirmed,fixed}/   a folder for each failure
    OUT/damaged/                        those of them that could not be read
    OUT/NAME/                           one fuzzer, as AFL++ lays it out; NAME is `default`, or
                                        what -M or -S gave
    OUT/NAME/muzz/                      what AFL++'s layout has no place for

There is no index: an input or a finding is in the campaign exactly if its file is there.
"""

from pathlib import Path
from typing import TypeVar

import msgspec

from muzz.campaign.doubts import Doubts
from muzz.campaign.events import Totals
from muzz.errors import MuzzError
from muzz.executor.target import Target
from muzz.findings.identifiers import listed_as
from muzz.findings.model import Finding
from muzz.search.exhaustive.claim import Claim

FORMAT = 1
MARKER = "muzz.json"
FINDINGS = "findings"
UNCONFIRMED = "unconfirmed"
FIXED = "fixed"
DAMAGED = "damaged"
DEFAULT_NAME = "default"

QUEUE = "queue"
VARIABLE = "queue/.state/variable_behavior"
PLOT = "plot_data"
PRIVATE = "muzz"
STATE = "muzz/state.json"
SHARING = "muzz/sharing.json"
EDGES = "muzz/edges"
LINE_MAP = "muzz/lines"
PAIRS = "muzz/pairs"
PROOFS = "muzz/proofs"
PROGRAMS = "muzz/programs"
"""After `muzz test`: a folder for each program, by digest, that holds its coverage."""
RESERVE = "muzz/reserve"

T = TypeVar("T")


class Marker(msgspec.Struct):
    """The content of `muzz.json`."""

    format: int


class Sample(msgspec.Struct, frozen=True, array_like=True):
    """One point of a campaign's history."""

    seconds: float
    """Wall-clock time of search, in which workers that run side by side count once."""
    runs: int
    edges: int
    interleavings: int
    corpus: int


class SharedLine(msgspec.Struct, frozen=True, array_like=True, order=True):
    """A source line at which threads were seen to communicate."""

    file: str
    line: int
    function: str
    tried: bool
    """Both orders have been run."""


class TestState(msgspec.Struct, kw_only=True):
    """What the latest `muzz test` did with one test."""

    name: str
    program: str
    """The executable's name, without its folder."""
    totals: Totals = msgspec.field(default_factory=Totals)
    doubts: Doubts = msgspec.field(default_factory=Doubts)
    claim: Claim | None = None
    failures: list[str] = []
    """The ids of the findings and unconfirmed failures that it showed."""
    skipped: str = ""
    """Why it was not searched, if that is no fault."""


class State(msgspec.Struct, kw_only=True):
    """What one fuzzer has done, over all its sessions, and how it was last started."""

    program: str
    """An absolute path."""
    digest: str
    """Of the prepared program. It changes with the user's build, and with muzz's release."""
    build: str = ""
    """The digest of the user's build alone."""
    entry_file: str = ""
    entry_functions: list[str] = []
    """These two are as in the program's `Manifest`."""
    target: Target
    mode: str | None = None
    suppressions: str = ""
    turned_off: list[str] = []
    """The kinds of finding that are on by default, and that --detect left out."""
    ignored: list[str] = []
    """The ids that --ignore gave."""
    undetected: list[str] = []
    """The ids of earlier findings whose kinds --detect left out. They count as ignored too."""
    seed: int = 0
    totals: Totals = msgspec.field(default_factory=Totals)
    """Of this build."""
    awaiting_recheck: list[str] = []
    """The ids of other builds' findings that this session has not yet tried on its own."""
    earlier_runs: int = 0
    """Those of earlier builds."""
    elapsed: float = 0.0
    """Seconds of search, counted as in `Sample`."""
    history: list[Sample] = []
    notices: list[str] = []
    doubts: Doubts = msgspec.field(default_factory=Doubts)
    claim: Claim | None = None
    """What the exhaustive search has covered, if the last session had one."""
    tests: list[TestState] | None = None
    """Given by `muzz test`. Then `program` is what the user named, and `digest` is empty."""

    def counts(self, finding: Finding) -> bool:
        """Whether a failure counts towards the verdict."""
        return finding.id not in self.undetected and not listed_as(finding, self.ignored)


def distinct_lines(lines: list[SharedLine]) -> list[SharedLine]:
    """The lines sorted and without repeats. A line is tried if any of its repeats is."""
    best = {(each.file, each.line): each for each in sorted(lines, key=lambda each: each.tried)}
    return sorted(best.values())


def check_format(out: Path) -> None:
    """Raises unless `out` is a campaign's folder of the format that we read."""
    if not (out / MARKER).is_file():
        remedy = out.parent if (out.parent / MARKER).is_file() else "the folder given to -o"
        raise MuzzError(f"{out} is no campaign's folder: it has no {MARKER}. Name {remedy}.")
    found = read_json(out / MARKER, Marker).format
    if found != FORMAT:
        raise MuzzError(
            f"The campaign in {out} has format {found}, and this muzz reads format {FORMAT}. "
            "Use the release of muzz that wrote it, or a newer one."
        )


def instances(out: Path) -> list[Path]:
    """The folders of the campaign's own fuzzers, the most recently active last."""
    states = sorted(out.glob(f"*/{STATE}"), key=lambda file: file.stat().st_mtime_ns)
    return [file.parent.parent for file in states]


def read_states(out: Path) -> dict[Path, State]:
    """The state of each of `instances`."""
    return {each: read_json(each / STATE, State) for each in instances(out)}


def read_json(file: Path, kind: type[T]) -> T:
    """Reads one of the JSON files of a campaign. Raises `MuzzError` if it is damaged."""
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig"), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise MuzzError(
            f"{file} is damaged: {error}. Restore it, or start a campaign in another folder with "
            "this one's queue as its starting inputs."
        ) from error
