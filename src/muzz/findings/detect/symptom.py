"""A symptom: one thing that went wrong in one run, before it is confirmed."""

from collections.abc import Iterable
from dataclasses import dataclass

from muzz.executor.observation import Survivor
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


@dataclass(frozen=True, slots=True)
class Stuck:
    """A thread that will never finish."""

    survivor: Survivor
    place: Location
    name: str
    """Of what it waits for."""
    culprit: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Symptom:
    """All that can be said without a list of the run's steps."""

    kind: Kind
    identity: Identity
    summary: str
    place: Location
    traces: tuple[Trace, ...]
    """In the order of `Finding.stacks`."""
    action: str = ""
    """What the first trace's thread did wrong. It reads on from the thread's name."""
    step: int | None = None
    """When it did, unless that was at the end of the run."""
    steps: tuple[int, ...] = ()
    """The steps of a traced run in which it consists, where it was worked out from them."""
    address: int = 0
    variable: str = ""
    symbol: str = ""
    """The global variable concerned, by which suppressions may know it."""
    stuck: tuple[Stuck, ...] = ()

    @property
    def places(self) -> list[Location]:
        """The lines that are to blame: a race's two, and otherwise one."""
        return [trace.place for trace in self.traces[:2]] if self.kind == "race" else [self.place]

    def shows(self, bug: Identity) -> bool:
        """Whether this is a symptom of `bug`."""
        return not set(self.identity.marks).isdisjoint(bug.marks)


def identify(
    kind: Kind, key: Iterable[str], marks: Iterable[str], places: Iterable[Location]
) -> Identity:
    """The order of the parts of `key` does not count, nor how often one comes.

    Every mark begins with the kind, so a finding can carry those of another kind's symptoms.
    """
    whole = "|".join((kind, *sorted(set(key))))
    functions = "|".join((kind, *sorted({place.name for place in places})))
    return Identity(whole, tuple(sorted({whole, *(f"{kind}|{m}" for m in marks)})), functions)


def within(place: Location) -> str:
    """Ends a sentence with the function, if that says something."""
    if place.name == "operator()":
        return " in a lambda or function object"
    return f" in {place.name}" if place.name not in ("", "main") else ""
