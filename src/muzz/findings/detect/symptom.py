"""A symptom: one thing that went wrong in one run, before it is confirmed."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from muzz.executor.observation import Survivor, WeakLink
from muzz.findings.detect.sanitizers import Access
from muzz.findings.kinds import Kind
from muzz.findings.model import Identity
from muzz.findings.symbols.code import innermost
from muzz.findings.symbols.symbolizer import Location


@dataclass(frozen=True, slots=True)
class Trace:
    """A call stack, and what happened at its top."""

    label: str
    thread: int | None
    frames: tuple[Location, ...]
    access: Access | None = None

    @property
    def place(self) -> Location:
        """The innermost frame of the user's own code."""
        return innermost(self.frames)

    @property
    def is_threading_call(self) -> bool:
        """Whether the access is one that a call such as pthread_mutex_lock makes to its object."""
        inner = takewhile(lambda frame: not frame.own, self.frames)
        return any("muzz/runtime/threads/" in frame.file for frame in inner)


@dataclass(frozen=True, slots=True)
class Stuck:
    """A thread that will never finish."""

    survivor: Survivor
    place: Location
    name: str
    """The name of the object that it waits for."""
    culprit: bool
    """False for a thread that is stuck only because the culprits are."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Symptom:
    """What went wrong and where. The steps that led there are worked out later, for a finding."""

    kind: Kind
    identity: Identity
    summary: str
    place: Location
    traces: tuple[Trace, ...]
    """In the order of `Finding.stacks`."""
    action: str = ""
    """What the first trace's thread did wrong, as words that follow the thread's name."""
    step: int | None = None
    """The step at which it did so, or None if that was at the end of the run."""
    steps: tuple[int, ...] = ()
    """For a symptom that was found in a run's trace, the steps that make it up."""
    address: int = 0
    variable: str = ""
    symbol: str = ""
    """The global variable concerned, by which suppressions may know it."""
    stuck: tuple[Stuck, ...] = ()
    link: WeakLink | None = None
    """For a race that comes of too weak an atomic, its store and its load."""
    sites: tuple[int, ...] = ()
    """Those of a race's accesses, if our own detector has seen it."""
    other_order: Identity | None = None
    """For a race with a free, the use after free that it is when the free goes first."""
    test: str = ""
    """The name of the test that fails."""

    @property
    def places(self) -> list[Location]:
        """The lines that are to blame: a race's two, and otherwise one."""
        return [trace.place for trace in self.traces[:2]] if self.kind == "race" else [self.place]

    def shows(self, bug: Identity) -> bool:
        """Whether this is a symptom of `bug`."""
        return not {*self.identity.marks, *self.identity.former}.isdisjoint(bug.marks)


def identify(
    kind: Kind, key: Iterable[str], marks: Iterable[str], places: Iterable[Location]
) -> Identity:
    """Makes a bug's identity. Neither the order of the parts of `key` nor repeats matter.

    Each mark gets the kind as a prefix. A finding can then also carry the marks of a symptom of
    another kind, such as the crash that proved to be its memory error, with no confusion.
    """
    whole = "|".join((kind, *sorted(set(key))))
    functions = "|".join((kind, *sorted({place.name for place in places})))
    return Identity(whole, tuple(sorted({whole, *(f"{kind}|{m}" for m in marks)})), functions)


def within(place: Location) -> str:
    """Words such as " in worker" for the end of a sentence, or nothing if they would not help."""
    if place.name == "operator()":
        return " in a lambda or function object"
    return f" in {place.name}" if place.name not in ("", "main") else ""
