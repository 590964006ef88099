"""What a worker's search reports to the coordinator, which stores it in the campaign's folder."""

import hashlib
from typing import Literal, NamedTuple, get_args

import msgspec

from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.store import finding_of

Ending = Literal[
    "finished", "nonzero_exit", "failed", "timed_out", "out_of_memory", "stopped", "serving"
]
"""How a run ended. `stopped` is for the limits other than time and memory, and for a lost run."""
ENDINGS: tuple[Ending, ...] = get_args(Ending)
FINISHED: tuple[Ending, ...] = ("finished", "nonzero_exit")
"""The endings of a run that the program itself brought to an end, without failing."""


def fingerprint(data: bytes) -> str:
    """A hash of an input's content, which stands for the input where that is not at hand."""
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def storable(text: str) -> str:
    """The text as JSON can hold it. A path in it may have bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


class Kept(msgspec.Struct, frozen=True):
    """An input joined the corpus. A second event for the same data updates its flags."""

    data: bytes
    threaded: bool
    new_edges: bool = False
    offered: bool = False
    """It was given to the search, not made by it."""
    variable: bool = False
    """Its runs differ from one another."""
    features: bytes = b""
    """The new coverage that it was kept for, as 64-bit numbers that all workers share."""


class Learned(msgspec.Struct, frozen=True):
    """New pairs of sites at which threads meet, as `PAIR` records. They hold for one build only."""

    pairs: bytes


class Found(msgspec.Struct, frozen=True):
    """A failure, confirmed or not. A second event with the same id adds to it or simplifies it."""

    finding: Finding | Unconfirmed

    def changed(self, **fields: object) -> "Found":
        """A copy in which these fields of the `Finding` have other values."""
        finding = msgspec.structs.replace(finding_of(self.finding), **fields)
        if isinstance(self.finding, Unconfirmed):
            return Found(Unconfirmed(finding, self.finding.reason))
        return Found(finding)


class Notice(msgspec.Struct, frozen=True):
    """Something that the user should know."""

    text: str


class Doubt(msgspec.Struct, frozen=True):
    """A reason why the search cannot do its job. Without a finding, the verdict is inconclusive."""

    text: str
    """The cause and its remedy, in whole sentences."""
    data: bytes | None = None
    """The input that raised it. It is stored, and the next session has to run it to its end."""
    final: bool = False
    """Searching on would be of no use, so the session ends."""


class Started(msgspec.Struct, kw_only=True):
    """How a run of a starting input ended."""

    fingerprint: str
    name: str
    ending: Ending
    outcome: str
    """The name of its `Outcome`, in lower case."""
    code: int
    """The exit status or the signal."""
    seconds: float
    threads: int
    output: str = ""
    """The end of what it printed, if it failed."""

    @property
    def finished(self) -> bool:
        """Whether the run reached its end."""
        return self.ending in FINISHED


Event = Kept | Learned | Found | Notice | Doubt | Started


class SharedSite(NamedTuple):
    """A site at which threads were seen to communicate."""

    site: int
    tried: bool
    """Both orders have been run."""


class Totals(msgspec.Struct, kw_only=True):
    """How much search there has been, and what it has reached."""

    runs: int = 0
    threaded_runs: int = 0
    crashes: int = 0
    """Runs that crashed or made a memory error. Many of them may show the same bug."""
    threaded_crashes: int = 0
    seconds: float = 0.0
    """Time spent searching, which leaves out preparing, confirming and shrinking."""
    cost: int = 0
    """Of the runs, in about nanoseconds. It is counted, and never timed."""
    sanitizer_runs: int = 0
    sanitizer_seconds: float = 0.0
    corpus: int = 0
    threaded_corpus: int = 0
    edges: int = 0
    total_edges: int = 0
    interleavings: int = 0
    outcomes: dict[Ending, int] = msgspec.field(default_factory=lambda: dict.fromkeys(ENDINGS, 0))
    """How many runs ended in each way."""
    memory_checked_runs: int = 0
    race_checked_runs: int = 0
    """Runs in which every instrumented access had that check, or was proved not to need it."""
    unwitnessed_races: int = 0
    """Pairs of lines that looked like a race, which no run could then bring about."""

    libraries: tuple[str, ...] = ()
    """The prebuilt libraries that were called in runs with threads."""

    def copy(self) -> "Totals":
        """A copy that later counting leaves as it is."""
        return msgspec.structs.replace(self, outcomes=dict(self.outcomes))

    def add_effort(self, other: "Totals", sign: int = 1) -> None:
        """Adds the runs and time of `other`, or with a `sign` of -1 takes them away."""
        for name in _EFFORT:
            setattr(self, name, getattr(self, name) + sign * getattr(other, name))
        for ending, count in other.outcomes.items():
            self.outcomes[ending] += sign * count

    def add_reach(self, other: "Totals") -> None:
        """What two searches reach overlaps, so this takes the greater of each figure."""
        for name in _REACH:
            setattr(self, name, max(getattr(self, name), getattr(other, name)))
        self.libraries = tuple(sorted({*self.libraries, *other.libraries}))


_REACH = ("unwitnessed_races", "edges", "total_edges", "interleavings")
_EFFORT = tuple(
    name
    for name in Totals.__struct_fields__
    if name not in (*_REACH, "corpus", "threaded_corpus", "libraries", "outcomes")
)
