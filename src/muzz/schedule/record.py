"""The explicit form of a schedule: the one that is stored, replayed, shrunk and explained."""

from typing import Literal

import msgspec

FORMAT = 1
MAIN_THREAD = "0"
DEFAULT_STALL_NS = 5_000_000_000

DecisionKind = Literal["forced", "preempt", "timeout", "spurious", "waiter"]


class Decision(msgspec.Struct, frozen=True, array_like=True):
    """When `thread` comes to `site` for the `occurrence`th time (from 0), `target` is chosen.

    Threads are named by creation path: "0.2.1" is the first child of the main thread's second.
    The target runs next (`forced`, `preempt`), has its deadline come (`timeout`), wakes for no
    reason (`spurious`), or is the one that a signal picks (`waiter`).
    """

    thread: str
    site: str
    occurrence: int
    target: str
    kind: DecisionKind


class Schedule(msgspec.Struct, frozen=True, kw_only=True):
    """Everything beside program and input that decides a run.

    Wherever no decision applies, a thread goes on for as long as it can, the next one in order of
    creation takes over, and a signal picks the longest waiter. So any subset of the decisions is a
    schedule too.
    """

    format: int = FORMAT
    decisions: tuple[Decision, ...] = ()
    sites: tuple[str, ...] = ()
    """The plain accesses that are scheduling points. Synchronisation and atomics always are."""
    entropy: int = 0
    """Seeds whatever the program takes for randomness."""
    reuse_memory: bool = False
    """The fast variant's allocator hands a freed block out again at once."""
    stall_limit_ns: int = DEFAULT_STALL_NS

    @property
    def preemptions(self) -> int:
        """How many times a thread that could have gone on was stopped."""
        return sum(decision.kind == "preempt" for decision in self.decisions)
