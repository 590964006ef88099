"""Gives schedules to the inputs that start threads, for as long as they yield something new."""

import heapq
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import PLAN, RULE, News, Outcome
from muzz.schedule.plan import Plans
from muzz.search.corpus import Entry
from muzz.search.schedules.portfolio import Portfolio
from muzz.search.schedules.rules import Rule, simple_rules
from muzz.search.schedules.sharing import Sharing
from muzz.search.schedules.trace_profile import TraceProfile, take_census

TURN_COST = 10_000_000
"""In about nanoseconds."""
BATCH_COST = 500_000
"""What Python spends on a batch, however small."""
_KEPT_PLANS = 256
_LONGEST_AGENDA = 512
_AGENDA_BATCH = 4
_REMEMBERED = 256
"""Inputs whose census and plans are kept between turns."""
_INTERESTING = News.INTERLEAVING | News.EDGE | News.PAIR


@dataclass(eq=False)
class Exploration:
    """The search among one input's schedules."""

    entry: Entry
    runs: int = 0
    ruled: int = 0
    """How many of the runs came from the agenda."""
    barren: int = 0
    """The cost of the runs since the last that showed anything new."""
    profile: TraceProfile | None = None
    counted_at: tuple[int, int] = (0, 0)
    """The version of the scheduling points, and the runs made, when the census was taken."""
    unseen_code: bool = False
    agenda: deque[Rule] = field(default_factory=deque)
    kept: Plans = field(default_factory=lambda: np.zeros(0, PLAN))


class ScheduleSearch:
    """A turn is `select`, `plans` and `observe`; and then `count`, if a census was needed."""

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
            due = self._last_waiting = max(due, self._last_waiting) + BATCH_COST / 4
        due += max(0, entry.cost - TURN_COST) / 4  # A run longer than a turn is paid for first.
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
        version, runs = exploration.counted_at
        if exploration.profile is None:
            return True
        changed = version != self._sharing.points_version or exploration.unseen_code
        return exploration.runs >= (runs + runs // 8 if changed else 4 * runs + 64)

    def count(self, exploration: Exploration, steps: Records, choices: int, version: int) -> None:
        """Takes a census from a run that had the scheduling points of `version`."""
        profile = exploration.profile = take_census(steps, choices, self._sharing)
        exploration.counted_at = version, exploration.runs
        exploration.unseen_code = False
        # A geometric mean, or runs that spin for as long as they are let would raise it for ever.
        self.usual_choices = round(self.usual_choices**0.75 * profile.choices**0.25)
        if self.portfolio.uses_rules:
            untried = [rule for rule in simple_rules(profile) if rule not in self._tried]
            exploration.agenda = deque(untried[:_LONGEST_AGENDA])

    def plans(self, exploration: Exploration, limit: int, *, counting: bool) -> Plans:
        """From 1 to `limit` plans. While there is news, batches are small, to build on it."""
        profile, cost = exploration.profile, max(exploration.entry.cost, 1)
        wanted = 4 + exploration.runs // 2 + exploration.barren // 2000
        # Once the campaign is under way, no batch is so small that making it costs more than it.
        least = min(self._runs // 32, 4 * BATCH_COST // cost)
        count = min(limit, 1 + TURN_COST // cost, max(1 if counting else wanted, least))
        self._arms = None
        if profile is None:
            return self.portfolio.plain(count, self.usual_choices)
        # Holding each site in turn finds most bugs. After that the agenda gets a third of the runs.
        if exploration.agenda and exploration.ruled <= profile.contested + exploration.runs // 3:
            most = min(count, max(least, _AGENDA_BATCH + exploration.runs // 4))
            rules = np.array(list(exploration.agenda)[:most], RULE)
            return self.portfolio.ruled(rules, profile.choices)
        plans, self._arms = self.portfolio.plans(count, profile, exploration.kept)
        if count < 64:  # Or the first arms would always be the first to be tried.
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
        exploration.barren += cost
        if found.any():
            exploration.barren = 0
            exploration.unseen_code |= bool((results["news"] & News.EDGE).any())
            exploration.kept = np.concatenate([exploration.kept, plans[:made][found]])[
                -_KEPT_PLANS:
            ]
        self._charge(exploration, cost + BATCH_COST)

    def _charge(self, exploration: Exploration, cost: int) -> None:
        entry = exploration.entry
        weight = (4 if entry.favoured else 1) * (1 + min(entry.new_pairs, 4))
        wait = cost * (1 + exploration.barren / TURN_COST) / weight
        if self._queue[0][2] is exploration:
            heapq.heapreplace(self._queue, (self._now + wait, entry.index, exploration))
