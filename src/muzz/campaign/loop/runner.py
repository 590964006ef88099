"""Makes the search's runs: counts them, learns from them, and passes on those that went wrong."""

import time
from contextlib import nullcontext
from typing import Any

import numpy as np

from muzz.build.program import Program
from muzz.build.variants import SANITIZED, VARIANTS
from muzz.campaign.events import Learned, Totals
from muzz.campaign.loop.choices import Choices
from muzz.campaign.loop.followup import Followup
from muzz.campaign.loop.health import Health, count_endings
from muzz.campaign.loop.sample import Sample
from muzz.campaign.loop.side_runs import SideRuns
from muzz.campaign.loop.starting import StartingInputs
from muzz.campaign.loop.timeouts import Overdue, TimeLimit, Timeouts
from muzz.campaign.settings import Settings
from muzz.errors import MuzzError
from muzz.executor.executor import PATIENCE, Executor
from muzz.executor.isolation.command import refusal
from muzz.executor.observation import Observation, Records
from muzz.executor.target import MEGABYTE_COST
from muzz.findings.executor_pool import UNIT_NS, ExecutorPool
from muzz.runtime.hooks import States
from muzz.runtime.protocol import Level, News, Outcome, PairKind, ResultFlag, RunFlag, Threading
from muzz.search.compiled.library import MUTATORS, build_library
from muzz.search.corpus import Corpus, Entry
from muzz.search.schedules.ageing import Ageing
from muzz.search.schedules.sharing import Sharing

_RARELY = 20
# The other runs go on looking for memory errors.
_MOST_LENIENT = 0.5
# An offered input runs once, so it can afford to spin and poll for a good part of a second before
# it is given up. A stress test's first run then reaches its end.
_OFFERED_PATIENCE = 64 * PATIENCE
_SLOW = (
    "Some runs are slow: they pass the time limit, but end when they are given more time. That is "
    "no hang. Raise -t to have such runs searched to their end."
)
_UNCHECKED = (
    "A starting input was not checked for races: the kernel has to schedule it, and it did not "
    "reach its end under ThreadSanitizer. Raise -t and -m, or give the program less to do."
)
_ALARMING = News.FAILURE | News.SUSPECT


class Runner:
    """One executor for the search, and everything that has to follow each of its runs."""

    def __init__(
        self, program: Program, settings: Settings, pool: ExecutorPool | None = None
    ) -> None:
        self.totals = Totals(total_edges=program.variant(settings.mode or "fast").edges)
        self.sharing = Sharing(program.sites)
        self.followup = Followup(program, settings, self.totals, pool)
        self._side_runs = SideRuns(settings, self.followup)
        self._sample = Sample(settings)
        self._choices = Choices(settings)
        self.health = Health(program.path.name)
        self.starting = StartingInputs()
        self.runs_left = 0
        self._program, self._settings = program, settings
        self._limit = TimeLimit(settings.target)
        self._levels_version = 0
        self._clock = time.perf_counter()
        self._uncontrolled = 0
        self._invalid_runs = 0
        self._begun = False
        self._is_in_batch = False
        self._timeouts = Timeouts()
        self._ageing = Ageing()
        self.leaves_scheduler = False
        """The next `begin` hands the scheduling to the kernel."""
        self.executor = self._open(None)
        self.steps = self.executor.steps()
        """Those of the latest batch whose first run was traced."""

    def close(self) -> None:
        """Ends every process, but for those of a pool that was lent."""
        self.followup.triage.close()

    @property
    def scheduled(self) -> bool:
        """Whether our scheduler is in charge."""
        return bool(self.executor.threading != Threading.KERNEL)

    @property
    def lenient_share(self) -> float:
        """Of the runs that let invalid reads pass, so that a common one does not hide the rest."""
        if "memory" not in self._settings.detect:
            return 1.0
        return min(_MOST_LENIENT, self._invalid_runs / (self.totals.runs or 1))

    def begin(self, runs: int) -> None:
        """Allows so many more runs. What has passed since the last ones was not search."""
        self.runs_left = runs
        if runs and not self._begun:
            self._begun = True
            # What the prologue allocates could not be told from what start-up does.
            # Under --inject it may go otherwise in each run.
            if "leak" not in self._settings.detect and not self._settings.inject:
                self.executor.skip_prologue()
        if self.leaves_scheduler and self.scheduled:
            self.executor = self._open(Threading.KERNEL)
        self._clock = time.perf_counter() - self.followup.seconds

    def read_clock(self) -> None:
        """Brings `totals.seconds` up to date."""
        now = time.perf_counter() - self.followup.seconds
        self.totals.seconds += now - self._clock
        self._clock = now

    def input_of(self, run: Any) -> bytes:
        """The bytes that a run of the batch was given."""
        start = int(run["input_offset"])
        return bytes(self.executor.inputs[start : start + int(run["input_size"])])

    def batch(
        self,
        count: int,
        *,
        patient: bool = False,
        hidden: Records | None = None,
        most_cost: int = 0,
        group: int = 1,
    ) -> Records:
        """Makes the executor's first `count` runs, or fewer, and returns their results.

        The `hidden` sites are no scheduling points in these runs. One that passes `most_cost` is
        broken off as the batch's last, and is not counted. Each `group` is to share an opening.
        """
        executor = self.executor
        self._set_levels()
        if hidden is not None and len(hidden):
            executor.set_levels(hidden, Level.OFF)
            self._levels_version = 0
        if "lock-order" in self._settings.detect:
            executor.runs["flags"][:count] |= int(RunFlag.LOCK_ORDER)
        if not executor.runs["flags"][0] & RunFlag.EXPLORE:
            count = self._choices.complete(executor, count, self.totals, calm=patient)
            self._choices.align(executor, count, group)
        timeout_ms = self._limit.for_batch(offered=patient)
        began = time.perf_counter()
        self._is_in_batch = True
        patience = int(executor.control["patience"])
        executor.control["patience"] = max(patience, _OFFERED_PATIENCE * patient)
        executor.control["most_cost"] = most_cost
        made = executor.run_batch(count, timeout_ms)
        executor.control["patience"], executor.control["most_cost"] = patience, 0
        self._is_in_batch = False
        seconds = time.perf_counter() - began
        results: Records = executor.results[:made]
        pairs = executor.pairs()
        self._choices.observe(executor, results)
        if executor.runs["flags"][0] & RunFlag.TRACE:
            self.steps = executor.steps()
        last, run = results[-1], executor.runs[made - 1]
        if last["outcome"] == Outcome.TOO_COSTLY:
            last["cost"] = most_cost
            if made > 1:
                self._count(results[:-1])
            self._learn(pairs)
            return results
        if last["outcome"] == Outcome.TIMEOUT:
            last["cost"] = timeout_ms * 1_000_000
        elif last["outcome"] == Outcome.OUT_OF_MEMORY:
            last["cost"] = self._settings.target.memory_mb * MEGABYTE_COST
        # Timeouts are told apart only roughly, and a slow input must not hide one that hangs.
        is_overdue = patient and last["outcome"] == Outcome.TIMEOUT
        if patient:
            self._allow(executor.longest_seconds, starting=True)
        if is_overdue:
            self._limit.note_endless_offer()
        self._count(results)
        self.followup.events += self.starting.note_batch(
            executor, results, seconds, offered=patient
        )
        if last["outcome"] == Outcome.UNCONTROLLED:
            self._lose_control(self.input_of(run), run["plan"])
        elif last["news"] & _ALARMING or last["outcome"] > Outcome.OUT_OF_MEMORY or is_overdue:
            data, own = self.input_of(run), pairs[pairs["run"] == made - 1]
            if last["outcome"] == Outcome.TIMEOUT:
                steering = executor.levels.copy(), executor.weights.copy()
                self._timeouts.add(Overdue(data, run.copy(), last.copy(), own, *steering))
                self.follow_up_timeout()
            else:
                more = self.followup.follow_up(executor, data, run, last, own)
                pairs = np.concatenate([pairs, more])
        self._learn(pairs)
        return results

    def follow_up_timeout(self, *, now: bool = False) -> bool:
        """Follows up a run that timed out, if one is due."""
        overdue = self._timeouts.due(now=now)
        if overdue is None:
            return False
        followup, executor = self.followup, self.executor
        pool = followup.triage.pool
        aside, events = followup.seconds, len(followup.events)
        runs, work = pool.runs, pool.work
        executor.set_levels(slice(None), overdue.levels)
        executor.weights[:], self._levels_version = overdue.weights, 0
        pairs = followup.follow_up(
            executor, overdue.data, overdue.run, overdue.result, overdue.pairs
        )
        if followup.triage.was_slow:
            seconds = pool.longest_seconds
            self._allow(seconds, starting=overdue.data in self.starting)
            if seconds * 1000 > self._limit.target.timeout_ms:
                followup.tell(_SLOW)
        else:
            self._allow(executor.longest_seconds, starting=False)
        if len(followup.events) == events and not (pairs["kind"] == PairKind.RACE).any():
            # Waiting for a slow input is a cost of the search.
            # Prebuilt code has no cost, so each run counts for at least the time limit.
            least = int(overdue.result["cost"]) * (1 + pool.runs - runs)
            self._timeouts.allowance.charge(max(least, (pool.work - work) * UNIT_NS))
            followup.seconds = aside
        self._learn(pairs)
        self._set_levels()
        self.read_clock()
        return True

    def run_sample(self, corpus: Corpus) -> bool:
        """Runs an input in a variant that sees more, if that is due."""
        variant = self._sample.variant_due(scheduled=self.scheduled)
        if not (variant and corpus):
            return False
        try:
            # The search goes on while AddressSanitizer's variant is built, as it adds little.
            if variant == "asan" and not self._side_runs.ready(variant):
                return False
            entry = self._sample.take(corpus, scheduled=self.scheduled)
            self._run_in(variant, entry.data, entry.plan, kernel=not self.scheduled)
        except MuzzError as error:
            self._give_up(variant, error)
        return True

    def ensure_race_check(self, data: bytes, plan: Any) -> None:
        """Where the kernel schedules, only a sample is checked. A starting input has to be."""
        if self.scheduled or "race" not in self._settings.detect:
            return
        try:
            with self.followup.looking_into(data):
                seen = self._run_in("tsan", data, plan.copy(), kernel=True)
        except MuzzError as error:
            self._give_up("tsan", error)
            return
        if seen.outcome > Outcome.REJECTED and not seen.report:
            self.followup.doubt(_UNCHECKED, data)

    def count_broken_off(self) -> None:
        """A batch that a deadline has ended was search too, for as long as it lasted."""
        if self._is_in_batch:
            self.read_clock()

    def waiting(self) -> list[bytes]:
        """The inputs of the timeouts that have yet to be followed up.

        A run that a deadline has ended is one of them, if it had passed the time limit by then.
        """
        inputs = list(self._timeouts.inputs())
        seconds = self.executor.broken_off_seconds if self._is_in_batch else 0
        if seconds * 1000 > self._limit.target.timeout_ms:
            control = self.executor.control
            data = self.input_of(self.executor.runs[min(control["next"], control["count"] - 1)])
            inputs += [] if data in self.starting else [data]
        return inputs

    def compare(self, data: bytes, entry: Entry) -> Records | None:
        """What a run compares, or None while the variant that tells is being built."""
        if not self._side_runs.ready("compare"):
            return None
        flags = RunFlag.COMPARE | RunFlag.LENIENT
        kernel = not self.scheduled
        seen = self._side_runs.run("compare", data, entry.plan, self.executor, flags, kernel=kernel)
        return seen.comparisons

    def _run_in(self, variant: str, data: bytes, plan: Any, *, kernel: bool) -> Observation:
        """A run in another variant, which counts as one of the search."""
        self._side_runs.wait_for(variant)
        began, totals = time.perf_counter(), self.totals
        # A mere sample that a deadline ends leaves no doubt. An input that left our control does.
        with self.followup.looking_into(data) if kernel and self.scheduled else nullcontext():
            seen = self._side_runs.run(variant, data, plan, self.executor, kernel=kernel)
        seconds, sanitized = time.perf_counter() - began, variant in SANITIZED
        if kernel and not sanitized and (started := self.starting.note(data, seen.result, seconds)):
            self.followup.events.append(started)
        if self.runs_left > 0:
            self.runs_left -= 1
            totals.runs += 1
            totals.sanitizer_runs += sanitized
            totals.sanitizer_seconds += seconds * sanitized
            totals.memory_checked_runs += variant != "tsan"
            totals.race_checked_runs += variant == "tsan"
            totals.threaded_runs += len(seen.threads) > 1 or bool(seen.result["threads"])
            count_endings(totals, np.array([seen.result]))
        self.read_clock()
        # However else a run ends under a sanitizer may be the sanitizer's own doing.
        if seen.report if sanitized else seen.outcome != Outcome.TIMEOUT:
            self.followup.examine(seen)
        return seen

    def _give_up(self, variant: str, error: MuzzError) -> None:
        self._sample.give_up(variant)
        if variant != "asan":  # No check is lost with that one.
            self.followup.doubt(f"Some runs could not be checked: {error}")

    def _open(self, threading: int | None) -> Executor:
        program = self._program
        executor = self.followup.triage.pool.search_executor(
            self._settings.mode or "fast", threading
        )
        if program.custom_mutator or program.custom_crossover:
            executor.setup["mutator_path"] = bytes(build_library(MUTATORS))
        executor.start()
        return executor

    def _allow(self, seconds: float, *, starting: bool) -> None:
        """Takes the time of a run that ended by itself. Follow-ups and findings share the limit."""
        self._limit.note_slow(seconds, starting=starting)
        self.executor.target = self.followup.triage.pool.target = self._limit.target

    def _set_levels(self) -> None:
        if self._levels_version != self.sharing.version:
            self._levels_version = self.sharing.version
            self.executor.set_levels(slice(None), self.sharing.levels)

    def _count(self, results: Records) -> None:
        totals, costs = self.totals, results["cost"]
        self.runs_left -= len(results)
        totals.runs += len(results)
        count_endings(totals, results)
        totals.race_checked_runs += int(
            np.count_nonzero(results["flags"] & ResultFlag.RACE_CHECKED)
        )
        if not self._settings.mode:
            lenient = self.executor.runs["flags"][: len(results)] & RunFlag.LENIENT
            totals.memory_checked_runs += len(results) - int(np.count_nonzero(lenient))
        totals.edges = int(self.executor.seen["reached_count"])
        totals.threaded_runs += int(np.count_nonzero(results["threads"]))
        if (outcomes := results["outcome"]).max() >= Outcome.CRASH:
            crashed = (outcomes == Outcome.CRASH) | (outcomes == Outcome.MEMORY)
            self._invalid_runs += int(np.count_nonzero(outcomes == Outcome.MEMORY))
            totals.crashes += int(np.count_nonzero(crashed))
            totals.threaded_crashes += int(np.count_nonzero(results["threads"][crashed]))
        if self._program.sites.libraries:
            self._note_libraries(results["libraries"][results["threads"] > 0])
        work = int(costs.sum())
        totals.cost += work
        self._timeouts.allowance.earn(work)
        # Only on fibers is a run spared a new process.
        self._sample.earn(work + len(results) * (not self.scheduled) * VARIANTS["fast"].start_cost)
        if new := int(np.count_nonzero(results["news"] & News.INTERLEAVING)):
            totals.interleavings += new
            self._ageing.make_room(self.executor.seen["interleavings"])
        if results["outcome"][0] == Outcome.OK:
            self._limit.note_cost(int(costs[0]))
        if event := self.health.note(results):
            self.followup.say_once(event)
        self.read_clock()

    def _note_libraries(self, masks: Records) -> None:
        called = int(np.bitwise_or.reduce(masks))
        names = enumerate(self._program.sites.libraries)
        new = {name for number, name in names if called >> min(number, States.LIBRARIES - 1) & 1}
        self.totals.libraries = tuple(sorted(new.union(self.totals.libraries)))

    def _learn(self, pairs: Records) -> None:
        if len(pairs):
            self.sharing.learn(pairs)
            self.followup.events.append(Learned(pairs[pairs["kind"] <= PairKind.RACE].tobytes()))

    def _lose_control(self, data: bytes, plan: Any) -> None:
        """If that is common, the kernel schedules from now on. Otherwise only this input's runs."""
        self._uncontrolled += 1
        if why := refusal(f"a run that uses {self.executor.message}"):
            self.followup.doubt(why, final=self._uncontrolled >= self.totals.runs >= _RARELY)
            return
        self.followup.tell(
            f"muzz cannot control {self.executor.message}, so the kernel schedules the runs that "
            "reach it. What they find may not replay every time."
        )
        if self._uncontrolled * _RARELY > self.totals.runs:
            self.leaves_scheduler = True
        elif self._uncontrolled.bit_count() == 1 or self._uncontrolled < _RARELY:
            for variant in ("fast", "tsan") if "race" in self._settings.detect else ("fast",):
                try:
                    self._run_in(variant, data, plan.copy(), kernel=True)
                except MuzzError as error:
                    self._give_up(variant, error)
