"""Looks for runs that prove suspect pairs of accesses to be races.

The clocks cannot see the atomics inside a prebuilt library, so they suspect pairs that never race.
`runtime/detect/races/witness.c` says what counts as proof.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from muzz.executor.observation import Observation, Suspect
from muzz.findings.detect.races import may_have_other_callers
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Hold, Trial
from muzz.runtime.protocol import Outcome, ResultFlag, RunFlag
from muzz.schedule.plan import random_plans
from muzz.schedule.record import Schedule

Pair = frozenset[int]

# A thread is held for as long as the others sleep: up to a year of the run's virtual time.
_LONGEST_STALL_NS = 365 * 24 * 3600 * 10**9
# The others may only be spinning while they wait for it. So it is let go once the run has taken
# twice its usual steps and this many more, which lets even a short run poll for a good while.
_EXTRA_STEPS = 2000

# Too weak an atomic is proved only by a run in which no library's code could have ordered the two
# accesses. If the run at hand is not one, so many random ones are tried.
_PROVING_PLANS = 8

_CHECKED = FIBERS.adding(RunFlag.CHECK)
_PROVING = _CHECKED.adding(RunFlag.PROVE)


class Suspects:
    """The pairs of sites that the clocks have suspected, and what has come of each.

    `is_known` says whether a race between two sites would add nothing to the findings.
    """

    def __init__(self, pool: ExecutorPool, is_known: Callable[[Pair], bool]) -> None:
        self._pool, self._is_known = pool, is_known
        self._sightings: Counter[Pair] = Counter()
        self._rng = np.random.default_rng(0)
        self._due: set[Pair] = set()
        self._witnessed: set[Pair] = set()
        self._unwitnessed: set[Pair] = set()
        self._shared: dict[Pair, int] = {}
        """The races in primitives, and how many runs have suspected each at several addresses."""

    @property
    def unwitnessed(self) -> int:
        """How many pairs of source lines were suspected, and never shown to race."""
        code = self._pool.code
        pairs = filter(self.matters, self._unwitnessed - self._witnessed)
        return len({frozenset(code.sources.anchor(code.site(s)) for s in pair) for pair in pairs})

    @cached_property
    def _has_atomics(self) -> bool:
        return bool(self._pool.program.sites.of_kind("atomic"))

    def matters(self, pair: Pair) -> bool:
        """Whether a race between two sites could be a new finding."""
        sites = self._pool.program.sites
        return not any(sites.context(site).may_race for site in pair) and not self._is_known(pair)

    def seek_witnesses(self, seen: Observation) -> Iterator[Trial]:
        """Runs that may witness the suspects of `seen`. Each must be examined before the next."""
        self._due.clear()
        self._note(seen)
        if seen.schedule is None:
            return
        suspects = seen.suspects
        if self._open(suspects):
            for trial in self._trials(seen, seen.schedule):
                self._note_witnessed(trial.seen)
                suspects = max(suspects, trial.seen.suspects, key=len)
                yield trial
            self._unwitnessed |= self._due
        yield from self._for_other_callers(seen, seen.schedule, suspects)

    def _note(self, seen: Observation) -> None:
        """A pair with no witness so far is tried again on its 2nd, 4th, 8th... sighting.

        Meanwhile its sites are scheduling points, so the search itself may bring the two together.
        """
        pairs = {frozenset(each.sites) for each in seen.suspects} - self._due
        self._sightings.update(pairs)
        self._due |= {pair for pair in pairs if self._sightings[pair].bit_count() == 1}
        self._note_witnessed(seen)

    def _note_witnessed(self, seen: Observation) -> None:
        pairs = {frozenset((race.first.site, race.second.site)) for race in seen.races}
        self._witnessed |= pairs
        self._due -= pairs
        for race in seen.races:
            pair = frozenset((race.first.site, race.second.site))
            if pair not in self._shared and may_have_other_callers(race, self._pool.code):
                self._shared[pair] = 0

    def _open(self, suspects: Iterable[Suspect]) -> list[Suspect]:
        pairs = ((each, frozenset(each.sites)) for each in suspects)
        return [each for each, pair in pairs if pair in self._due and self.matters(pair)]

    def _trials(self, seen: Observation, schedule: Schedule) -> Iterator[Trial]:
        pool, suspects = self._pool, seen.suspects
        # Only an access that is a scheduling point can be held, and has its exact site recorded.
        # So making points of the suspects can bring further ones to light.
        while keys := self._lacking(schedule, suspects):
            schedule = replace(schedule, sites=tuple(sorted({*schedule.sites, *keys})))
            trial = pool.run(_CHECKED, seen.input, schedule)
            suspects = (*trial.seen.suspects, *_vanished(suspects, trial.seen.suspects))
            pairs = {frozenset(each.sites) for each in suspects}
            self._due = {pair for pair in pairs if pair in self._due or pair not in self._sightings}
            self._sightings.update(pairs - self._sightings.keys())
            yield trial

        if seen.result["flags"] & ResultFlag.TIMED:
            # A hold lifts the limit on stalls. That can end earlier sleeps sooner, and so move the
            # step at which a thread has to be held.
            unlimited = replace(schedule, stall_limit_ns=_LONGEST_STALL_NS)
            moved = pool.run(_CHECKED, seen.input, unlimited).seen.suspects
            suspects = tuple(
                {
                    each.sites: each for each in (*_first_of_each(suspects), *_first_of_each(moved))
                }.values()
            )

        tried, latest = set(), schedule
        for suspect in _first_of_each(suspects):
            if suspect.step is None or not self._open([suspect]):
                continue
            hold = Hold(suspect.step, _last_step(seen), suspect.rival)
            if hold not in tried and (held := self._hold(seen.input, schedule, hold)):
                latest = held.seen.schedule or latest
                yield held
            tried.add(hold)

        # This comes last, so that a pair which can be brought together is not blamed on some atomic
        # that happens to lie between them. After a hold, the second thread has had a head start.
        for chance in dict.fromkeys([schedule, latest]):
            if self._open(suspects):
                yield pool.run(_PROVING, seen.input, chance)
        choices = int(seen.result["choices"])
        for plan in random_plans(self._rng, _PROVING_PLANS * self._has_atomics, steps=choices):
            if self._open(suspects):
                yield pool.run(_PROVING, seen.input, schedule, plan)

    def _for_other_callers(
        self, seen: Observation, schedule: Schedule, suspects: Iterable[Suspect]
    ) -> Iterator[Trial]:
        """Holds a thread at each address at which a primitive that has raced is suspect.

        That is done in the 1st, 2nd, 4th... run in which there are several.
        """
        pool, due = self._pool, set()
        for sites, count in Counter(each.sites for each in suspects).items():
            if count > 1 and frozenset(sites) in self._shared:
                due.add(frozenset(sites))
        self._shared |= {pair: self._shared[pair] + 1 for pair in due}
        due = {pair for pair in due if self._shared[pair].bit_count() == 1}
        if not due:
            return
        keys = {pool.code.site_key(site) for pair in due for site in pair if site}
        schedule = replace(schedule, sites=tuple(sorted(keys.union(schedule.sites))))
        unlimited = replace(schedule, stall_limit_ns=_LONGEST_STALL_NS)
        for hold in dict.fromkeys(
            Hold(each.step, _last_step(seen), each.rival)
            for each in pool.run(_CHECKED, seen.input, unlimited).seen.suspects
            if each.step is not None and frozenset(each.sites) in due
        ):
            if held := self._hold(seen.input, schedule, hold):
                self._note_witnessed(held.seen)
                yield held

    def _lacking(self, schedule: Schedule, suspects: Iterable[Suspect]) -> set[str]:
        sites = {site for each in self._open(suspects) for site in each.sites if site}
        return set(map(self._pool.code.site_key, sites)).difference(schedule.sites)

    def _hold(self, data: bytes, schedule: Schedule, hold: Hold) -> Trial | None:
        setup = dataclasses.replace(_CHECKED.adding(RunFlag.HOLD), hold=hold)
        trial = self._pool.run(setup, data, replace(schedule, stall_limit_ns=_LONGEST_STALL_NS))
        seen = trial.seen
        if seen.schedule is None or (seen.outcome == Outcome.TIMEOUT and not seen.races):
            return None
        # From now on the schedule may stall threads only for as long as this hold needed.
        made = replace(seen.schedule, stall_limit_ns=max(schedule.stall_limit_ns, seen.stall_ns))
        return dataclasses.replace(trial, seen=dataclasses.replace(seen, schedule=made))


def _last_step(seen: Observation) -> int:
    return 2 * int(seen.result["steps"]) + _EXTRA_STEPS


def _first_of_each(suspects: Iterable[Suspect]) -> Iterable[Suspect]:
    """A run records a pair of sites at several addresses, of which one is enough as a rule."""
    first: dict[tuple[int, int], Suspect] = {}
    for each in suspects:
        first.setdefault(each.sites, each)
    return first.values()


def _vanished(before: Iterable[Suspect], after: Sequence[Suspect]) -> Iterator[Suspect]:
    """The suspects that a run with more points has lost. Their steps are not those of that run.

    One whose first site was only approximate is not lost if its second access is still suspect.
    """
    pairs = {frozenset(each.sites) for each in after}
    sites = {site for each in after for site in each.sites}
    for each in before:
        is_refined = each.step is None and each.sites[1] in sites
        if frozenset(each.sites) not in pairs and not is_refined:
            yield each._replace(step=None)
