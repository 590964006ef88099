"""Tries other schedules for one input: those near a given one, and random ones.

Shrinking uses this to find a schedule with fewer preemptions, and confirming and rechecking use it
to find a failure again when its stored schedule no longer shows it.
"""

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
from muzz.runtime.protocol import Op, Outcome, RunFlag, Strategy, Threading
from muzz.schedule.decisions import KINDS, SWITCHES
from muzz.schedule.machine import only_machine
from muzz.schedule.plan import carry_over, fail_at_random, random_plans
from muzz.schedule.record import Decision, Schedule

# Random plans run in batches that grow to this size, so that a small budget is not overshot.
_BATCH = 512
# Recording a run costs far more than making it, and one batch's failures are mostly alike.
_FAILURES_A_BATCH = 4
# These two bound the Python work spent on each run. A budget seldom pays for more runs anyway.
_MAX_BRANCHES = 300
_MAX_SCANNED_STEPS = 5000
# Two threads that run the same code are enough to race with each other.
_ALIKE_TARGETS = 2
# With no more threads than this, every one is tried as the target of a switch.
_FEW_THREADS = 8
# How far each sort of changed decision leads from the known schedule: another thread at a forced
# switch, a preemption where the schedule has one, and one elsewhere. The nearest are tried first.
_FORCED, _KNOWN_PLACE, _NEW_PLACE = 2, 1, 5


@dataclass
class Explorer:
    """Runs schedules for one input until the pool's count of work reaches `end`."""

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
        """The schedule with more plain accesses as scheduling points.

        If the run `like` is cheap, that is every access that it comes to. If it is costly, it is
        only those in `functions`, since each point makes it slower still.
        """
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
        involved = {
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
                self._branches(trial.seen, after, made.preemptions < preemptions, involved),
                _timeouts(trial.seen, after) if any(d.kind == "timeout" for d in others) else (),
            )
            weighed = ((_distance(d, places, involved), step, d) for step, d in branches)
            for extra, step, decision in heapq.nsmallest(_MAX_BRANCHES, weighed, lambda b: b[0]):
                heapq.heappush(queue, (distance + extra, next(ties), (*script, decision), step))

    def at_random(self, points: Schedule, choices: int, depth: int | None) -> Iterator[Trial]:
        """Runs under random plans, which are PCT's of at most `depth` if that is given.

        On fibers the plans run in fast batches, and only a few of those that fail are recorded.
        """
        faults = [each for each in points.decisions if KINDS[each.kind].injected]
        points = only_machine(points)
        batch = 4
        while self.has_time:
            plans = self._plans(batch, points, choices, depth)
            self._aim(plans, faults)
            before = self.pool.work
            chosen: Iterable[Records] = plans
            if self.setup.threading == Threading.FIBERS and not self.setup.flags & (
                RunFlag.CHECK | RunFlag.LOCK_ORDER
            ):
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
        carry_over(plans, points)
        plans["steps"] = max(choices, 1)
        if depth is not None:
            plans["strategy"] = Strategy.PCT
            plans["depth"] = self.rng.integers(0, depth + 1, count)
        return plans

    def _aim(self, plans: Records, faults: Sequence[Decision]) -> None:
        """Most plans fail the same calls. The rest fail any, since an edit may have moved those."""
        anywhere = len(plans) // 4
        fail_at_random(self.rng, plans[:anywhere], dict.fromkeys(each.kind for each in faults))
        for aims, fault in zip(plans["aims"][anywhere:].T, faults, strict=False):
            site = self.pool.program.sites.find(fault.site) or 0
            aims[:] = site, fault.occurrence, 0, KINDS[fault.kind].number, fault.value % 256, 1
            # A schedule counts the calls of one thread, and an aim those of all.
            aims["skip"][::2] = self.rng.integers(2 * fault.occurrence + 4, size=len(aims[::2]))

    def _branches(
        self, seen: Observation, after: int, may_preempt: bool, involved: set[str]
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
        targets = self._targets(seen, live, involved)
        steps = seen.steps[:_MAX_SCANNED_STEPS][["thread", "site", "occurrence", "op", "object"]]
        for index, (thread, site, occurrence, op, target) in enumerate(steps.tolist()):
            path = seen.threads[thread].path
            if op in (Op.CREATE, Op.START) and born <= target < len(seen.threads):
                live += range(born, target + 1)
                born, targets = target + 1, self._targets(seen, live, involved)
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
                targets = self._targets(seen, live, involved)
        self.pool.work += len(steps) / 100

    def _targets(self, seen: Observation, live: list[int], involved: set[str]) -> list[str]:
        """The threads worth switching to. Of many that run the same code, a few stand for all."""
        counts: Counter[object] = Counter()
        targets = []
        for thread in (seen.threads[number] for number in live):
            likeness = thread.routine, thread.created_at
            counts[likeness] += 1
            if (
                counts[likeness] <= _ALIKE_TARGETS
                or len(live) <= _FEW_THREADS
                or thread.path in involved
            ):
                targets.append(thread.path)
        return targets


def _timeouts(seen: Observation, after: int) -> Iterator[tuple[int, Decision]]:
    """Decisions that end a wait by timeout as soon as it has begun, which costs no preemption."""
    decisions = seen.schedule.decisions if seen.schedule else ()
    for step, decision in zip(seen.decision_steps, decisions, strict=False):
        if step > after and decision.kind == "forced" and decision.site:
            yield step, replace(decision, target=decision.thread, kind="timeout")


def _distance(decision: Decision, places: set[str], involved: set[str]) -> int:
    if decision.kind != "preempt":
        return _FORCED
    return (_KNOWN_PLACE if decision.site in places else _NEW_PLACE) + (
        decision.thread not in involved
    )
