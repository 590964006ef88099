"""Other schedules for one input: those near a given one, and random ones."""

import dataclasses
import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from muzz.executor.observation import Observation, Records
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Setup, Trial
from muzz.findings.shrink.reductions import SWITCHES
from muzz.runtime.protocol import Op, Outcome, RunFlag, Strategy, Threading
from muzz.schedule.plan import random_plans
from muzz.schedule.record import Decision, Schedule

_BATCH = 512
_FAILURES_A_BATCH = 4
_MAX_BRANCHES = 300
_MAX_SCANNED_STEPS = 5000
_ALIKE_TARGETS = 2
# How far a deviation leads from the known schedule. The search takes the nearest first.
_FORCED, _KNOWN_PLACE, _NEW_PLACE = 2, 1, 5


@dataclass
class Explorer:
    """Makes runs until the lab's count of work reaches `end`."""

    pool: ExecutorPool
    setup: Setup
    data: bytes
    end: float
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    @property
    def has_time(self) -> bool:
        """Whether any of the budget is left."""
        return self.pool.work < self.end

    def widened(self, schedule: Schedule, functions: Iterable[str], like: Trial) -> Schedule:
        """The schedule with more scheduling points: all, or for runs `like` a costly one, some."""
        code = self.pool.code
        accesses = code.program.sites.of_kind("read", "write", "free")
        sites = accesses if like.is_cheap else code.sites_in(functions)
        if like.is_cheap and len(sites) > _MAX_BRANCHES:
            traced = dataclasses.replace(FIBERS, hasty=like.setup.hasty)
            traced = traced.adding(RunFlag.TRACE | RunFlag.ALL_POINTS)
            steps = self.pool.run(traced, self.data, schedule).seen.steps
            sites = [*np.unique(steps["site"]).tolist(), *code.sites_in(functions)]
        keys = map(code.site_key, set(sites).intersection(accesses))
        return replace(schedule, sites=tuple(sorted({*schedule.sites, *keys})))

    def anywhere(self, schedule: Schedule, functions: Sequence[str]) -> Iterator[Trial]:
        """The schedule itself, then those near it, then random ones."""
        first = self.pool.run(self.setup, self.data, schedule)
        yield first
        if not first.seen.result["threads"]:
            return
        wide = self.widened(schedule, functions, first)
        end = self.end
        self.end -= (end - self.pool.work) / 2
        yield from self.near(wide, schedule.preemptions + 1)
        self.end = end
        yield from self.at_random(wide, int(first.seen.result["choices"]), None)

    def near(self, known: Schedule, preemptions: int) -> Iterator[Trial]:
        """Every schedule with at most so many preemptions, those most like `known` first."""
        others = tuple(each for each in known.decisions if each.kind not in SWITCHES)
        places = {each.site for each in known.decisions if each.kind == "preempt"}
        cast = {
            name for d in known.decisions if d.kind != "forced" for name in (d.thread, d.target)
        }
        ties = itertools.count()
        roots = dict.fromkeys([others, ()])
        queue = [(0, next(ties), root, -1) for root in roots]
        tried = set()
        setup = self.setup.adding(RunFlag.TRACE)
        while queue and self.has_time:
            distance, _, script, after = heapq.heappop(queue)
            trial = self.pool.run(setup, self.data, replace(known, decisions=script))
            made = trial.seen.schedule
            signature = int(trial.seen.result["order"]), trial.seen.stall_ns
            if made is None or signature in tried or made.preemptions > preemptions:
                continue
            tried.add(signature)
            yield trial
            branches = itertools.chain(
                self._branches(trial.seen, after, made.preemptions < preemptions, cast),
                _timeouts(trial.seen, after) if any(d.kind == "timeout" for d in others) else (),
            )
            weighed = ((_distance(d, places, cast), step, d) for step, d in branches)
            for extra, step, decision in heapq.nsmallest(_MAX_BRANCHES, weighed, lambda b: b[0]):
                heapq.heappush(queue, (distance + extra, next(ties), (*script, decision), step))

    def at_random(self, points: Schedule, choices: int, depth: int | None) -> Iterator[Trial]:
        """Runs under random plans, or PCT's up to `depth`. On fibers, only some that fail."""
        points = replace(points, decisions=())
        batch = 4
        while self.has_time:
            plans = self._plans(batch, points, choices, depth)
            before = self.pool.work
            chosen: Iterable[Records] = plans
            if self.setup.threading == Threading.FIBERS:
                failing = self.pool.failing_plans(self.setup, self.data, points, plans)
                chosen = itertools.islice(failing, _FAILURES_A_BATCH)
            for plan in chosen:
                if not self.has_time:
                    return
                yield self.pool.run(self.setup, self.data, points, plan)
            if (self.pool.work - before) * 8 < self.end - self.pool.work:
                batch = min(batch * 4, _BATCH)

    def _plans(self, count: int, points: Schedule, choices: int, depth: int | None) -> Records:
        plans: Records = random_plans(self.rng, count)
        plans["entropy"] = points.entropy
        plans["steps"] = max(choices, 1)
        if depth is not None:
            plans["strategy"] = Strategy.PCT
            plans["depth"] = self.rng.integers(0, depth + 1, count)
        return plans

    def _branches(
        self, seen: Observation, after: int, may_preempt: bool, cast: set[str]
    ) -> Iterator[tuple[int, Decision]]:
        """The decisions that could be made differently after the step `after`."""
        if seen.schedule is None or seen.outcome == Outcome.TIMEOUT:
            return
        made = {
            step: decision
            for step, decision in zip(seen.decision_steps, seen.schedule.decisions, strict=True)
            if decision.kind in SWITCHES
        }
        births = seen.steps["object"][np.isin(seen.steps["op"], (Op.CREATE, Op.START))]
        born = int(births.min(initial=len(seen.threads)))
        live = list(range(born))
        targets = self._targets(seen, live, cast)
        steps = seen.steps[:_MAX_SCANNED_STEPS][["thread", "site", "occurrence", "op", "object"]]
        for index, (thread, site, occurrence, op, target) in enumerate(steps.tolist()):
            path = seen.threads[thread].path
            if op in (Op.CREATE, Op.START) and born <= target < len(seen.threads):
                live += range(born, target + 1)
                born, targets = target + 1, self._targets(seen, live, cast)
            here = made.get(index)
            if index > after and len(live) > 1:
                if here is None and may_preempt and op not in (Op.START, Op.END):
                    here = Decision(
                        path, self.pool.code.site_key(site), occurrence, path, "preempt"
                    )
                for other in targets if here else ():
                    if here and other not in (path, here.thread):
                        yield index, replace(here, target=other)
            if op == Op.END and thread in live:
                live.remove(thread)
                targets = self._targets(seen, live, cast)
        self.pool.work += len(steps) / 100

    def _targets(self, seen: Observation, live: list[int], cast: set[str]) -> list[str]:
        """Of a crowd of alike threads, a few stand for all."""
        counts: Counter[object] = Counter()
        targets = []
        for thread in (seen.threads[number] for number in live):
            likeness = thread.routine, thread.created_at
            counts[likeness] += 1
            if counts[likeness] <= _ALIKE_TARGETS or len(live) <= 8 or thread.path in cast:
                targets.append(thread.path)
        return targets


def _timeouts(seen: Observation, after: int) -> Iterator[tuple[int, Decision]]:
    """A wait that times out as soon as it has begun needs no preemption."""
    decisions = seen.schedule.decisions if seen.schedule else ()
    for step, decision in zip(seen.decision_steps, decisions, strict=False):
        if step > after and decision.kind == "forced" and decision.site:
            yield step, replace(decision, target=decision.thread, kind="timeout")


def _distance(decision: Decision, places: set[str], cast: set[str]) -> int:
    if decision.kind != "preempt":
        return _FORCED
    return (_KNOWN_PLACE if decision.site in places else _NEW_PLACE) + (decision.thread not in cast)
