"""How much search a test gets. All of it is counted and none is timed, so a seed repeats it."""

from dataclasses import dataclass, replace
from typing import Self

from muzz.campaign.events import Totals

UNLIMITED = 1 << 62

# A bug that one schedule in 300 shows is missed by 2,000 runs about once in a thousand searches.
# A suite with few threaded tests can afford more for each.
_FEWEST_RUNS, _MOST_RUNS, _SUITE_RUNS = 2000, 10_000, 100_000
# In about nanoseconds: what a test may cost though it still yields, and all of them together.
_LEAST_COST, _MOST_COST, _SUITE_COST = 2e9, 10e9, 60e9
# What a test costs may not leave it with fewer schedules than a loop of reruns would give it.
ENOUGH_RUNS = 10
# A stress test whose runs take seconds tries many interleavings in each. It gets fewer, once they
# have cost twice its budget.
_MOST_OVERRUN, _FEWEST_LONG_RUNS = 2, 2
# New interleavings come ever more rarely, so the wait for one grows with the search so far.
_WAIT_FACTOR = 2
# A prebuilt framework's own work is not counted: it prints some lines, and passes over all the
# program's cases several times. In nanoseconds, as GoogleTest took with 20 to 5,000 cases.
_RUN_OVERHEAD, _CASE_OVERHEAD = 20_000, 70
# With more cases than this each gets fewer runs, or a suite's time would grow as their square.
_MANY_CASES = 1000


@dataclass(frozen=True)
class Budget:
    """When the search of one test stops."""

    patience: int
    """It goes on for at least this many runs after the last new interleaving."""
    cost: float
    run_overhead: int
    runs: int = UNLIMITED

    @classmethod
    def first(cls, threaded_tests: int, cases: int) -> Self:
        """For a test in a suite with so many threaded ones, and a program with so many cases."""
        tests = max(threaded_tests, 1)
        runs = min(max(_SUITE_RUNS // tests, _FEWEST_RUNS), _MOST_RUNS)
        return cls(
            patience=runs * _MANY_CASES // max(cases, _MANY_CASES),
            cost=min(max(_SUITE_COST / tests, _LEAST_COST), _MOST_COST),
            run_overhead=_RUN_OVERHEAD + _CASE_OVERHEAD * cases,
        )

    def next(self, *, stale: bool) -> Self:
        """For a further search. One that was still finding new interleavings gets more."""
        return self if stale else replace(self, cost=min(2 * self.cost, _MOST_COST))

    def runs_left(self, totals: Totals, last_news: int, explored: int = 0) -> int:
        """How many runs to allow, if run `last_news` showed the last new interleaving.

        The `explored` runs, of the exhaustive search, do not use up the patience that sampling has.
        """
        if self.is_spent(totals):
            return 0
        stale_at = explored + last_news + max(self.patience, _WAIT_FACTOR * last_news)
        return max(min(self.runs, stale_at) - totals.runs, 0)

    def is_spent(self, totals: Totals) -> bool:
        """Whether the runs have cost all that they may."""
        cost = totals.cost + totals.runs * self.run_overhead
        if totals.runs < ENOUGH_RUNS:
            ended = totals.runs - totals.outcomes["timed_out"] - totals.sanitizer_runs
            return cost >= _MOST_OVERRUN * self.cost and ended >= _FEWEST_LONG_RUNS
        return cost >= self.cost
