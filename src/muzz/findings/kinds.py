"""The table of kinds of finding. Options, grouping and every form of report read it."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "memory",
    "crash",
    "deadlock",
    "hang",
    "out-of-memory",
    "failure",
    "race",
    "undefined",
    "nondeterminism",
    "misuse",
    "leak",
    "thread-leak",
    "lock-order",
]


@dataclass(frozen=True)
class Traits:
    """What sets one kind of finding apart."""

    meaning: str
    """One sentence, without its full stop. It is also the text of the kind's SARIF rule."""
    default: bool = True
    """It is reported when `--detect` is not given."""
    level: Literal["error", "warning"] = "error"
    """As SARIF grades it."""
    ending: Literal["dies", "stuck"] | None = None
    """How it ends a run, if it does. One bug can show as any kind that has the same ending."""
    may_prove: Kind | None = None
    """The more exact kind that it can turn out to be when it is confirmed."""
    spreads: bool = False
    """One bug shows at many places, so a finding collects the marks of all that are seen."""
    compared: bool = False
    """It can show in how a run differs from others of the same input."""
    suppressed_by: tuple[str, ...] = ()
    """The types of rule in a ThreadSanitizer suppression file that apply to it."""


KINDS: dict[Kind, Traits] = {
    "memory": Traits(
        "An invalid access to memory, or an invalid free",
        ending="dies",
        spreads=True,
    ),
    "crash": Traits(
        "A fatal signal, abort, failed assertion or uncaught exception",
        ending="dies",
        may_prove="memory",
    ),
    "deadlock": Traits(
        "No thread can ever run again",
        ending="stuck",
    ),
    "hang": Traits(
        "The program runs without end under a fair schedule",
        ending="stuck",
        may_prove="deadlock",
    ),
    "failure": Traits(
        "A test fails an assertion of its framework, or a program exits with a failing status",
        compared=True,
    ),
    "out-of-memory": Traits("A run holds more memory than -m allows"),
    "race": Traits(
        "Two threads access the same memory with no order between them, and one writes",
        spreads=True,
        suppressed_by=("race", "race_top", "called_from_lib"),
    ),
    "undefined": Traits(
        "A check that was built in with -fsanitize=undefined or its parts fails",
    ),
    "nondeterminism": Traits(
        "One input gives different standard output or files under two schedules",
        default=False,
        compared=True,
    ),
    "misuse": Traits(
        "A threading call that breaks its contract",
        suppressed_by=("mutex",),
    ),
    "leak": Traits(
        "Nothing points to a heap block at the end of a run",
        default=False,
        level="warning",
        suppressed_by=("leak",),
    ),
    "thread-leak": Traits(
        "A thread that finished and was neither joined nor detached",
        level="warning",
        suppressed_by=("thread",),
    ),
    "lock-order": Traits(
        "Locks are taken in an order that could deadlock",
        default=False,
        level="warning",
        # As in ThreadSanitizer. A real deadlock cannot be suppressed.
        suppressed_by=("deadlock",),
    ),
}
"""The gravest first."""

DEFAULT_KINDS = frozenset(kind for kind, traits in KINDS.items() if traits.default)


def gravity(kind: Kind) -> int:
    """The kind's place in the table, from 0 for the gravest."""
    return list(KINDS).index(kind)


def may_be_one_bug(one: Kind, other: Kind) -> bool:
    """Whether one bug can show as either kind, as a bad pointer can as a crash or an overflow."""
    return one == other or (
        KINDS[one].ending is not None and KINDS[one].ending == KINDS[other].ending
    )
