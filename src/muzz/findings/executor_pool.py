"""Runs for confirming, shrinking and explaining, which are kept apart from the search's own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from muzz.build.program import Program
from muzz.build.variants import VARIANTS
from muzz.executor.executor import PATIENCE, Executor
from muzz.executor.helgrind import HelgrindExecutor
from muzz.executor.observation import Observation, Records, was_cut_short
from muzz.executor.products import ProductExecutor, Products
from muzz.executor.target import HANG_SECONDS, MEGABYTE_COST, Target
from muzz.findings.detect.diagnosis import diagnose
from muzz.findings.detect.differences import compared_symptoms
from muzz.findings.detect.symptom import Symptom
from muzz.findings.kinds import KINDS, Kind
from muzz.findings.model import Identity
from muzz.findings.symbols.code import Code
from muzz.runtime.protocol import Level, Op, Outcome, ResultFlag, RunFlag, Threading
from muzz.schedule.record import MEMORY_MODELS, Schedule

CHEAP_COST = 2_000_000
"""Up to this `cost`, a run can afford a scheduling point at every access."""

# A budget's unit is a recorded run of a small program on fibers, which takes about this long.
UNIT_NS = 250_000
_UNITS_A_DECISION = 0.02
_UNITS_A_THREAD = 0.05
_UNITS_A_FAILURE = 0.2
_BATCH_SLOWNESS = 3
_STEP_NS = {Threading.FIBERS: 10, Threading.REAL: 2000}
# At that rate, real threads take a second for this many steps.
_MOST_REAL_STEPS = 10**9 // _STEP_NS[Threading.REAL]
_LITTLE_PATIENCE = 16
_AWAITING_WAKEUP = (Op.WAIT, Op.FUTEX_WAIT)
_FLAGS_FOR = {"race": RunFlag.CHECK | RunFlag.PROVE, "lock-order": RunFlag.LOCK_ORDER}


class Hold(NamedTuple):
    """A `muzz_hold`."""

    step: int
    last_step: int
    rival: int


@dataclass(frozen=True, slots=True)
class Setup:
    """How a run is made."""

    variant: str
    threading: int = Threading.REAL
    flags: int = 0
    timeout_ms: int | None = None
    hasty: bool = False
    """Give up early on threads that only poll, though they might get somewhere in the end."""
    compare: Kind | None = None
    """Set the run beside others of its input, and look for this kind of finding."""
    hold: Hold | None = None
    """Keep a thread from making a suspect access for as long as the others can go on."""
    stack_steps: tuple[int, ...] = ()
    """The steps, in order, whose stacks a traced run is to keep."""
    stronger: tuple[tuple[int, int], ...] = ()
    """Sites of atomic operations, each with `AtomicFlag`s to add to its own."""

    def adding(self, flags: int) -> "Setup":
        """The same with more `RunFlag`s."""
        return replace(self, flags=self.flags | flags)


def setup_for(variant: str, kind: Kind, steps: int) -> Setup:
    """How to show a bug of this kind: on real threads, unless its run has too many `steps`."""
    flags = _FLAGS_FOR.get(kind, 0)
    return Setup(
        variant,
        Threading.FIBERS if variant == "fast" and steps > _MOST_REAL_STEPS else Threading.REAL,
        flags=flags,
        compare=kind if KINDS[kind].compared else None,
    )


FIBERS = Setup("fast", Threading.FIBERS)


@dataclass(frozen=True)
class Trial:
    """A recorded run, and what is wrong with it."""

    setup: Setup
    seen: Observation
    code: Code
    work: float = 0
    """What it added to `ExecutorPool.work`."""
    seconds: float = 0
    """How long it took by the clock, if that was long enough to notice."""
    compared: tuple[Symptom, ...] = ()
    """What `Setup.compare` has shown."""

    @cached_property
    def symptoms(self) -> list[Symptom]:
        """The one that ended the run, if any, comes first."""
        return [*diagnose(self.seen, self.code), *self.compared]

    def showing(self, bug: Identity, kind: str | None = None) -> Symptom | None:
        """The symptom of `bug`, of this kind if one is given."""
        return next((s for s in self.symptoms if s.shows(bug) and kind in (None, s.kind)), None)

    def repeating(self, symptom: Symptom, kind: str | None = None) -> Symptom | None:
        """As `showing`. Of a bug's several symptoms, it takes the one that is most like this."""
        shown = (s for s in self.symptoms if s.shows(symptom.identity) and kind in (None, s.kind))
        return min(
            shown,
            key=lambda s: (set(s.places) != set(symptom.places), s.identity != symptom.identity),
            default=None,
        )

    @property
    def gave_up(self) -> bool:
        """Whether the run was ended while threads were still polling."""
        return bool(self.seen.result["flags"] & ResultFlag.POLLING)

    @property
    def is_cheap(self) -> bool:
        """Whether the run could afford a scheduling point at every access."""
        return self.seen.outcome != Outcome.TIMEOUT and int(self.seen.result["cost"]) <= CHEAP_COST


class ExecutorPool:
    """One program's executors, each started on first use, and a count of the work they did."""

    def __init__(self, program: Program, target: Target) -> None:
        self.program = program
        self.target = target
        self.code = Code(program)
        self.runs = 0
        self.work = 0.0
        """In runs of a small program. It is counted and never timed, so that campaigns repeat."""
        self.longest_seconds = 0.0
        """How long the slowest run took, of those that ended by themselves."""
        self._executors: dict[tuple[str, int | None, bool], Executor] = {}
        self._products: ProductExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def executor(self, setup: Setup) -> Executor:
        """The executor for a setup."""
        key = setup.variant, setup.threading, False
        if key not in self._executors:
            executor = (
                HelgrindExecutor(self.program, self.target)
                if setup.variant == "helgrind"
                else Executor(self.program, setup.variant, self.target, setup.threading)
            )
            self._executors[key] = executor
        return self._executors[key]

    def search_executor(self, variant: str, threading: int | None = None) -> Executor:
        """The search's own, whose batches and coverage the pool's other runs must not disturb."""
        key = variant, threading, True
        if key not in self._executors:
            self._executors[key] = Executor(self.program, variant, self.target, threading)
        return self._executors[key]

    def take_up(self, target: Target) -> None:
        """Turns to another test of the program, and keeps the processes that can run it."""
        self.target, self.runs, self.work, self.longest_seconds = target, 0, 0.0, 0.0
        for key, executor in list(self._executors.items()):
            if not executor.take_up(target):
                self._executors.pop(key).close()
        if self._products and not self._products.take_up(target):
            self._close_products()

    def run(
        self, setup: Setup, data: bytes, schedule: Schedule | None = None, plan: Any = None
    ) -> Trial:
        """One run. With a plan too, `schedule` gives only the scheduling points."""
        seen = self._tuned(setup).observe(
            data,
            schedule,
            plan=plan,
            flags=setup.flags | RunFlag.QUIET,
            follow_steps=0 if plan is not None and schedule else None,
            timeout_ms=setup.timeout_ms or self.target.timeout_ms,
        )
        fixed, slowness = 1.0, 1
        if setup.threading != Threading.FIBERS:
            kind = VARIANTS[setup.variant]
            fixed, slowness = kind.start_cost / UNIT_NS, kind.slowdown
        self.runs += 1
        before = self.work
        self.work += fixed * (1 + max(len(seen.threads) - 8, 0) * _UNITS_A_THREAD)
        self.work += self._nanoseconds(setup, seen.result, slowness) / UNIT_NS
        if seen.outcome != Outcome.TIMEOUT:
            self.work += len(seen.decision_steps) * _UNITS_A_DECISION
        seconds = self.executor(setup).longest_seconds
        self.longest_seconds = max(self.longest_seconds, seconds)
        return self.completed(Trial(setup, seen, self.code, self.work - before, seconds))

    def completed(self, trial: Trial) -> Trial:
        """A run that has been made, with what only further runs can tell of it."""
        before, seen, kind = self.work, trial.seen, trial.setup.compare
        if (waiter := self._lost_waiter(trial)) is not None:
            seen = replace(seen, lost_waiter=waiter)
        symptoms = tuple(compared_symptoms(self, seen, kind)) if kind else ()
        return replace(trial, seen=seen, compared=symptoms, work=trial.work + self.work - before)

    def products(self, data: bytes, schedule: Schedule) -> Products:
        """One run on fibers, with its standard output and the files that it leaves."""
        self._products = self._products or ProductExecutor(self.program, self.target)
        self._products.target = self.target  # Slow runs may have raised the time limit.
        products = self._products.products(data, schedule)
        self.runs += 1
        self.work += 1 + self._nanoseconds(FIBERS, products.seen.result, 1) / UNIT_NS
        return products

    def can_exit_with_zero(self, data: bytes, points: Schedule, plans: Records) -> bool:
        """Whether a run under any of these plans does."""
        batches = self._batches(FIBERS, data, points, plans)
        return any(((r["outcome"] == Outcome.OK) & (r["code"] == 0)).any() for _, r in batches)

    def run_for(self, bug: Identity, setup: Setup, data: bytes, schedule: Schedule) -> Trial:
        """A run that is made to show `bug`, and need not go on for long once it has."""
        hasty = self.run(replace(setup, hasty=True), data, schedule)
        if hasty.showing(bug) or not was_cut_short(hasty.seen.result):
            return hasty
        if hasty.gave_up:
            return self.run_to_end(setup, data, schedule)
        return self._run_patiently(setup, data, schedule)

    def run_to_end(self, setup: Setup, data: bytes, schedule: Schedule) -> Trial:
        """One run, which is made again with all the time that it needs if it was cut short."""
        trial = self.run(setup, data, schedule)
        if was_cut_short(trial.seen.result):
            return self._run_patiently(setup, data, schedule)
        return trial

    def patient(self, setup: Setup) -> Setup:
        """The same setup for a run that only a proof, or `HANG_SECONDS`, may cut short."""
        timeout_ms = max(HANG_SECONDS * 1000, self.target.timeout_ms)
        return replace(setup.adding(RunFlag.PATIENT), timeout_ms=timeout_ms, hasty=False)

    def failing_plans(
        self, setup: Setup, data: bytes, points: Schedule, plans: Records
    ) -> Iterator[Any]:
        """Those plans under which the run fails on fibers. Unrecorded runs are far faster."""
        if setup.compare == "nondeterminism":
            yield from plans  # Only a recorded run can tell.
            return
        for made, results in self._batches(setup, data, points, plans):
            wrong = results["flags"] & ResultFlag.FAILED_TEST != 0
            wrong |= (results["code"] != 0) & (setup.compare == "failure")
            failed = np.flatnonzero((results["outcome"] > Outcome.REJECTED) | wrong)
            self.work += len(failed) * _UNITS_A_FAILURE
            # One of each sort comes first, so that a common failure does not hide a rare one.
            firsts = failed[np.sort(np.unique(results["signature"][failed], return_index=True)[1])]
            yield from made[np.concatenate([firsts, np.setdiff1d(failed, firsts)])]

    def _batches(
        self, setup: Setup, data: bytes, points: Schedule, plans: Records
    ) -> Iterator[tuple[Records, Records]]:
        """Runs the plans without recording. Yields those of each batch, and their results."""
        executor = self._tuned(setup)
        sites = [site for key in points.sites if (site := self.program.sites.find(key))]
        while len(plans):
            executor.set_levels(np.array(sites, np.uint32), Level.POINT)
            executor.inputs[: len(data)] = np.frombuffer(data, np.uint8)
            runs = executor.runs[: len(plans)]
            runs[:] = np.zeros((), runs.dtype)
            runs["input_size"] = len(data)
            runs["flags"] = RunFlag.QUIET | points.run_flags
            runs["plan"] = plans
            executor.control["memory_model"] = MEMORY_MODELS.index(points.memory_model)
            results = executor.results[: executor.run_batch(len(plans))].copy()
            executor.set_levels(np.array(sites, np.uint32), Level.OFF)
            self.runs += len(results)
            timed_out = results["outcome"] == Outcome.TIMEOUT
            self.work += int(results["cost"][~timed_out].sum()) * _BATCH_SLOWNESS / UNIT_NS
            self.work += 1
            self.work += int(timed_out.sum()) * self.target.timeout_ms * 1e6 / UNIT_NS
            yield plans[: len(results)], results
            plans = plans[max(len(results), 1) :]

    def close(self) -> None:
        """Ends every process. Those that are needed later start again."""
        while self._executors:
            self._executors.popitem()[1].close()
        self._close_products()
        self.code.close()

    def _lost_waiter(self, trial: Trial) -> int | None:
        """Makes a deadlocked run again, and wakes its threads: see `scheduler/lost_wakeups.c`."""
        seen, setup = trial.seen, trial.setup
        if seen.outcome != Outcome.DEADLOCK or seen.in_child or setup.flags & RunFlag.WAKE:
            return None
        waiters = {s.thread for s in seen.survivors if s.op in _AWAITING_WAKEUP and not s.timed}
        if not waiters or seen.schedule is None:
            return None
        flags = RunFlag.WAKE | setup.flags & (RunFlag.PATIENT | RunFlag.HURRIED)
        waking = replace(FIBERS, flags=flags, timeout_ms=setup.timeout_ms, hasty=setup.hasty)
        control = self.executor(waking).control
        control["woken"] = 0
        outcome = self.run(waking, seen.input, seen.schedule).seen.outcome
        # A thread that fails when it is woken has not checked its condition.
        woken = -1 if outcome in (Outcome.CRASH, Outcome.MEMORY) else int(control["woken"]) - 1
        return woken if woken in waiters else None

    def _close_products(self) -> None:
        products, self._products = self._products, None
        if products:
            products.close()

    def _run_patiently(self, setup: Setup, data: bytes, schedule: Schedule) -> Trial:
        # A switch takes a hundred times as long on real threads, and a long run may have millions.
        if (setup.variant, setup.threading) == ("fast", Threading.REAL):
            setup = replace(setup, threading=Threading.FIBERS)
        trial = self.run(self.patient(setup), data, schedule)
        # Runs that are derived from this one get about the time that it needed.
        timeout_ms = self.target.allowing(trial.seconds).timeout_ms
        return replace(trial, setup=replace(trial.setup, timeout_ms=timeout_ms))

    def _tuned(self, setup: Setup) -> Executor:
        executor = self.executor(setup)
        executor.control["patience"] = _LITTLE_PATIENCE if setup.hasty else PATIENCE
        executor.control["stack_step_count"] = len(setup.stack_steps)
        executor.control["stack_steps"][: len(setup.stack_steps)] = setup.stack_steps
        executor.control["stronger_count"] = len(setup.stronger)
        executor.control["stronger"][: len(setup.stronger)] = list(setup.stronger)
        executor.control["memory_model"] = MEMORY_MODELS.index(self.target.memory_model)
        if setup.hold:
            executor.control["hold"] = setup.hold
        return executor

    def _nanoseconds(self, setup: Setup, result: Any, slowness: int) -> int:
        if result["outcome"] == Outcome.TIMEOUT:
            return (setup.timeout_ms or self.target.timeout_ms) * 1_000_000 * slowness
        if result["outcome"] == Outcome.OUT_OF_MEMORY:
            return self.target.memory_mb * MEGABYTE_COST
        return int(result["cost"]) * slowness + int(result["steps"]) * _STEP_NS.get(
            setup.threading, 0
        )
