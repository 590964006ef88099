"""The table of the kinds of decision that a schedule can hold.

To add a kind, add a member to `enum muzz_decision_kind` in `protocol.h`, add a row here, and call
`muzz_decide` where the runtime has the choice. Plans, recording, replay, shrinking and explanation
all read this table, and need no change.
"""

from collections.abc import Callable
from dataclasses import dataclass

from muzz.runtime.protocol import DecisionKind, IoFault


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of decision. Its wordings may use {thread}, {target}, {value} and {call}."""

    number: int
    """Its member of `enum muzz_decision_kind`."""
    names_thread: bool = False
    """Its value is a thread, stored as the decision's `target`. Otherwise it is a number."""
    step: str
    """What the thread does, as a line of a timeline. {pending} is what it was about to do."""
    cause: str
    """Completes "The run passes unless ...". {where} is the source line."""
    odds: tuple[int, ...] = ()
    """Each random plan draws one of these as its odds, in 256, of a value that is not calm."""
    most: int = 0
    """How many times in one run a plan may have `muzz_decide` give such a value."""
    shown: Callable[[int], str] = str
    """Words for {value}."""
    injected: bool = False
    """It is made only if `--inject` names it."""


def _clock_reading(microseconds: int) -> str:
    past = "a whole second" if microseconds < 10**6 else "the hour"
    return f"{microseconds / 10**6:.6f}".rstrip("0").rstrip(".") + f" s past {past}"


def _io_fault(value: int) -> str:
    shortfalls = {IoFault.HALF: "half of its bytes", IoFault.ONE_BYTE: "one byte"}
    if value in shortfalls:
        return f"comes up short, with at most {shortfalls[value]}"
    return f"fails with {IoFault(value).name}"


KINDS = {
    "forced": Kind(
        number=DecisionKind.FORCED,
        names_thread=True,
        step="has to stop, and {target} runs",
        cause="{target} is the one to run when {thread} has to stop{where}",
    ),
    "preempt": Kind(
        number=DecisionKind.PREEMPT,
        names_thread=True,
        step="is preempted{pending}",
        cause="{thread} is preempted{where}{pending}",
    ),
    "timeout": Kind(
        number=DecisionKind.TIMEOUT,
        names_thread=True,
        step="comes to the end of its sleep or timeout while others could still run",
        cause="{target}'s sleep or timeout{where} ends while others could still run",
        # A quarter of all runs keep to the clock. The others range from rare to at every step.
        odds=(0, 0, 2, 8, 32, 64, 128, 255),
    ),
    "spurious": Kind(
        number=DecisionKind.SPURIOUS,
        step="wakes from its wait without a signal, as POSIX allows",
        cause="{thread} wakes without a signal{where}, as POSIX allows",
        # These are kept rare, because a spurious wake-up hides a lost one.
        odds=(0, 0, 0, 0, 0, 0, 32, 128),
        most=2,
    ),
    "interrupt": Kind(
        number=DecisionKind.INTERRUPT,
        step="is in a signal handler that began during a call into libc",
        cause="{thread}'s signal arrives during a call into libc that the handler{where} makes too",
        # It is asked only where it ends in a deadlock, so half of the plans go on past it.
        odds=(0, 255),
        most=1,
    ),
    "waiter": Kind(
        number=DecisionKind.WAITER,
        names_thread=True,
        step="wakes {target} of the threads that wait",
        cause="{thread}'s signal{where} wakes {target}, and not the longest waiter",
    ),
    "stale": Kind(
        number=DecisionKind.STALE,
        step="reads a value that has been overwritten",
        cause="{thread} reads a stale value{where}",
        # Half of all runs keep no history of stores, and so cost nothing more.
        odds=(0, 0, 0, 0, 16, 64, 128, 224),
    ),
    "overtaken": Kind(
        number=DecisionKind.OVERTAKEN,
        step="has its store overwritten by one that ran earlier",
        cause="{thread}'s store{where} is overwritten by one that ran earlier",
        odds=(0, 32, 128, 224),
    ),
    "processors": Kind(
        number=DecisionKind.PROCESSORS,
        step="finds that the machine has {value}",
        cause="the machine has {value} when {thread} asks{where}",
        shown=lambda count: f"{count} processor{'s' * (count > 1)}",
    ),
    "clock": Kind(
        number=DecisionKind.CLOCK,
        step="finds the clock at {value}",
        cause="the clock is at {value} when {thread} first reads it{where}",
        shown=_clock_reading,
    ),
    "random": Kind(
        number=DecisionKind.RANDOM,
        step="begins to draw random numbers, from stream {value}",
        cause="it gets certain random numbers (stream {value}), which {thread} first draws{where}",
    ),
    "early-random": Kind(
        number=DecisionKind.EARLY_RANDOM,
        step="draws random numbers during start-up, from stream {value}",
        cause="it gets certain random numbers (stream {value}) during start-up{where}",
    ),
    "exchange": Kind(
        number=DecisionKind.EXCHANGE,
        step="has a weak compare-exchange fail, though the values are equal",
        cause="{thread}'s weak compare-exchange{where} fails spuriously, as C and C++ allow",
        odds=(0, 0, 0, 0, 0, 0, 32, 128),
        most=2,
    ),
    "threads": Kind(
        number=DecisionKind.THREADS,
        step="cannot start a thread (EAGAIN)",
        cause="{thread} fails to start a thread{where} (EAGAIN)",
        injected=True,
    ),
    "memory": Kind(
        number=DecisionKind.MEMORY,
        step="cannot get memory in {call} (ENOMEM)",
        cause="{thread} cannot get memory in {call}{where} (ENOMEM)",
        injected=True,
    ),
    "io": Kind(
        number=DecisionKind.IO,
        step="calls {call}, whose I/O {value}",
        cause="{thread}'s I/O in {call}{where} {value}",
        shown=_io_fault,
        injected=True,
    ),
}
"""By the name that stored schedules use."""

INJECTED = tuple(name for name, kind in KINDS.items() if kind.injected)
"""What `--inject` takes."""

REORDERINGS = ("stale", "overtaken")
"""The kinds that take a run beyond sequential consistency."""

SWITCHES = ("forced", "preempt")
"""The kinds that choose the thread that runs next."""
RETRIES = ("spurious", "exchange")
"""The kinds after which a correct program just makes its call again."""
