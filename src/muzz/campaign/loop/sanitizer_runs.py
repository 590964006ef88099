"""Runs under the sanitizers, for the runs that promise most, within a share of the search."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

from muzz.build.program import Program
from muzz.build.variants import VARIANTS
from muzz.campaign.events import Totals
from muzz.executor.executor import Executor
from muzz.executor.observation import Observation
from muzz.executor.target import Target
from muzz.runtime.protocol import Level, RunFlag, Threading
from muzz.schedule.record import Schedule
from muzz.search.cost import is_costly
from muzz.search.schedules.trace_profile import VARIABLE_WORDS

_THREAD_COST = 150_000
# Of the fast runs' cost, while checks of each urgency are waiting.
SUSPECT, NEW_CODE, NEW_ORDER, SAMPLE, _COSTLY = range(5)
_SHARES = (1.0, 0.2, 0.03, 0.01, 0.05)
_GRANTS = (300_000_000, 10_000_000, 0, 0, 0)
_LAST_GRANTS = (5_000_000_000, 200_000_000, 0, 0, 0)
_LONGEST_QUEUES = (1024, 100_000, 16, 1, 1024)
# The first fast runs are the likeliest to find a bug, and together cost less than one check.
_FIRST_RUNS = 256
_FIRST_COST = 2_000_000
_RUNS_BEFORE_A_RACE = 8
"""These force the race each way, and may show what it leads to."""
_RECENT = 256


class SanitizerRun(NamedTuple):
    """A run to make again under a sanitizer, by its schedule or else by its plan."""

    variant: str
    data: bytes
    plan: Any = None
    schedule: Schedule | None = None
    sites: tuple[int, int] | None = None
    """Those suspected of a race."""
    kernel: bool = False
    """The input takes the program where our scheduler cannot follow."""
    cost: int = 0
    """Of the fast run."""

    @property
    def price(self) -> int:
        """What the check is likely to cost."""
        kind = VARIANTS[self.variant]
        return kind.start_cost + kind.slowdown * self.cost


class SanitizerRuns:
    """Budgets count cost and never time, so that the same seed gives the same campaign."""

    def __init__(
        self,
        program: Program,
        target: Target,
        variants: list[str],
        totals: Totals,
        fast: Callable[[], Executor],
    ) -> None:
        self.variants = variants
        self._program, self._target, self._totals, self._fast = program, target, totals, fast
        self._queues: list[deque[SanitizerRun]] = [deque(maxlen=most) for most in _LONGEST_QUEUES]
        self._executors: dict[tuple[str, bool], Executor] = {}
        self._stack = ExitStack()
        self._earned = 0
        self._closing = False
        self._credits = list(map(float, _GRANTS))

    def close(self) -> None:
        """Ends the sanitized programs."""
        self._stack.close()

    def add(self, urgency: int, check: SanitizerRun) -> None:
        """Of the less urgent checks, only the latest are kept."""
        # Under our scheduler, every run is checked by our own race detector.
        by_kernel = check.kernel or self._fast().threading == Threading.KERNEL
        if check.variant not in self.variants or (check.variant == "tsan" and not by_kernel):
            return
        if urgency == SUSPECT or not is_costly(check.cost, self._earned / (self._totals.runs or 1)):
            self._queues[urgency].append(check)
        elif urgency == NEW_CODE:
            self._queues[_COSTLY].append(check)

    def add_all(self, urgency: int, data: bytes, plan: Any, cost: int) -> None:
        """A check under each sanitizer."""
        for variant in self.variants:
            self.add(urgency, SanitizerRun(variant, data, plan.copy(), cost=cost))

    def withdraw(self, urgency: int, variant: str, data: bytes) -> None:
        """Drops a recent check of an input that has just had one for another reason."""
        queue = self._queues[urgency]
        for back, check in enumerate(islice(reversed(queue), _RECENT), 1):
            if (check.variant, check.data) == (variant, data):
                del queue[-back]
                return

    def suspects(self) -> list[SanitizerRun]:
        """The runs that looked suspect, and wait for a sanitizer to judge them."""
        return list(self._queues[SUSPECT])

    def wants(self, urgency: int) -> bool:
        """Whether there is room for another check."""
        return len(self._queues[urgency]) < _LONGEST_QUEUES[urgency]

    def earn(self, cost: int) -> None:
        """Fast runs have cost this much. What goes unspent is not saved for long."""
        self._earned += cost
        for urgency, share in enumerate(_SHARES):
            most = max(_GRANTS[urgency], 20_000_000) + self._deposit(urgency)
            self._credits[urgency] = min(self._credits[urgency] + share * cost, most)

    def due(self) -> tuple[SanitizerRun, int] | None:
        """The next check that can be afforded, and its urgency."""
        for urgency, queue in enumerate(self._queues):
            if (
                queue
                and not self._is_early(urgency)
                and self._credits[urgency] > self._deposit(urgency)
                and (self._closing or self.ready(queue[0].variant))
            ):
                return queue.popleft(), urgency
        return None

    def is_held_up(self) -> bool:
        """Whether a suspect waits for its variant, which searching on would only delay."""
        suspects = self._queues[SUSPECT]
        return (
            bool(suspects) and not self._is_early(SUSPECT) and not self.ready(suspects[0].variant)
        )

    def start(self) -> None:
        """Has the variants that are built start up, beside the first fast runs."""
        for variant in filter(self.ready, self.variants):
            self._executor(SanitizerRun(variant, b"")).start()

    def last_call(self) -> None:
        """The search is over. From now on the most pressing checks are due, built or not."""
        self._closing = True
        self._credits = list(map(float, _LAST_GRANTS))

    def ready(self, variant: str) -> bool:
        """Whether the variant has been built."""
        return (variant, False) in self._executors or self._program.ready(variant)

    def run(self, check: SanitizerRun, urgency: int, flags: int = 0) -> Observation:
        """Makes a check and charges for it. The caller counts the run."""
        began = time.perf_counter()
        fast, executor = self._fast(), self._executor(check)
        if executor.control["levels_version"] != fast.control["levels_version"]:
            executor.set_levels(slice(None), fast.levels * (fast.levels == Level.POINT))
            executor.control["levels_version"] = fast.control["levels_version"]
        executor.control["patience"] = fast.control["patience"]
        if check.plan is not None:
            focus = slice(check.plan["focus"], check.plan["focus"] + VARIABLE_WORDS)
            executor.weights[focus] = fast.weights[focus]
        seen = executor.observe(
            check.data, check.schedule, plan=check.plan, flags=flags | RunFlag.QUIET
        )
        price = check._replace(cost=check.cost + fast.prologue_cost).price
        self._credits[urgency] -= price + _THREAD_COST * int(seen.result["threads"])
        self._totals.sanitizer_seconds += time.perf_counter() - began
        return seen

    def _is_early(self, urgency: int) -> bool:
        first = _FIRST_RUNS
        if urgency == SUSPECT:
            first = _RUNS_BEFORE_A_RACE if self._queues[SUSPECT][0].sites else 0
        return self._totals.runs < first and self._earned < _FIRST_COST and not self._closing

    def _deposit(self, urgency: int) -> int:
        """A costly check is saved up for, and any other is paid off afterwards."""
        queue = self._queues[urgency]
        return queue[0].price if urgency == _COSTLY and queue else 0

    def _executor(self, check: SanitizerRun) -> Executor:
        kernel = check.kernel or self._fast().threading == Threading.KERNEL
        key = check.variant, kernel
        if key not in self._executors:
            threading = Threading.KERNEL if kernel else None
            executor = Executor(self._program, check.variant, self._target, threading)
            self._executors[key] = self._stack.enter_context(executor)
        return self._executors[key]
