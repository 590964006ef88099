"""Gives schedules to the inputs that start threads, for as long as they yield something new."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import RULE, News, Outcome
from muzz.schedule.plan import Plans
from muzz.search.corpus import Entry
from muzz.search.cost import BATCH_OVERHEAD
from muzz.search.schedules.openings import Opening
from muzz.search.schedules.portfolio import Portfolio
from muzz.search.schedules.rules import Rule, simple_rules
from muzz.search.schedules.sharing import Sharing
from muzz.search.schedules.siblings import Siblings
from muzz.search.schedules.spinning import RelentlessShare
from muzz.search.schedules.trace_profile import tally_of
from muzz.search.schedules.views import View, Views

_TURN_COST = 10_000_000
"""The most that one input's turn costs: 20 times `BATCH_OVERHEAD`, which then hardly counts."""
_KEPT_PLANS = 256
"""Of an input's plans that showed something new, the latest are the ones worth mutating."""
_LONGEST_AGENDA = 512
"""The simple rules come best first, and beyond so many the random ones do as well."""
_AGENDA = -1
"""In place of an arm, for a plan that has a rule from the agenda."""
_REMEMBERED = 256
"""So many inputs keep their profile and plans between turns, which bounds a campaign's memory."""
_PLAIN_RUNS = 24
"""An input gets this many runs with every point, before other views and siblings get any."""
_INTERESTING = News.INTERLEAVING | News.EDGE | News.PAIR


@dataclass(eq=False)
class Exploration:
    """The search among one input's schedules."""

    entry: Entry
    runs: int = 0
    fruitless_cost: int = 0
    """The cost of the runs since the last that showed anything new."""
    views: Views | None = None
    """With the profile of its latest traced run."""
    profiled_at: tuple[int, int] = (0, 0)
    """The version of the scheduling points, and the runs made, when the profile was made."""
    unseen_code: bool = False
    """A run has reached new code since then."""
    siblings: Siblings = field(default_factory=Siblings)
    opening: Opening = field(default_factory=Opening)


class Turn(NamedTuple):
    """What one batch is to run."""

    plans: Plans
    inputs: list[bytes]
    """The groups take these in turn."""
    view: View
    group: int = 1
    """So many runs in a row are to share their opening."""


class ScheduleSearch:
    """A turn is `select`, `turn` and `observe`; and then `set_profile`, if it needed one."""

    def __init__(self, rng: np.random.Generator, sharing: Sharing, strategy: str | None) -> None:
        self.portfolio = Portfolio(rng, strategy)
        self.usual_choices = 32
        self._rng = rng
        self._relentless = RelentlessShare(rng.spawn(1)[0])
        self._sharing = sharing
        self._queue: list[tuple[float, int, Exploration]] = []
        self._now = 0.0
        self._runs = 0
        self._last_waiting = 0.0
        self._recent: dict[bytes, Exploration] = {}
        self._tried: set[tuple[int, Rule]] = set()
        """The simple rules that have had their run, each with how many sites were hidden."""
        self._arms: Records = np.zeros(0, int)
        self._payer: View | Siblings | None = None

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
        if len(self._recent) < _REMEMBERED:
            self._recent[entry.data] = exploration
        return exploration

    def select(self) -> Exploration:
        """The input whose turn it is."""
        self._now, _, exploration = self._queue[0]
        self._recent.pop(exploration.entry.data, None)
        self._recent[exploration.entry.data] = exploration
        if len(self._recent) > _REMEMBERED:
            oldest = self._recent.pop(next(iter(self._recent)))
            oldest.views, oldest.siblings = None, Siblings()
        return exploration

    def siblings_of(self, entry: Entry) -> Siblings | None:
        """Where mutants of this entry go to get more schedules, if they can."""
        exploration = self._recent.get(entry.data)
        return exploration.siblings if exploration else None

    def needs_profile(self, exploration: Exploration) -> bool:
        """Whether its next run should be traced."""
        version, runs = exploration.profiled_at
        if exploration.views is None:
            return True
        changed = version != self._sharing.version or exploration.unseen_code
        return exploration.runs >= (runs + runs // 8 if changed else 4 * runs + 64)

    def set_profile(
        self, exploration: Exploration, steps: Records, result: Any, version: int
    ) -> None:
        """Makes the profile from a traced run that had the scheduling points of `version`."""
        exploration.views = exploration.views or Views(self._rng, self._sharing)
        profile = exploration.views.set_tally(tally_of(steps), int(result["choices"]))
        exploration.opening = Opening.of(result)
        exploration.profiled_at = version, exploration.runs
        exploration.unseen_code = False
        # The mean is geometric. A spinning run makes as many choices as its plan allows, and would
        # keep raising an arithmetic one.
        self.usual_choices = round(self.usual_choices**0.75 * profile.choices**0.25)
        self._set_agenda(exploration.views.whole)

    def turn(self, exploration: Exploration, limit: int, *, profiling: bool) -> Turn:
        """From 1 to `limit` runs. While there is news, batches are small, to build on it."""
        views, entry, opening = exploration.views, exploration.entry, exploration.opening
        payers: list[View | Siblings] = [*views.useful()] if views else []
        payers += [exploration.siblings] if views and exploration.siblings else []
        payers = payers[: 1 if profiling or exploration.runs < _PLAIN_RUNS else None]
        group = opening.group(exploration.runs)
        cost = opening.rest + opening.cost // group if opening.cost else max(entry.cost, 1)
        wanted = 4 + (exploration.runs // 2 + exploration.fruitless_cost // 2000) // (
            len(payers) or 1
        )
        # Once the campaign is under way, the runs of a batch should cost more than filling it.
        least = min(self._runs // 32, 4 * BATCH_OVERHEAD // cost)
        count = min(1 + _TURN_COST // cost, max(1 if profiling else wanted, least))
        count = min(limit, max(count, 0 if profiling else min(group, opening.paying_runs)))
        self._arms, self._payer = np.zeros(0, int), None
        if not (views and views.whole.profile):
            return Turn(self.portfolio.plain(count, self.usual_choices), [entry.data], View(0))
        payer = self._payer = min(payers, key=lambda each: each.spent / each.share)
        view = payer if isinstance(payer, View) else views.whole
        if views.renew(view) and view is views.bare:
            self._set_agenda(view)
        assert view.profile
        plans, self._arms = self.portfolio.plans(count, view.profile, view.kept)
        if count < 64 or view is not payer or view.agenda:
            # Shuffle, so that the strategies listed first are not always tried first.
            order = self._rng.permutation(count)
            plans, self._arms = plans[order], self._arms[order]
        self._relentless.mark(plans)
        if view is payer and view.agenda:
            turns = view.agenda_turns(count)
            rules = np.array(list(islice(view.agenda, int(turns.sum()))), RULE)
            plans[turns] = self.portfolio.ruled(rules, view.profile.choices)
            self._arms[turns] = _AGENDA
        group = opening.group(exploration.runs, of_sibling=view is not payer)
        inputs = payer.next(-(-count // group)) if isinstance(payer, Siblings) else [entry.data]
        return Turn(plans, inputs, view, group)

    def observe(self, exploration: Exploration, turn: Turn, results: Records) -> None:
        """Takes the results of the first runs of the latest turn."""
        made, view = len(results), turn.view
        found = ((results["news"] & _INTERESTING) != 0) & (results["outcome"] == Outcome.OK)
        arms = self._arms[:made]
        if len(arms):
            self.portfolio.reward(arms[arms != _AGENDA], found[arms != _AGENDA])
            self._relentless.charge(turn.plans, results["cost"])
        for _ in range(np.count_nonzero(arms == _AGENDA)):
            self._tried.add((len(view.hidden), view.agenda.popleft()))
            view.ruled += 1
        view.runs += made
        cost = int(results["cost"].sum())
        self._runs += made
        exploration.runs += made
        exploration.fruitless_cost += cost
        if found.any():
            exploration.fruitless_cost = 0
            exploration.unseen_code |= bool((results["news"] & News.EDGE).any())
            view.kept = np.concatenate([view.kept, turn.plans[:made][found]])[-_KEPT_PLANS:]
        if self._payer is not None:
            self._payer.spent += cost + BATCH_OVERHEAD
        self._charge(exploration, cost + BATCH_OVERHEAD)

    def _set_agenda(self, view: View) -> None:
        if self.portfolio.uses_rules and view.profile:
            rules = simple_rules(view.profile)
            untried = (rule for rule in rules if (len(view.hidden), rule) not in self._tried)
            view.agenda = deque(islice(untried, _LONGEST_AGENDA))

    def _charge(self, exploration: Exploration, cost: int) -> None:
        entry = exploration.entry
        weight = (4 if entry.favoured else 1) * (1 + min(entry.new_pairs, 4))
        wait = cost * (1 + exploration.fruitless_cost / _TURN_COST) / weight
        if self._queue[0][2] is exploration:
            heapq.heapreplace(self._queue, (self._now + wait, entry.index, exploration))
