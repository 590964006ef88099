"""Looks for runs that prove suspect pairs of accesses to be races.

The clocks cannot see the atomics inside a prebuilt library, so they suspect pairs that never race.
`runtime/detect/races/witness.c` says what counts as proof.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from muzz.executor.observation import Observation, Suspect
from muzz.findings.detect.races import caller_mark, sites_with_callers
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

# Runs that witness nothing may always take this much work, which is about half a second's.
_FREE_WORK = 2000

_CHECKED = FIBERS.adding(RunFlag.CHECK)
_PROVING = _CHECKED.adding(RunFlag.PROVE)


class Suspects:
    """The pairs of sites that the clocks have suspected, and what has come of each.

    `is_known` says whether a race between two sites would add nothing to the findings, and `marks`
    are those of the findings. `is_failing` says whether the verdict is settled already.
    """

    def __init__(
        self,
        pool: ExecutorPool,
        is_known: Callable[[Pair], bool],
        marks: Container[str] = (),
        is_failing: Callable[[], bool] = lambda: False,
    ) -> None:
        self._pool, self._is_known, self._marks = pool, is_known, marks
        self._is_failing = is_failing
        self.allowance = math.inf
        """The work that runs may take in vain, before suspects that were tried have to wait."""
        self.in_primitives: set[int] = set()
        """The sites that have raced in a primitive, where each caller can have a race."""
        self._work_in_vain = 0.0
        self._sightings: Counter[Pair | str] = Counter()
        self._tried_at: Counter[Pair | str] = Counter()
        self._rng = np.random.default_rng(0)
        self._due: set[Pair] = set()
        self._witnessed: set[Pair] = set()
        self._unwitnessed: set[Pair] = set()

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
        self._due = set(filter(self._is_due, {frozenset(each.sites) for each in seen.suspects}))
        self._note_witnessed(seen)
        if seen.schedule is None:
            return
        suspects = seen.suspects
        if self._open(suspects):
            for trial in self._noted(self._trials(seen, seen.schedule)):
                suspects = max(suspects, trial.seen.suspects, key=len)
                yield trial
                if self._must_wait():
                    return
            self._unwitnessed |= self._due
        yield from self._noted(self._for_other_callers(seen, seen.schedule, suspects))

    def _must_wait(self) -> bool:
        """One bug can leave hundreds of pairs unordered. They must not hold up the search."""
        return not self._is_affordable() and self._is_failing()

    def _is_affordable(self) -> bool:
        return self._work_in_vain <= self.allowance + _FREE_WORK

    def _is_due(self, suspect: Pair | str) -> bool:
        """Counts a sighting. What has no witness is tried again when its sightings have doubled.

        Meanwhile its sites are scheduling points, so the search itself may bring the two together.
        """
        self._sightings[suspect] += 1
        tried_at = self._tried_at[suspect]
        is_due = self._is_affordable() and self._sightings[suspect] >= 2 * tried_at
        if not is_due and (tried_at or self._is_failing()):
            return False
        self._tried_at[suspect] = self._sightings[suspect]
        return True

    def _noted(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        work = self._pool.work
        for trial in trials:
            self._work_in_vain += 0 if trial.seen.races else self._pool.work - work
            self._note_witnessed(trial.seen)
            yield trial
            work = self._pool.work
        self._work_in_vain += self._pool.work - work

    def _note_witnessed(self, seen: Observation) -> None:
        pairs = {frozenset((race.first.site, race.second.site)) for race in seen.races}
        self._witnessed |= pairs
        self._due -= pairs
        self.in_primitives.update(*(sites_with_callers(r, self._pool.code) for r in seen.races))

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
            self._due &= pairs
            self._due.update(filter(self._is_due, pairs - self._sightings.keys()))
            yield trial

        if seen.result["flags"] & ResultFlag.TIMED:
            # A hold lifts the limit on stalls. That can end earlier sleeps sooner, and so move the
            # step at which a thread has to be held.
            unlimited = replace(schedule, stall_limit_ns=_LONGEST_STALL_NS)
            moved = pool.run(_CHECKED, seen.input, unlimited).seen.suspects
            suspects = tuple({each.sites: each for each in (*suspects, *moved)}.values())

        tried, latest = set(), schedule
        for suspect in suspects:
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
        """Holds a thread for each new caller of a primitive that has raced."""
        pool = self._pool
        sites = {s for each in suspects if each.sites[1] in self.in_primitives for s in each.sites}
        if not sites:
            return
        keys = map(pool.code.site_key, sites - {0})
        schedule = replace(schedule, sites=tuple(sorted({*keys, *schedule.sites})))
        unlimited = replace(schedule, stall_limit_ns=_LONGEST_STALL_NS)
        pool.executor(_CHECKED).seen["in_primitive"][list(self.in_primitives)] = True
        holds: dict[str, Hold] = {}
        for each in pool.run(_CHECKED.adding(RunFlag.CALLERS), seen.input, unlimited).seen.suspects:
            if each.step is not None and (mark := caller_mark(each, pool.code)):
                holds.setdefault(mark, Hold(each.step, _last_step(seen), each.rival))
        for mark, hold in holds.items():
            is_wanted = mark not in self._marks and self._is_due(mark)
            if is_wanted and (held := self._hold(seen.input, schedule, hold)):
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
