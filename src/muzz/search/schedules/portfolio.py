"""Several ways to make a plan, with effort moving to those that find new interleavings."""

import enum

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import PLAN, Limit, Strategy
from muzz.schedule.plan import Plans, random_plans
from muzz.search.schedules.rules import random_rules
from muzz.search.schedules.trace_profile import VARIABLE_WORDS, TraceProfile


class Arm(enum.IntEnum):
    """A way to make a plan, as an arm of a bandit. The first five are plain strategies."""

    POS = 0
    PCT = 1
    SITES = 2
    WALK = 3
    SURW = 4
    RULE = 5
    RULES = 6
    MUTANT = 7
    """A plan that showed a new interleaving, with another ending or another rule."""


NAMES = {
    **{arm.name.lower(): [arm] for arm in Arm if arm <= Arm.SURW},
    "rff": [Arm.RULE, Arm.RULES, Arm.MUTANT],
}
"""What `--strategy` takes."""

_PRIOR = np.array([1.0, 0.8, 0.5, 0.2, 4.0, 2.0, 1.5, 2.0])
"""Each arm's usual share, in the order of `Arm`, as tuned on the bug suite."""
_OPENING = np.array([3.5, 3.0, 0.3, 0.1, 4.5, 1.0, 1.2, 0.5])
"""The shares with which a campaign begins. A shallow bug often suits only POS or only PCT, and
there are no plans yet that are worth mutating."""
_OPENING_HALF_LIFE_RUNS = 128
_STRATEGY = np.array([Strategy[arm.name] for arm in Arm if arm <= Arm.SURW] + [0] * 3, np.uint8)
# A plan with rules still needs a strategy for the other steps. PCT with no priority changes
# preempts least, which leaves the rule as the only disturbance.
_UNDER_RULES = np.array([*[Strategy.PCT] * 3, *[Strategy.POS] * 4, Strategy.SITES], np.uint8)
_HALF_LIFE_RUNS = 20_000
"""An arm's yield fades, since what finds interleavings early is seldom what finds the last ones."""


class Portfolio:
    """After the opening, an arm's share is its prior, scaled by up to three by its recent yield."""

    def __init__(self, rng: np.random.Generator, name: str | None) -> None:
        self._rng = rng
        self._prior = _PRIOR * np.isin(list(Arm), NAMES[name] if name else list(Arm))
        self._runs = np.zeros(len(Arm))
        self._finds = np.zeros(len(Arm))
        self.uses_rules = bool(self._prior[Arm.RULE])

    def plain(self, count: int, steps: int) -> Plans:
        """Plans for inputs of which nothing is known yet."""
        weights = self._prior * (np.arange(len(Arm)) < Arm.SURW)
        return self._basic(
            self._draw(weights if weights.any() else np.eye(len(Arm))[0], count), steps
        )

    def ruled(self, rules: Records, steps: int) -> Plans:
        """A plan for each rule."""
        plans = self._basic(np.full(len(rules), Arm.RULE), steps)
        plans["rules"][:, 0] = rules
        # Each rule gets one try. An order of sites moves all alike threads together, so a bad draw
        # would waste that try for every one of them.
        plans["strategy"][plans["strategy"] == Strategy.SITES] = Strategy.PCT
        return plans

    def plans(self, count: int, profile: TraceProfile, kept: Plans) -> tuple[Plans, Records]:
        """Plans for a known input, and the arm behind each."""
        arms = self._draw(self._shares(), count)
        plans = self._basic(arms, profile.choices)
        plans["focus"] = plans["seed"] % max(len(profile.variables), 1) * VARIABLE_WORDS
        if not len(profile.sites):
            return plans, arms
        # Arms come in order, so each is a slice.
        one, several, mutants = np.searchsorted(arms, [Arm.RULE, Arm.RULES, Arm.MUTANT]).tolist()
        rules = random_rules(self._rng, profile, (count - one) * Limit.RULES)
        rules = rules.reshape(-1, Limit.RULES)
        rules["held"][: several - one, 1] = 0
        rules["held"][: several - one, 2:] = 0
        rules["held"][::2, 2:] = 0
        plans["rules"][one:] = rules
        if len(kept) and mutants < count:
            plans[mutants:] = self._mutants(kept, plans[mutants:], profile.choices)
        return plans, arms

    def reward(self, arms: Records, found: Records) -> None:
        """Takes note of which runs showed something new."""
        fading = 0.5 ** (len(arms) / _HALF_LIFE_RUNS)
        self._runs = self._runs * fading + np.bincount(arms, minlength=len(Arm))
        self._finds = self._finds * fading + np.bincount(arms[found], minlength=len(Arm))

    def _shares(self) -> Records:
        rates = (self._finds + 1) / (self._runs + 20)
        usual = self._prior * np.clip(rates / np.average(rates, weights=self._prior), 1 / 3, 3)
        opening = _OPENING * (self._prior > 0)
        early = 0.5 ** (self._runs.sum() / _OPENING_HALF_LIFE_RUNS)
        shares: Records = early * opening / opening.sum() + (1 - early) * usual / usual.sum()
        return shares

    def _draw(self, weights: Records, count: int) -> Records:
        return np.repeat(np.arange(len(Arm)), self._rng.multinomial(count, weights / weights.sum()))

    def _basic(self, arms: Records, steps: int) -> Plans:
        plans = random_plans(self._rng, len(arms), steps=steps)
        ruled = arms >= Arm.RULE
        plans["strategy"] = np.where(ruled, _UNDER_RULES[plans["seed"] & 7], _STRATEGY[arms])
        plans["depth"] *= ~ruled
        return plans

    def _mutants(self, kept: Plans, fresh: Plans, choices: int) -> Plans:
        """Each goes on differently from some step, or gains one of the rules of `fresh`."""
        count, rows = len(fresh), np.arange(len(fresh))
        parent, step, slot, way = self._rng.integers(
            0, [[len(kept)], [choices + 1], [Limit.RULES], [2]], (4, count)
        )
        plans: Plans = kept.view(f"V{PLAN.itemsize}")[parent].view(PLAN)
        forks, rules = plans["forks"], plans["rules"]
        # PCT draws all its random numbers at the start, so only a rule can change one of its plans.
        forking = (way == 0) & (plans["strategy"] != Strategy.PCT)
        earlier = (forks["seed"] != 0) & (forks["step"] < step[:, None])
        place = np.minimum(earlier.sum(1), Limit.FORKS - 1)
        forks["seed"][forking[:, None] & ~earlier] = 0
        forks["seed"][rows[forking], place[forking]] = fresh["seed"][forking]
        forks["step"][rows[forking], place[forking]] = step[forking]
        slot = np.minimum(np.maximum(slot, way), (rules["held"] != 0).sum(1))
        rules[rows[~forking], slot[~forking]] = fresh["rules"][~forking, 0]
        return plans
