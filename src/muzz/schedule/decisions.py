"""The table of the kinds of decision that a schedule can hold.

To add a kind, add a member to `enum muzz_decision_kind` in `protocol.h`, add a row here, and call
`muzz_decide` where the runtime has the choice. Plans, recording, replay, shrinking and explanation
all read this table, and need no change.
"""

from dataclasses import dataclass

from muzz.runtime.protocol import DecisionKind


@dataclass(frozen=True, kw_only=True)
class Kind:
    """One kind of decision. Its wordings may use {thread}, {target} and {value}."""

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
}
"""By the name that stored schedules use."""

SWITCHES = ("forced", "preempt")
"""The kinds that choose the thread that runs next."""
