"""The explicit form of a schedule: the one that is stored, replayed, shrunk and explained."""

from typing import Annotated, Literal, get_args

import msgspec

from muzz.runtime.protocol import RunFlag
from muzz.schedule.decisions import INJECTED, KINDS, REORDERINGS

FORMAT = 2
"""Under format 1 work took no time, and calls into libraries and assembly were no scheduling
points. Such a schedule keeps its format, and the runtime keeps to those rules when it follows one.
"""
MAIN_THREAD = "0"
DEFAULT_STALL_NS = 5_000_000_000
"""A loaded machine can stall a thread for seconds, but programs rightly trust longer timeouts."""
MemoryModel = Literal["c11", "x86", "sc"]
MEMORY_MODELS: tuple[MemoryModel, ...] = get_args(MemoryModel)
"""In the order of `enum muzz_memory_model`."""


class Decision(msgspec.Struct, frozen=True, array_like=True):
    """The value that is chosen when `thread` comes to `site` for the `occurrence`th time (from 0).

    Threads are named by creation path: "0.2.1" is the first child of the main thread's second.
    `decisions.KINDS` says what each kind means, and whether its value is a thread or a number.
    """

    thread: str
    site: str
    occurrence: int
    target: str
    """The thread that is chosen. Where a number is chosen, this repeats `thread`."""
    kind: Annotated[str, msgspec.Meta(pattern=rf"\A({'|'.join(KINDS)})\Z")]
    value: Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)] = 1
    """The number that is chosen: 0 is calm, and 1 is "yes". It is unused where a thread is."""


class Schedule(msgspec.Struct, frozen=True, kw_only=True):
    """Everything beside program and input that decides a run.

    Wherever no decision applies the run is calm: a thread goes on for as long as it can, the next
    one in order of creation takes over, a signal picks the longest waiter, and every other value
    is 0. So any subset of the decisions is a schedule too.
    """

    format: int = FORMAT
    decisions: tuple[Decision, ...] = ()
    sites: tuple[str, ...] = ()
    """The plain accesses that are scheduling points. Synchronisation and atomics always are."""
    entropy: int = 0
    """Varies what ThreadSanitizer forgets. Under format 1 it seeds the random numbers too."""
    inject: tuple[Annotated[str, msgspec.Meta(pattern=rf"\A({'|'.join(INJECTED)})\Z")], ...] = ()
    """The kinds of call that could fail, by `--inject`."""
    reuse_memory: bool = False
    """The fast variant's allocator hands a freed block out again at once."""
    fake_stack: bool = False
    """The fast variant keeps locals off the stack, where a use after return shows."""
    lenient: bool = False
    """The fast variant lets invalid reads pass, so that they do not hide what comes after them."""
    find_leaks: bool = False
    """The fast variant looks for lost heap blocks at the end."""
    stall_limit_ns: int = DEFAULT_STALL_NS
    """The most virtual time that may be skipped while some thread could run."""
    memory_model: MemoryModel = "c11"
    """What an atomic load may see, and so what the value of a `stale` decision means."""

    @property
    def run_flags(self) -> int:
        """The `RunFlag`s that stand for its settings."""
        return int(
            RunFlag.REUSE * self.reuse_memory
            | RunFlag.FAKE_STACK * self.fake_stack
            | RunFlag.LENIENT * self.lenient
            | RunFlag.LEAKS * self.find_leaks
            | RunFlag.FORMAT_1 * (self.format == 1)
        )

    @property
    def reorderings(self) -> int:
        """How many of its atomic operations pass over the latest store."""
        return sum(decision.kind in REORDERINGS for decision in self.decisions)

    @property
    def preemptions(self) -> int:
        """How many times a thread that could have gone on was stopped."""
        return sum(decision.kind == "preempt" for decision in self.decisions)
