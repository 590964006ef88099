"""What one recorded run showed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy.typing as npt

from muzz.executor.target import Test
from muzz.runtime.protocol import Outcome, ResultFlag
from muzz.schedule.record import Schedule

Records = npt.NDArray[Any]
"""An array of one of the structs in `protocol.h`."""
FAILURES = (
    Outcome.CRASH,
    Outcome.MEMORY,
    Outcome.DEADLOCK,
    Outcome.LIVELOCK,
    Outcome.TIMEOUT,
    Outcome.OUT_OF_MEMORY,
)


def was_cut_short(result: Any) -> bool:
    """Whether a run was ended by the time limit, or because it only seemed to be stuck."""
    return bool(result["outcome"] == Outcome.TIMEOUT or result["flags"] & ResultFlag.POLLING)


@dataclass(frozen=True, slots=True)
class Address:
    """A place in machine code, as `llvm-symbolizer --obj=module offset` takes it.

    A return address has been moved back into its call instruction.
    """

    module: str
    offset: int


@dataclass(frozen=True, slots=True)
class Thread:
    """A thread of the run. Its number is its index in `Observation.threads`."""

    path: str
    created_at: int
    """The site of the call that started it."""
    routine: Address | None
    ended: bool


@dataclass(frozen=True, slots=True)
class Survivor:
    """A thread that was alive when the run failed, and what it was about to do or waited to do."""

    thread: int
    site: int
    op: int
    object: int
    waiting: bool
    timed: bool
    holder: int | None
    """The thread that it waits for."""
    holder_site: int
    """Where that thread took the lock, or 0."""
    taking: int
    """Which of the run's takings of locks that was, or 0."""
    holder_stack: tuple[Address, ...]
    """The stack of that taking. It is known only in a deadlock."""
    stack: tuple[Address, ...]


@dataclass(frozen=True, slots=True)
class Fault:
    """Something wrong that did not end the run. `thread` did it or, if it has leaked, is it."""

    kind: int
    """A `PairKind`: MISUSE, LEAK, UNDEFINED or LOST_BLOCK."""
    detail: int
    """The `Misuse`, the `Undefined`, or the size of a lost block."""
    thread: int
    site: int
    object: int
    step: int
    stack: tuple[Address, ...]


@dataclass(frozen=True, slots=True)
class Citation:
    """The moment at which a run first printed some `file:line`, or at which it exited."""

    line: int
    thread: int
    step: int
    stack: tuple[Address, ...]


def has_failed(result: Any) -> bool:
    """Whether a run, by its `muzz_result`, went wrong or may be a failed test."""
    return result["outcome"] in FAILURES or bool(result["flags"] & ResultFlag.FAILED_TEST)


@dataclass(frozen=True, slots=True)
class BlockEvent:
    """A thread, and its stack when it allocated, freed or misused memory."""

    thread: int
    stack: tuple[Address, ...]


@dataclass(frozen=True, slots=True)
class InvalidUse:
    """An invalid access or free. `Observation.message` names its kind, as AddressSanitizer does."""

    size: int
    """Of the access. It is 0 for a free."""
    writes: bool
    target: range | None
    """The addresses of the heap block or variable that it lies in or next to."""
    function: Address | None
    """The function whose local variable that is."""
    allocated: BlockEvent | None
    freed: BlockEvent | None
    in_startup: BlockEvent | None
    """The error itself, if it came before the run began."""


class Suspect(NamedTuple):
    """Two accesses that no synchronisation which the runtime can see has ordered."""

    sites: tuple[int, int]
    step: int | None
    """The step at which the first was made, if that is known."""
    rival: int
    """The thread that made the second."""
    stack: tuple[Address, ...] = ()
    """That of the second, if it is in a primitive and the run was asked for its callers."""


class RacingAccess(NamedTuple):
    """One of the two accesses of a race."""

    address: int
    size: int
    thread: int
    site: int
    writes: bool
    is_atomic: bool
    frees: bool
    stack: tuple[Address, ...]


class WeakLink(NamedTuple):
    """An atomic load that read from an atomic store, and which of the two failed to order."""

    store_site: int
    load_site: int
    store_is_weak: bool
    load_is_weak: bool


class Race(NamedTuple):
    """A race that a run has witnessed."""

    first: RacingAccess
    second: RacingAccess
    link: WeakLink | None
    """All that kept the two apart. Without one, `second` was about to be made during `first`."""
    extent: range
    """The addresses of the heap block or global variable. It is empty for any other memory."""
    allocation_site: int
    allocated: BlockEvent | None
    """Known only in a traced run, and for one block."""
    step: int


class Acquisition(NamedTuple):
    """The first time that a thread took a lock in one place while it held the same other locks."""

    lock: int
    """Differs between the locks that have had one address."""
    address: int
    thread: int
    step: int
    site: int
    op: int
    held: tuple[int, ...]
    """The indices of those other acquisitions."""
    stack: tuple[Address, ...]


@dataclass(frozen=True, slots=True)
class Observation:
    """One run, in full. Sites are numbers in the program's site table."""

    variant: str
    threading: int
    input: bytes
    outcome: int
    code: int
    """The exit status or the signal."""
    message: str
    """A few words on a MEMORY, LIMIT or UNCONTROLLED outcome."""
    result: Any
    """The run's `muzz_result`. Two runs with equal `order` took the same steps."""
    schedule: Schedule | None
    """Replays this run. None if the kernel scheduled it, or it was too long to record."""
    decision_steps: tuple[int, ...]
    """For each of the schedule's decisions, the index of the step that followed it."""
    diverged: bool
    """The run was given a schedule, and did not make exactly its decisions, in order."""
    stall_ns: int
    """Virtual time that passed while some thread could have run."""
    threads: tuple[Thread, ...]
    failing_thread: int
    address: int
    """Of a bad access."""
    invalid_use: InvalidUse | None
    """If the fast variant ended the run for one."""
    survivors: tuple[Survivor, ...]
    """Empty unless the run failed. Includes the failing thread."""
    faults: tuple[Fault, ...]
    suspects: tuple[Suspect, ...]
    races: tuple[Race, ...]
    """Both are empty unless the run was checked for races."""
    acquisitions: tuple[Acquisition, ...]
    """Empty unless the run looked at the order of locks."""
    steps: Records
    """Every `muzz_step`, if the run was traced."""
    reorderings: Records
    """The first `muzz_reordering`s: one for each `stale` or `overtaken` decision."""
    pairs: Records
    """The `muzz_pair`s that were new to this executor."""
    comparisons: Records
    output: bytes
    """What the program printed, on both streams."""
    report: str
    """What the sanitizer printed, unsymbolized."""
    edges: Records
    """The edges taken, if the run covered something new or was asked to list them."""
    locate: Callable[[int], Address | None]
    """Where an address of code or static data lies."""
    step_stacks: dict[int, tuple[Address, ...]] = field(default_factory=dict)
    """The stacks of those steps that the run was asked for."""
    injections: tuple[BlockEvent, ...] = ()
    """Where the first few calls failed under --inject, if the run was traced."""
    in_child: bool = False
    """The failure is that of a child process which the program forked."""
    test: Test | None = None
    is_one_case: bool = False
    """The arguments choose a single case of a test framework."""
    citations: tuple[Citation, ...] = ()
    exit: Citation | None = None
    """Given if the run exited, and may be a failed test."""
    lost_waiter: int | None = None
    """The thread of a deadlock that lacks only a wake-up, if a further run has shown one."""
