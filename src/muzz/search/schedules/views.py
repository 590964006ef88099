"""Searches one input's schedules with only some of the plain accesses as scheduling points.

Each access that races becomes a point, and dilutes every later plan. A program's racy statistics
would thus bury a bug in its locking, or in one other variable. So some batches hide such accesses.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import PLAN
from muzz.schedule.plan import Plans
from muzz.search.schedules.rules import Rule
from muzz.search.schedules.sharing import Sharing
from muzz.search.schedules.trace_profile import Numbers, Tally, TraceProfile, profile_of

_WORTH_HIDING = 0.25
"""Racing accesses that make up less of a run's steps than this do little harm."""
_AGENDA_LEAD = 2
"""The agenda may be this many runs ahead of its third."""
_ROW_COST = 20_000
"""Ten times what a row of a tally adds to making a profile, so that making them takes a tenth."""


@dataclass(eq=False)
class View:
    """An input's runs as they look with some sites hidden."""

    share: float
    """Of the cost of the input's schedules."""
    profile: TraceProfile | None = None
    hidden: Numbers = field(default_factory=lambda: np.zeros(0, np.int64))
    kept: Plans = field(default_factory=lambda: np.zeros(0, PLAN))
    """The latest plans that showed something new."""
    spent: float = 0
    runs: int = 0
    agenda: deque[Rule] = field(default_factory=deque)
    """The simple rules that are still to be tried, each once."""
    ruled: int = 0
    """How many of the runs came from the agenda."""

    def agenda_turns(self, count: int) -> Records:
        """Which of the next `count` runs take a rule from the agenda.

        Most bugs show under the first few rules, but some under none of them, and those would have
        to wait for the agenda to end. So it gets every other run at first, and soon only a third.
        """
        ahead = np.arange(1, count + 1)
        runs = self.runs + ahead
        earned = np.minimum((runs + 1) // 2, _AGENDA_LEAD + runs // 3) - self.ruled
        taken = np.minimum(np.clip(earned, 0, len(self.agenda)), ahead)
        turns: Records = np.diff(taken, prepend=0) > 0
        return turns


class Views:
    """`whole` hides nothing, `bare` every racing access, and `narrow` all but a variable or two."""

    def __init__(self, rng: np.random.Generator, sharing: Sharing) -> None:
        self.whole, self.bare, self._narrow = View(2), View(1), View(1)
        self._rng, self._sharing = rng, sharing
        self._tally: Tally = []
        self._variables: list[list[int]] = []
        self._choices = 0
        self._narrow_until = 0.0

    def useful(self) -> list[View]:
        """The views that differ enough from each other."""
        return [self.whole, self.bare, self._narrow][: 1 + min(len(self._variables), 2)]

    def set_tally(self, tally: Tally, choices: int) -> TraceProfile:
        """Takes a traced run in which nothing was hidden, and returns its profile."""
        profile = self.whole.profile = profile_of(tally, choices, self._sharing)
        self.bare.profile = self._narrow.profile = None
        counts = dict(zip(profile.sites.tolist(), profile.counts.tolist(), strict=True))
        variables = self._sharing.racing_variables(counts)
        racing = sum(counts[site] for sites in variables for site in sites)
        hides = racing > _WORTH_HIDING * sum(counts.values())
        self._tally, self._variables = (tally, variables) if hides else ([], [])
        self._choices = choices
        return profile

    def renew(self, view: View) -> bool:
        """Gives a view a profile, if it needs one. The narrow one often gets other variables."""
        is_stale = view is self._narrow and view.spent >= self._narrow_until
        if view.profile and not is_stale:
            return False
        shown: list[int] = []
        if view is self._narrow:
            shown = self._rng.integers(len(self._variables), size=self._rng.integers(1, 3)).tolist()
            view.kept = view.kept[:0]
            self._narrow_until = view.spent + _ROW_COST * len(self._tally)
        others = (sites for index, sites in enumerate(self._variables) if index not in shown)
        hidden = {site for sites in others for site in sites}
        view.hidden = np.array(sorted(hidden), np.int64)
        rows = [row for row in self._tally if row.site not in hidden]
        left = sum(row.times for row in rows) / sum(row.times for row in self._tally)
        view.profile = profile_of(rows, round(self._choices * left), self._sharing)
        return True
