"""The machine that a plan puts the program on: its processors, its clock and its random numbers.

Each is a decision that a run makes once, when the program first asks. The value comes from the
plan, also where the run follows a schedule, so it applies whichever thread is the first to ask.
"""

import numpy as np
import numpy.typing as npt
from msgspec.structs import replace

from muzz.runtime.protocol import DecisionKind, Limit
from muzz.schedule.record import MAIN_THREAD, Decision, Schedule

Machines = npt.NDArray[np.uint32]
"""Rows for a plan's `machine`."""
Columns = npt.NDArray[np.bool_]
"""Marks some of the values of a machine."""

PROCESSORS, CLOCK, RANDOM, EARLY_RANDOM = range(Limit.MACHINE_KINDS)
PROCESSOR_COUNTS = (1, 2, 3, 8, 5, 16, Limit.MAX_PROCESSORS)
"""The counts beside the usual 4. The last overflows most fixed arrays of threads."""

# A run on many processors is as many times slower, so it is rare. Three runs in four have the usual
# count, as the other parts of a plan are made for the threads that the program starts then.
_COUNT_ODDS = np.array([0.07, 0.06, 0.06, 0.025, 0.02, 0.012, 0.003])
_NAMES = ("processors", "clock", "random", "early-random")
_SECOND, _HOUR = 10**6, 3600


def is_of_machine(decision: Decision) -> bool:
    """Whether a decision says what the machine is like."""
    return decision.kind in _NAMES


def only_machine(schedule: Schedule) -> Schedule:
    """The calm schedule on the same machine."""
    return replace(schedule, decisions=tuple(filter(is_of_machine, schedule.decisions)))


def decisions_for(machine: Machines) -> tuple[Decision, ...]:
    """Decisions that put a schedule on this machine."""
    values = zip(_NAMES, machine.tolist(), strict=True)
    return tuple(Decision(MAIN_THREAD, "", 0, MAIN_THREAD, name, value) for name, value in values)


def machine_of(schedule: Schedule) -> Machines:
    """The values that a schedule's decisions give."""
    values = {each.kind: each.value for each in schedule.decisions}
    return np.array([values.get(name, 0) for name in _NAMES], np.uint32)


def random_machines(rng: np.random.Generator, count: int) -> Machines:
    """Machines of which each value is calm fairly often."""
    machines: Machines = rng.integers(1, 1 << 32, (count, Limit.MACHINE_KINDS), np.uint32)
    processors, way, fraction = rng.random((3, count))
    counts = np.array([*PROCESSOR_COUNTS, 0])
    machines[:, PROCESSORS] = counts[np.searchsorted(_COUNT_ODDS.cumsum(), processors)]
    # Half of the readings come just before a whole second, where adding even a short span carries.
    within = np.where(way < 0.5, _SECOND - _SECOND**fraction, fraction * _SECOND)
    # Whole seconds vary too, since programs seed their random numbers with them.
    seconds = machines[:, CLOCK] % _HOUR
    machines[:, CLOCK] = np.where(way < 0.875, seconds * _SECOND + within, 0)
    return machines


def columns_in(kinds: int) -> Columns:
    """Marks the values of a machine whose kinds have a bit in `kinds`."""
    bits = kinds >> int(DecisionKind.PROCESSORS)
    return np.array([bits >> index & 1 for index in range(Limit.MACHINE_KINDS)], np.bool_)
