"""Runs one variant of a program: in batches for the search, and one at a time in full detail."""

import contextlib
import dataclasses
import signal
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import numpy.typing as npt
from msgspec.structs import replace

from muzz.build.program import Program
from muzz.build.variants import VARIANTS
from muzz.errors import MuzzError
from muzz.executor.deaths import judge_deaths
from muzz.executor.isolation.command import IsolationError, obstacle, refusal
from muzz.executor.launch import Launch, describe_launch
from muzz.executor.observation import Observation, Records
from muzz.executor.process import MOST_OUTPUT_BYTES, Process, Streams
from muzz.executor.recorded.addresses import AddressMap
from muzz.executor.recorded.results import message_of, read_observation
from muzz.executor.recorded.script import Translator
from muzz.executor.scratch import Scratch
from muzz.executor.setup import command_line, fill_setup, runs_one_case, runs_tests, set_test
from muzz.executor.shared import SharedBlock
from muzz.executor.target import MAX_INPUT_BYTES, Target
from muzz.runtime.protocol import (
    Deaths,
    Descriptor,
    Level,
    Limit,
    Outcome,
    ResultFlag,
    RunFlag,
    Threading,
)
from muzz.schedule.plan import calm_plan, carry_over
from muzz.schedule.record import MEMORY_MODELS, Schedule

PATIENCE = 1000
"""How many timeouts or yields in a row, with no progress, make a run count as stuck."""
# In about nanoseconds. Skipping a shorter prologue is not worth starting the program again.
_LONG_PROLOGUE = 20_000
# Single runs have the last slot and the end of the arena, so that they leave a batch intact.
_OWN_SLOT = Limit.MAX_RUNS - 1
_OWN_INPUT = Limit.INPUT_BYTES - MAX_INPUT_BYTES
_OF_A_TEST = ("arguments", "test", "timeout_ms", "skips_sleeps")
"""The fields of a target that can change while its executor is kept."""
_ALWAYS = 0xFFFFFFFF
_BY_KERNEL = "a run that the kernel schedules"


class Executor:
    """Starts the program on first use, and again whenever that is needed."""

    def __init__(
        self, program: Program, variant: str, target: Target, threading: int | None = None
    ) -> None:
        self.program, self.variant, self.target = program, variant, target
        usual = Threading.KERNEL if VARIANTS[variant].paper else Threading.REAL
        self.threading: int = Threading.FIBERS if VARIANTS[variant].has_fibers else usual
        if threading is not None:
            self.threading = threading
        if self.threading == Threading.KERNEL and (why := refusal(_BY_KERNEL)):
            raise IsolationError(why)
        built = program.variant(variant)
        if len(program.sites) > Limit.MAX_SITES or (
            variant == "fast" and 2 * program.edges > Limit.MAX_EDGES
        ):
            raise MuzzError(
                f"{program.path.name} is too large: the limits are {Limit.MAX_SITES:,} sites and "
                f"{Limit.MAX_EDGES // 2:,} edges. Build some of its libraries with plain clang."
            )
        self._block = block = SharedBlock()
        self._scratch = Scratch()
        self._process: Process | None = None
        self._streams = Streams()
        self._addresses: AddressMap | None = None
        self._translator = Translator(program.sites)
        self.setup, self.control, self.seen = block["setup"], block["control"], block["seen"]
        self.runs, self.results = block["runs"][:_OWN_SLOT], block["results"][:_OWN_SLOT]
        self.inputs = block["inputs"][:_OWN_INPUT]
        self.levels = block["levels"][: len(program.sites)]
        self.edges, self.weights = block["edges"], block["weights"]
        self.exploration = block["exploration"]
        input_path = self._scratch.path / f"input{target.extension}"
        started = replace(target, arguments=command_line(program, target))
        self._launch = describe_launch(built, program.path, started, input_path, block.descriptor)
        self._executable = built.executable
        self.longest_seconds = 0.0
        """How long the slowest run of the latest batch took, of those that ended by themselves."""
        self.broken_off_seconds = 0.0
        """How long a run had taken when a deadline or Ctrl-C ended it."""
        self.has_skippable_prologue = False
        """Set by whoever knows that from an earlier `try_prologue` with this target."""
        self._kept_decisions = 0
        fill_setup(self.setup, program, variant, target, self.threading, input_path)
        self.control["patience"] = PATIENCE
        self._allow(target.stall_ns, target.memory_model)
        self.control["levels_version"] = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> Process:
        """Has the program start up, without waiting for it. The first run does this by itself."""
        if not self._process:
            self._block["startup"]["outcome"] = Outcome.LOST
            name = str(self.program.path)
            self._process = Process(
                self._confined(self._launch), name, self._block, self._scratch, self._streams
            )
        return self._process

    def keep_output(self, streams: Streams) -> None:
        """Keeps all that runs print, in the given way. Call it before the first run."""
        self._streams = streams
        self.setup["output_bytes"] = MOST_OUTPUT_BYTES

    def skip_prologue(self) -> None:
        """Has later runs begin where main first does something that can vary, if that pays."""
        if self.has_skippable_prologue or self.try_prologue():
            self._set_prologue(True)

    def try_prologue(self) -> bool:
        """Runs the prologue alone, and returns whether it can be skipped and that pays."""
        if self.program.harness or self.threading != Threading.FIBERS:
            return False
        self.runs["flags"][0] = RunFlag.PROLOGUE | RunFlag.QUIET | RunFlag.FAKE_STACK
        self.run_batch(1)
        outcome, cost = self.results[["outcome", "cost"]][0].item()
        # A prologue that is skipped has a fake stack, which a few programs cannot bear.
        bearable = self.runs["flags"][0] & RunFlag.FAKE_STACK
        # A framework goes through all its cases to find one, at a cost that is often not counted.
        is_long = cost > _LONG_PROLOGUE or self.program.framework
        return bool(outcome == Outcome.REJECTED and is_long and bearable)

    def take_up(self, target: Target) -> bool:
        """Turns to another test of the program, as if nothing had been run before.

        Returns False, and does nothing, if that needs another executor.
        """
        ours = self.target
        alike = replace(target, **{name: getattr(ours, name) for name in _OF_A_TEST})
        if not (self._runs_tests and target.test and alike == ours):
            return False
        self.target, self.has_skippable_prologue = target, False
        arguments = [self._launch.arguments[0], *command_line(self.program, target)]
        if arguments != self._launch.arguments:
            self._stop()
            self._launch = self._launch._replace(arguments=arguments)
        set_test(self.setup, self.program, target)
        self._set_prologue(False)
        self.control["patience"] = PATIENCE
        self.set_levels(slice(None), Level.OFF)
        self._block.forget_runs(max(self.program.edges, len(self.levels)))
        return True

    def close(self) -> None:
        """Ends the program and removes its files."""
        self._stop()
        self._scratch.close()
        self._block.close()

    @property
    def message(self) -> str:
        """The runtime's few words on the latest run that failed."""
        return message_of(self.control)

    def set_levels(self, sites: npt.ArrayLike | slice, level: npt.ArrayLike) -> None:
        """Sets what guarded sites do from the next run on."""
        self.levels[sites] = level
        self.control["levels_version"] += 1

    def plan_following(self, schedule: Schedule) -> Any:
        """A plan with which a run of a batch follows `schedule`, or None if there is no room."""
        script, start = self._translator.script(schedule.decisions), self._kept_decisions
        if start + len(script) > Limit.MAX_DECISIONS:
            return None
        self._kept_decisions += len(script)
        self._block["kept_scripts"][start : start + len(script)] = script
        plan = calm_plan()
        plan["script_start"], plan["script_count"] = start, len(script)
        carry_over(plan, schedule)
        return plan

    def borrow_for(self, plan: Any, other: "Executor") -> None:
        """Copies what a plan refers to from the executor that it was made for."""
        self.weights[:] = other.weights
        script = slice(plan["script_start"], plan["script_start"] + plan["script_count"])
        self._block["kept_scripts"][script] = other._block["kept_scripts"][script]

    def run_batch(self, count: int, timeout_ms: int | None = None) -> int:
        """Makes `runs[:count]`, and returns how many it made. A new failure ends it early."""
        self.control["edge_count"] = self.control["chance_count"] = 0
        return self._serve(0, count, timeout_ms or self.target.timeout_ms)

    def pairs(self) -> Records:
        """The pairs that were new in the latest batch or run."""
        pairs: Records = self._block["pairs"][: self.control["pair_count"]].copy()
        return pairs

    def chances(self) -> Records:
        """The chances of a failure that were new in the latest batch."""
        chances: Records = self._block["chances"][: self.control["chance_count"]]
        return chances

    def steps(self) -> Records:
        """The steps of the latest traced run."""
        record = self._block["record"]
        steps: Records = record["steps"][: record["step_count"]].copy()
        return steps

    def observe(
        self,
        data: bytes,
        schedule: Schedule | None = None,
        *,
        plan: Any = None,
        flags: int = 0,
        follow_steps: int | None = None,
        timeout_ms: int | None = None,
    ) -> Observation:
        """One recorded run.

        It follows `schedule` as far as that applies, or for `follow_steps` steps, and otherwise
        `plan`. Without a schedule, the scheduling points are those of `levels`.
        """

        def once() -> Observation:
            edge_count = int(self.control["edge_count"])
            with self._loaded(data, schedule, plan, flags | RunFlag.RECORD, follow_steps):
                self._serve(_OWN_SLOT, _OWN_SLOT + 1, timeout_ms or self.target.timeout_ms)
                observation = self._observation(data, schedule)
            self.control["edge_count"] = edge_count
            return observation

        self.control["wanted_taking_count"] = 0
        first = once()
        lacks_stacks = self._want_takings(first)
        if flags & RunFlag.TRACE and not first.invalid_use:
            lacks_stacks |= self._watch_racing_block(first)
        if lacks_stacks:
            return dataclasses.replace(once(), pairs=first.pairs)
        if not (first.invalid_use and self._watch_block()):
            return first
        # Under the kernel's scheduler the same run may go another way.
        second = once()
        return dataclasses.replace(second, pairs=first.pairs) if second.invalid_use else first

    @contextlib.contextmanager
    def direct(
        self, data: bytes, schedule: Schedule | None, tool: list[str], flags: int = 0
    ) -> Iterator[Launch]:
        """How to start a debugger, `tool`, on a process that makes this one run itself."""
        if self.threading != Threading.KERNEL:
            self.observe(data, schedule)  # finds out how many threads to allow for
        self._stop()
        with self._loaded(data, schedule, None, flags | RunFlag.RECORD | RunFlag.PATIENT, None):
            self._aim(_OWN_SLOT, _OWN_SLOT + 1)
            self.setup["direct"] = True
            try:
                yield self._confined(self._launch.under(tool))
            finally:
                self.setup["direct"] = False

    @property
    def _runs_tests(self) -> bool:
        return runs_tests(self.program, self.target)

    def _set_prologue(self, skipped: bool) -> None:
        changes = skipped != self.setup["skip_prologue"]
        self.setup["skip_prologue"] = skipped
        if changes and self._runs_tests:
            self.setup["generation"] += 1
        elif changes:
            self._stop()

    def _confined(self, launch: Launch) -> Launch:
        if not self.setup["isolated"]:
            return launch
        return launch.isolated(self._scratch.path, int(Descriptor.KEEPER_FD))

    @contextlib.contextmanager
    def _loaded(
        self, data: bytes, schedule: Schedule | None, plan: Any, flags: int, follow: int | None
    ) -> Iterator[None]:
        """Sets up a single run, and afterwards restores the settings that its schedule changed."""
        if len(data) > MAX_INPUT_BYTES:
            raise MuzzError(f"An input can have at most {MAX_INPUT_BYTES >> 20} MB.")
        block, control = self._block, self.control
        block["inputs"][_OWN_INPUT : _OWN_INPUT + len(data)] = np.frombuffer(data, np.uint8)
        run = block["runs"][_OWN_SLOT]
        run["input_offset"], run["input_size"], run["flags"] = _OWN_INPUT, len(data), flags
        run["plan"] = calm_plan() if plan is None else plan
        block["record"]["visited"][: len(self.levels)] = 0
        control["comparison_count"] = 0
        self._drop_output()
        if schedule is None:
            yield
            return
        script = self._translator.script(schedule.decisions[: Limit.MAX_DECISIONS])
        block["script"][: len(script)] = script
        control["script_count"] = len(script)
        control["follow_steps"] = _ALWAYS if follow is None else follow
        self._allow(schedule.stall_limit_ns, schedule.memory_model)
        run["flags"] |= RunFlag.FOLLOW | schedule.run_flags
        carry_over(run["plan"], schedule)
        levels = self.levels.copy()
        self.levels[:] = Level.OFF
        self.set_levels(self._translator.numbers(schedule.sites), Level.POINT)
        try:
            yield
        finally:
            self.set_levels(slice(None), levels)
            self._allow(self.target.stall_ns, self.target.memory_model)

    def _allow(self, stall_ns: int, memory_model: str) -> None:
        self.control["stall"], self.control["memory_model"] = (
            stall_ns,
            MEMORY_MODELS.index(memory_model),
        )

    def _want_takings(self, seen: Observation) -> bool:
        """Has the next run record where the locks were taken for which a deadlock waits, if any."""
        stuck = seen.survivors if seen.outcome == Outcome.DEADLOCK else ()
        takings = sorted({each.taking for each in stuck} - {0})
        self.control["wanted_taking_count"] = len(takings)
        self.control["wanted_takings"][: len(takings)] = takings
        return bool(takings)

    def _watch_block(self) -> bool:
        """Has later runs record where the block of the latest memory error is allocated and freed.

        Returns False if there is no such block, or the latest run has recorded that already.
        """
        error = self._block["record"]["memory_error"]
        if not error["on_heap"] or error["object"] == self.setup["watched_block"]:
            return False
        self.setup["watched_block"] = error["object"]
        if error["early"]:
            self._stop()
        return True

    def _watch_racing_block(self, seen: Observation) -> bool:
        """As `_watch_block`, for the first heap block on which a run has a race."""
        start = next((race.extent.start for race in seen.races if race.allocation_site), 0)
        if not start or start == self.setup["watched_block"]:
            return False
        self.setup["watched_block"] = start
        return True

    def _aim(self, first: int, end: int) -> None:
        control = self.control
        control["next"], control["count"] = first, end
        control["halted"] = control["stop_reason"] = control["child_died"] = 0
        control["repeat"] = control["repeats"] = 0

    def _serve(self, first: int, end: int, timeout_ms: int) -> int:
        """Makes `runs[first:end]`, and returns the index of the first run that was not made."""
        self.control["pair_count"] = 0
        after = self._run_slots(first, end, timeout_ms)
        if self.control["child_died"]:
            self._review_deaths(after - 1, timeout_ms)
        return after

    def _review_deaths(self, slot: int, timeout_ms: int) -> None:
        """A run has ended with a child's failure. Makes it again, if the program planned that."""
        run, results, control = self._block["runs"][slot], self._block["results"], self.control
        failure, flags = results[slot].copy(), int(run["flags"])
        outcome, code, message = control[["parent_outcome", "parent_code", "message"]].item()
        try:
            # The failure's record has to outlast this run.
            run["flags"] = flags & ~(RunFlag.RECORD | RunFlag.TRACE) | RunFlag.QUIET
            self.setup["deaths"] = Deaths.SPARED
            self._run_slots(slot, slot + 1, timeout_ms)
            run["flags"] = flags
            self.setup["deaths"] = judge_deaths(outcome, code, results[slot])
            if self.setup["deaths"] == Deaths.FATAL:
                results[slot], control["message"], control["child_died"] = failure, message, True
            else:
                self._drop_output()
                self._run_slots(slot, slot + 1, timeout_ms)
        finally:
            self.setup["deaths"] = Deaths.FATAL

    def _drop_output(self) -> None:
        if self._process and self._addresses:  # Start-up's output is kept for error messages.
            self._process.output.take(0)
            self._process.errors.take(0)
            self._process.report.take(0)

    def _run_slots(self, first: int, end: int, timeout_ms: int) -> int:
        """As `_serve`. Starts the program again whenever the runtime asks for that."""
        results, control = self._block["results"], self.control
        kind = VARIANTS[self.variant]
        seconds = timeout_ms / 1000 * kind.time_factor
        memory = int(self.setup["resident_bytes"])
        self.broken_off_seconds = 0.0
        while True:
            self._aim(first, end)
            process = self.start()
            try:
                served = process.serve(seconds, memory)
            except BaseException:
                self.broken_off_seconds = process.current_seconds
                self._stop()
                raise
            self.longest_seconds = process.longest_seconds
            first = int(control["next"]) - served
            if not served:
                results[first] = self._block["startup"]
            outcome = results["outcome"][first]
            if served and not self._addresses:
                self._addresses = AddressMap(process.maps(), self._executable)
            ended_while_idle = not served and self._addresses and not control["running"]
            if outcome == Outcome.RESTART or ended_while_idle:
                self._stop()
            elif results["flags"][first] & ResultFlag.NEEDS_ISOLATION and not obstacle():
                self._stop()
                self.setup["isolated"] = True
            elif served:
                return first + 1
            elif self._addresses or outcome == Outcome.UNCONTROLLED:
                # The server was ended from outside, or start-up itself is beyond the scheduler.
                self._stop()
                return first + 1
            else:
                raise self._startup_error(results[first])

    def _stop(self) -> int:
        status = self._process.close() if self._process else 0
        self._process = self._addresses = None
        self.control["serving"] = self.control["running"] = self.control["worker"] = 0
        return status

    def _startup_error(self, result: Any) -> MuzzError:
        assert self._process
        printed = self._process.output.take() + self._process.report.take()
        status, code = self._stop(), int(result["code"])
        what = {
            Outcome.OK: f"exits with status {code}",
            Outcome.CRASH: f"dies ({signal.strsignal(code) if 0 < code < 32 else code})",
            Outcome.MEMORY: "has a memory error",
            Outcome.DEADLOCK: "deadlocks",
            Outcome.LIVELOCK: "spins for ever",
        }.get(result["outcome"], f"ends with status {status}")
        words = " ".join(printed.decode(errors="replace").split())[:600]
        return MuzzError(
            f"{self.program.path.name} {what} while it starts up, before it takes any input "
            f"({self.variant} variant). Check that it runs by itself, with these arguments."
            + (f" It printed: {words}" if words else "")
        )

    def _observation(self, data: bytes, given: Schedule | None) -> Observation:
        return read_observation(
            self._block,
            _OWN_SLOT,
            data,
            given,
            variant=self.variant,
            test=self.target.test,
            is_one_case=runs_one_case(self.program, self.target),
            process=self._process,
            translator=self._translator,
            locate=self._addresses.locate if self._addresses else lambda _: None,
        )
