"""The machine that a plan puts the program on: its processors, its clock and its random numbers.

Each is a decision that a run makes once, when the program first asks. The value comes from the
plan, also where the run follows a schedule, so it applies whichever thread is the first to ask.
"""

import numpy as np
import numpy.typing as npt
from msgspec.structs import replace

from muzz.runtime.protocol import DecisionKind, Limit
from muzz.schedule.decisions import KINDS
from muzz.schedule.record import Schedule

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
_SECOND, _HOUR = 10**6, 3600


def only_machine(schedule: Schedule) -> Schedule:
    """The calm schedule on the same machine."""
    kept = (each for each in schedule.decisions if _column(each.kind) is not None)
    return replace(schedule, decisions=tuple(kept))


def machine_of(schedule: Schedule) -> Machines:
    """The values that a schedule's decisions give."""
    machine = np.zeros(Limit.MACHINE_KINDS, np.uint32)
    for each in schedule.decisions:
        if (index := _column(each.kind)) is not None:
            machine[index] = each.value
    return machine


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


def _column(kind: str) -> int | None:
    index = int(KINDS[kind].number - DecisionKind.PROCESSORS)
    return index if 0 <= index < Limit.MACHINE_KINDS else None
