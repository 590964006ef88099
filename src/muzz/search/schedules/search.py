"""Gives schedules to the inputs that start threads, for as long as they yield something new."""

import heapq
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import PLAN, RULE, News, Outcome
from muzz.schedule.plan import Plans
from muzz.search.corpus import Entry
from muzz.search.cost import BATCH_OVERHEAD
from muzz.search.schedules.portfolio import Portfolio
from muzz.search.schedules.rules import Rule, simple_rules
from muzz.search.schedules.sharing import Sharing
from muzz.search.schedules.trace_profile import TraceProfile, profile_of

_TURN_COST = 10_000_000
"""The most that one input's turn costs: 20 times `BATCH_OVERHEAD`, which then hardly counts."""
_KEPT_PLANS = 256
"""Of an input's plans that showed something new, the latest are the ones worth mutating."""
_LONGEST_AGENDA = 512
"""The simple rules come best first, and beyond so many the random ones do as well."""
_AGENDA_BATCH = 4
"""Most bugs show under the first few rules, and a batch is not cut short by a new interleaving."""
_REMEMBERED = 256
"""So many inputs keep their profile and plans between turns, which bounds a campaign's memory."""
_INTERESTING = News.INTERLEAVING | News.EDGE | News.PAIR


@dataclass(eq=False)
class Exploration:
    """The search among one input's schedules."""

    entry: Entry
    runs: int = 0
    ruled: int = 0
    """How many of the runs came from the agenda."""
    fruitless_cost: int = 0
    """The cost of the runs since the last that showed anything new."""
    profile: TraceProfile | None = None
    profiled_at: tuple[int, int] = (0, 0)
    """The version of the scheduling points, and the runs made, when the profile was made."""
    unseen_code: bool = False
    """A run has reached new code since then."""
    agenda: deque[Rule] = field(default_factory=deque)
    """The simple rules that are still to be tried, each once."""
    kept: Plans = field(default_factory=lambda: np.zeros(0, PLAN))


class ScheduleSearch:
    """A turn is `select`, `plans` and `observe`; and then `set_profile`, if it needed one."""

    def __init__(self, rng: np.random.Generator, sharing: Sharing, strategy: str | None) -> None:
        self.portfolio = Portfolio(rng, strategy)
        self.usual_choices = 32
        self._rng = rng
        self._sharing = sharing
        self._queue: list[tuple[float, int, Exploration]] = []
        self._now = 0.0
        self._runs = 0
        self._last_waiting = 0.0
        self._recent: dict[Exploration, None] = {}
        self._tried: set[Rule] = set()
        self._arms: Records | None = None

    def __bool__(self) -> bool:
        return bool(self._queue)

    def add(self, entry: Entry) -> Exploration:
        """An input that starts threads. One that reaches nothing new waits behind the others."""
        exploration = Exploration(entry)
        due = self._now
        if not entry.favoured:
            due = self._last_waiting = max(due, self._last_waiting) + BATCH_OVERHEAD / 4
        due += entry.costly * entry.cost / 4
        heapq.heappush(self._queue, (due, entry.index, exploration))
        return exploration

    def select(self) -> Exploration:
        """The input whose turn it is."""
        self._now, _, exploration = self._queue[0]
        self._recent.pop(exploration, None)
        self._recent[exploration] = None
        if len(self._recent) > _REMEMBERED:
            oldest = next(iter(self._recent))
            del self._recent[oldest]
            oldest.profile, oldest.kept = None, oldest.kept[:0].copy()
        return exploration

    def needs_profile(self, exploration: Exploration) -> bool:
        """Whether its next run should be traced."""
        version, runs = exploration.profiled_at
        if exploration.profile is None:
            return True
        changed = version != self._sharing.version or exploration.unseen_code
        return exploration.runs >= (runs + runs // 8 if changed else 4 * runs + 64)

    def set_profile(
        self, exploration: Exploration, steps: Records, choices: int, version: int
    ) -> None:
        """Makes the profile from a traced run that had the scheduling points of `version`."""
        profile = exploration.profile = profile_of(steps, choices, self._sharing)
        exploration.profiled_at = version, exploration.runs
        exploration.unseen_code = False
        # The mean is geometric. A spinning run makes as many choices as its plan allows, and would
        # keep raising an arithmetic one.
        self.usual_choices = round(self.usual_choices**0.75 * profile.choices**0.25)
        if self.portfolio.uses_rules:
            untried = [rule for rule in simple_rules(profile) if rule not in self._tried]
            exploration.agenda = deque(untried[:_LONGEST_AGENDA])

    def plans(self, exploration: Exploration, limit: int, *, profiling: bool) -> Plans:
        """From 1 to `limit` plans. While there is news, batches are small, to build on it."""
        profile, cost = exploration.profile, max(exploration.entry.cost, 1)
        wanted = 4 + exploration.runs // 2 + exploration.fruitless_cost // 2000
        # Once the campaign is under way, the runs of a batch should cost more than filling it.
        least = min(self._runs // 32, 4 * BATCH_OVERHEAD // cost)
        count = min(limit, 1 + _TURN_COST // cost, max(1 if profiling else wanted, least))
        self._arms = None
        if profile is None:
            return self.portfolio.plain(count, self.usual_choices)
        # Holding each site in turn finds most bugs. After that the agenda gets a third of the runs.
        if exploration.agenda and exploration.ruled <= profile.contested + exploration.runs // 3:
            most = min(count, max(least, _AGENDA_BATCH + exploration.runs // 4))
            rules = np.array(list(exploration.agenda)[:most], RULE)
            return self.portfolio.ruled(rules, profile.choices)
        plans, self._arms = self.portfolio.plans(count, profile, exploration.kept)
        if count < 64:  # Shuffle, so that the strategies listed first are not always tried first.
            order = self._rng.permutation(count)
            plans, self._arms = plans[order], self._arms[order]
        return plans

    def observe(self, exploration: Exploration, plans: Plans, results: Records) -> None:
        """Takes the results of the first of the latest plans."""
        made = len(results)
        found = ((results["news"] & _INTERESTING) != 0) & (results["outcome"] == Outcome.OK)
        if self._arms is not None:
            self.portfolio.reward(self._arms[:made], found)
        for _ in range(min(made, len(exploration.agenda)) if self._arms is None else 0):
            self._tried.add(exploration.agenda.popleft())
            exploration.ruled += 1
        cost = int(results["cost"].sum())
        self._runs += made
        exploration.runs += made
        exploration.fruitless_cost += cost
        if found.any():
            exploration.fruitless_cost = 0
            exploration.unseen_code |= bool((results["news"] & News.EDGE).any())
            exploration.kept = np.concatenate([exploration.kept, plans[:made][found]])[
                -_KEPT_PLANS:
            ]
        self._charge(exploration, cost + BATCH_OVERHEAD)

    def _charge(self, exploration: Exploration, cost: int) -> None:
        entry = exploration.entry
        weight = (4 if entry.favoured else 1) * (1 + min(entry.new_pairs, 4))
        wait = cost * (1 + exploration.fruitless_cost / _TURN_COST) / weight
        if self._queue[0][2] is exploration:
            heapq.heapreplace(self._queue, (self._now + wait, entry.index, exploration))
