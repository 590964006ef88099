"""A finding: all that is needed to replay a bug, to tell it from others, and to explain it.

Reports are drawn from these structs alone, with no program or source at hand. Every string may
hold a user's text, markup and terminal escapes included.
"""

from typing import Literal

import msgspec

from muzz.executor.target import Target
from muzz.findings.kinds import Kind
from muzz.schedule.record import Schedule

# These limits keep a stored finding small enough to commit, and its page quick to draw.
MAX_TIMELINE_STEPS = 400
MAX_OUTPUT_CHARACTERS = 8192


class Frame(msgspec.Struct, frozen=True, omit_defaults=True):
    """A place in source code. What is unknown is empty or 0."""

    function: str = ""
    file: str = ""
    """Relative to `Finding.root` where it lies below that, else absolute."""
    line: int = 0
    module: str = ""
    """The name of the executable or library, given only where the file is unknown."""
    folded: bool = False
    """Belongs to the C or C++ library, a sanitizer or muzz, and is left out of explanations."""


class Stack(msgspec.Struct, frozen=True):
    """A call stack, innermost frame first."""

    label: str
    """What happened there, such as "write of 4 bytes" or "freed"."""
    thread: int | None
    frames: tuple[Frame, ...]
    cut: bool = False
    """The stack was deeper than a run records, so its outermost frames are missing."""

    @property
    def place(self) -> Frame:
        """The innermost frame of the user's own code."""
        shown = (frame for frame in self.frames if not frame.folded)
        return min(shown, key=lambda frame: not frame.file, default=Frame())


class Thread(msgspec.Struct, frozen=True, kw_only=True):
    """A thread that has a part in the finding."""

    number: int
    """In order of creation; the main thread's is 0."""
    path: str
    """Its creation path, such as "0.2.1", by which schedules name it."""
    name: str
    """For display, such as "main" or "T2 (worker)". The short form is `thread_label(number)`."""
    created_at: Frame | None = None
    ended: bool = False


class Step(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that a thread did."""

    index: int
    """Its position in the whole run. A gap between two steps stands for steps left out."""
    thread: int
    action: str
    """Follows the thread's name: "locks queue_lock", "reads count (0)"."""
    place: Frame
    variable: str = ""
    locks: tuple[str, ...] = ()
    """The names of the locks that the thread held beforehand."""
    unseen_locks: bool = False
    """It may also have held one that muzz does not know for a lock, such as a `GMutex`."""
    role: Literal["step", "switch", "access", "wait", "failure"] = "step"
    """`switch`: the schedule intervenes here. `access`: one of a race's two. `wait`: never ends."""
    key: bool = False
    """One of the few steps that explain the finding."""


class Wait(msgspec.Struct, frozen=True, kw_only=True):
    """A thread that is stuck in a deadlock, or runs on in a hang."""

    thread: int
    action: str
    """Follows the thread's name: "waits for mutex b", "waits to join T1"."""
    place: Frame
    holder: int | None = None
    """The thread that it waits for. `Finding.threads` says whether that one has ended."""
    holder_place: Frame | None = None
    """Where that thread took the lock."""
    locks: tuple[str, ...] = ()
    variable: str = ""
    """The name of the lock or other object that it waits for."""
    culprit: bool = True
    """False for a bystander, which waits only because the culprits do."""


class Switch(msgspec.Struct, frozen=True, kw_only=True):
    """A decision of the schedule without which the run passes."""

    text: str
    """A whole sentence."""
    others: tuple[str, ...] = ()
    """A sentence for each further decision that the bug was shown to need."""
    thread: int
    target: int
    place: Frame


class WeakMemory(msgspec.Struct, frozen=True, kw_only=True):
    """What a bug needs beyond sequential consistency."""

    reorderings: tuple[str, ...]
    """A sentence for each stale read, or store that is overtaken."""
    changes: tuple[str, ...] = ()
    """The orders and fences that together forbid it: "release order on the store to ..."."""
    clean_runs: int = 0
    """How many other runs with those changes were tried, if none showed the bug."""
    on_x86: bool | None = None
    """Whether a run under x86's rules showed it. None if that was not tried."""


class Consequence(msgspec.Struct, frozen=True):
    """Another finding, which a race causes."""

    id: str
    kind: Kind
    summary: str


class Identity(msgspec.Struct, frozen=True):
    """What tells a bug from others, in terms that hold no line number, folder or address."""

    key: str
    """Hashed into the id."""
    marks: tuple[str, ...] = ()
    """Other keys of the bug. Findings of one kind that share a key or a mark are one bug."""
    outline: str = ""
    """Holds only names of functions, and so outlasts an edit to the lines themselves."""
    surroundings: str = ""
    """Checksums of the lines near the bug, to tell a line that was edited from its neighbours."""
    former: tuple[str, ...] = ()
    """The marks that release 0.1.0 gave it, by which that release's findings and ids still apply.
    Different bugs can share them, so they are compared only with another's `marks`."""


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """What the finding was seen in. It is a description: nothing is ever started from its paths."""

    program: str
    """The executable's name, without its folder."""
    digest: str
    variant: str
    target: Target


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """One bug, with the simplest run known to show it."""

    id: str
    kind: Kind
    summary: str
    """One sentence on what went wrong."""
    place: Frame
    identity: Identity
    origin: Origin
    input: bytes
    schedule: Schedule | None
    """None where the kernel scheduled."""
    replay_rate: float | None = None
    """Where the kernel scheduled, the measured share of runs that show the bug."""
    threaded: bool = True
    first_run: int = 0
    first_seconds: float = 0.0
    shrunk: bool = False

    test: str = ""
    """The name of the test that shows it, if that is known."""
    variable: str = ""
    stacks: tuple[Stack, ...] = ()
    """The failure's comes first. A race's first two are its accesses, the earlier one first."""
    threads: tuple[Thread, ...] = ()
    """Every thread that the other fields name, by number."""
    steps: tuple[Step, ...] = ()
    """In order, and at most `MAX_TIMELINE_STEPS`. The terminal shows those marked `key`."""
    total_steps: int = 0
    waits: tuple[Wait, ...] = ()
    """Culprits first."""
    switch: Switch | None = None
    weak_memory: WeakMemory | None = None
    calm: bool = False
    """The bug shows when each thread just runs for as long as it can."""
    always: int | None = None
    """For a failed test: under how many other schedules it was tried, if it failed under all. It is
    0 if it passed under some."""
    stall_ns: int = 0
    """For how long in all its schedule keeps threads from running, so that timeouts fire."""
    consequences: tuple[Consequence, ...] = ()
    suppression: str = ""
    """For a race, a line for a suppression file that hides it."""
    pivots: tuple[str, ...] = ()
    """The marks that a race would have if it caused this failure."""

    root: str = ""
    """The folder that relative files start from, on the machine that made the finding."""
    sources: dict[str, dict[int, str]] = {}
    """File, line number, text: each line that a frame names, and a few around it."""
    output: str = ""
    """The end of what the program printed."""

    @property
    def replay(self) -> Literal["exact", "statistical"]:
        """Whether every replay shows the bug, or only `replay_rate` of them."""
        return "statistical" if self.schedule is None else "exact"

    @property
    def preemptions(self) -> int | None:
        """How many the schedule has, if there is a schedule."""
        return None if self.schedule is None else self.schedule.preemptions

    @property
    def complexity(self) -> tuple[bool, bool, int, int, int]:
        """Of two findings of one bug, the one for which this is lower is the one to keep."""
        decisions = len(self.schedule.decisions) if self.schedule else 0
        is_weak = self.weak_memory is not None
        return self.schedule is None, is_weak, self.preemptions or 0, len(self.input), decisions

    def source_line(self, frame: Frame) -> str:
        """The text of a frame's line, or nothing if the file could not be read."""
        return self.sources.get(frame.file, {}).get(frame.line, "")


class Unconfirmed(msgspec.Struct, frozen=True):
    """A failure that did not recur in a fresh process, described from the run that showed it."""

    finding: Finding
    reason: str


OUT_OF_TIME = (
    "The search ended before it was confirmed. The same command takes that up again, and may need "
    "a longer -V."
)
"""The reason of an `Unconfirmed` that the next session goes on with."""


def thread_label(number: int) -> str:
    """A thread's short name: "main", "T1", "T2" and so on."""
    return f"T{number}" if number else "main"


def same_bug(one: Finding, other: Finding) -> bool:
    """Whether two findings, perhaps of different workers, have one root cause."""
    return one.kind == other.kind and (
        one.identity.key == other.identity.key
        or not set(one.identity.marks).isdisjoint(other.identity.marks)
    )


def merge(known: Finding, new: Finding) -> Finding:
    """Combines two findings of one bug: the simpler run, with the known id and first sighting."""
    simpler = min(new, known, key=lambda each: (each.complexity, not each.shrunk))
    marks = tuple(sorted({*known.identity.marks, *new.identity.marks}))
    former = tuple(sorted({*known.identity.former, *new.identity.former}))
    consequences = {each.id: each for each in (*known.consequences, *new.consequences)}
    return msgspec.structs.replace(
        simpler,
        id=known.id,
        identity=msgspec.structs.replace(
            simpler.identity, key=known.identity.key, marks=marks, former=former
        ),
        first_run=known.first_run,
        first_seconds=known.first_seconds,
        consequences=tuple(consequences.values()),
    )
