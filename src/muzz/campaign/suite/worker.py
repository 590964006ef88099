"""Carries out jobs. A program stays started from one of its tests to the next."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.cluster.bundle import Bundle
from muzz.campaign.deadline import OutOfTime, until
from muzz.campaign.events import Doubt, Event, Found, Totals
from muzz.campaign.folder.layout import SharedLine
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.loop.health import count_endings
from muzz.campaign.settings import Settings
from muzz.campaign.suite.budget import UNLIMITED, Budget
from muzz.campaign.suite.jobs import FirstRun, Job, JobResult
from muzz.campaign.workers.messages import TURN_BYTES, Joined, Message, Turn
from muzz.campaign.workers.worker import install
from muzz.errors import MuzzError
from muzz.executor.observation import Observation
from muzz.executor.target import Target
from muzz.findings.confirm.endless import needs_patience
from muzz.findings.confirm.rerun import Case
from muzz.findings.detect.diagnosis import diagnose
from muzz.findings.detect.differences import other_plans
from muzz.findings.detect.failed_tests import is_skipped
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Trial
from muzz.findings.explain.describe import describe
from muzz.findings.model import OUT_OF_TIME, Finding, Unconfirmed
from muzz.frameworks.framework import as_text
from muzz.runtime.protocol import Outcome, ResultFlag
from muzz.schedule.record import Schedule
from muzz.search.exhaustive.proofs import Proofs

# Most slow tests end within this, and then need no second run. Any other is left to the search,
# which waits longer, and can tell a hang.
_FIRST_RUN_SECONDS = 10
_NOTHING_RAN = "Its arguments choose none of the program's cases. Correct the test's filter."


class SuiteWorker:
    """With a `connection`, it can be sent the bundle of a program from another machine."""

    def __init__(self, connection: Connection | None = None) -> None:
        self._connection = connection
        self._stack = ExitStack()
        self._pool: ExecutorPool | None = None
        self._stand_in: Target | None = None
        self._edges_sent = np.zeros(0, np.uint8)
        self._results: Iterator[JobResult] = iter(())
        """Those that the latest job has yet to give."""
        self._is_finishing = False

    def close(self) -> None:
        """Ends the program's processes."""
        self._pool = None
        self._stack.close()

    def observe(self, program: Program, target: Target) -> Observation:
        """One run under the calm schedule."""
        self._change_to(program, target)
        return self._pool_for(target).search_executor("fast").observe(b"")

    def run_turn(self, turn: Turn) -> JobResult:
        """Begins a job, or goes on with the one that has paused."""
        self._is_finishing = turn.finish
        if isinstance(turn, Job):
            self._results = self._carry_out(turn)
        return next(self._results)

    def _carry_out(self, job: Job) -> Iterator[JobResult]:
        """What goes wrong with one test is that test's doubt, and never ends the others."""
        assert job.settings
        settings, result = job.settings, JobResult(events=[], totals=Totals())
        if job.program:
            self._change_to(job.program, settings.target)
        if self._stand_in and not Path(settings.target.directory or "").is_dir():
            moved = replace(settings.target, directory=self._stand_in.directory)
            settings = replace(settings, target=moved)
        try:
            if job.budget:
                yield from self._search(job, job.budget, settings, result)
            else:
                self._first_run(job, settings.target, result)
        except MuzzError as error:
            result.displaced = self._stand_in is not None
            result.events += [] if result.displaced else [Doubt(str(error), final=True)]
        yield result

    def _change_to(self, program: Program | Bundle, target: Target) -> None:
        current = self._pool.program if self._pool else None
        if isinstance(program, Program) and current and current.path == program.path:
            return
        self.close()
        program, self._stand_in = install(program, self._connection, self._stack)
        self._pool = self._stack.enter_context(ExecutorPool(program, target))
        self._edges_sent = np.zeros(program.edges, np.uint8)

    def _pool_for(self, target: Target) -> ExecutorPool:
        assert self._pool
        self._pool.take_up(target)
        return self._pool

    def _first_run(self, job: Job, target: Target, result: JobResult) -> None:
        began = time.perf_counter()
        assert target.test and job.settings
        try:
            with until(time.monotonic() + job.seconds_left):
                seen, pool = self._run_calmly(job, target)
                executor, framework = pool.search_executor("fast"), pool.program.framework
                if framework and seen.result["threads"] and seen.outcome == Outcome.OK:
                    result.has_skippable_prologue = executor.try_prologue()
        except OutOfTime:
            return
        result.skips_sleeps = pool.target.skips_sleeps
        first = result.first_run = _first_run_of(seen)
        if seen.outcome > Outcome.LIVELOCK:
            result.suspect = True
            return  # The search makes the run again, with all that it takes to bring it to an end.
        totals = result.totals = Totals(runs=1, threaded_runs=first.threaded, memory_checked_runs=1)
        totals.race_checked_runs = not first.threaded
        totals.seconds, totals.cost = time.perf_counter() - began, int(seen.result["cost"])
        count_endings(totals, np.array([seen.result]))
        self._add_edges(executor.seen["reached"][: pool.program.edges], result)
        if seen.outcome == Outcome.OK and is_skipped(seen, pool.code):
            result.skipped = True
        elif framework and re.search(framework.nothing_ran, as_text(seen.output)):
            result.events.append(Doubt(_NOTHING_RAN, final=True))
        elif not (seen.outcome == Outcome.CRASH and seen.test and seen.test.may_crash):
            trial = pool.completed(Trial(FIBERS, seen, pool.code))
            symptoms = trial.symptoms
            result.suspect = seen.outcome != Outcome.OK or bool(symptoms)
            for symptom in symptoms:
                if symptom.kind in job.settings.detect and not needs_patience(seen, symptom):
                    finding = describe(pool, Case(trial, symptom, seen.schedule), rerun=False)
                    result.unconfirmed.append(Found(Unconfirmed(finding, OUT_OF_TIME)))
            failures = [each for each in symptoms if each.kind == "failure"]
            if seen.outcome == Outcome.OK and all(
                each.test != target.test.name for each in failures
            ):
                result.failed_cases = tuple(each.test for each in failures)
            if target.test.case and (failures or seen.outcome == Outcome.CRASH):
                result.fails_alone = not first.threaded or not pool.can_exit_with_zero(
                    b"", Schedule(), other_plans(seen)
                )

    def _run_calmly(self, job: Job, target: Target) -> tuple[Observation, ExecutorPool]:
        """Also finds out whether it is a stress test that runs for a set time, which can be short.

        That is so if it passes when its sleeps are cut short while other threads work.
        """
        limit_ms = int(1000 * min(job.seconds, _FIRST_RUN_SECONDS)) * target.adapts_timeout

        def run(target: Target) -> Observation:
            executor = self._pool_for(target).search_executor("fast")
            return executor.observe(b"", timeout_ms=max(target.timeout_ms, limit_ms))

        seen = run(replace(target, skips_sleeps=True))
        assert self._pool
        if not seen.result["flags"] & ResultFlag.SKIPPED_SLEEP or seen.outcome > Outcome.LIVELOCK:
            self._pool.target = target
        elif diagnose(seen, self._pool.code):
            seen = run(target)
        return seen, self._pool

    def _search(
        self, job: Job, budget: Budget, settings: Settings, result: JobResult
    ) -> Iterator[JobResult]:
        """Fills in `result`, and pauses whenever it has a finding, as shrinking can take long."""
        pool, end = self._pool_for(settings.target), time.monotonic() + job.seconds_left
        proofs = Proofs([job.progress] if job.progress else [], asked=settings.exhaustive)
        pool.search_executor("fast").has_skippable_prologue = job.has_skippable_prologue
        with Fuzzer(pool.program, settings, pool) as fuzzer:
            fuzzer.learn(job.pairs)
            for finding in job.findings:
                fuzzer.know(finding)
                fuzzer.shrink_later(finding)
            search = _advance(fuzzer, proofs, budget, job, result)
            try:
                with until(end):
                    if job.repeats and not self._repeat_first_run(job.repeats, fuzzer, pool):
                        result.displaced = True
                        return
                    findings = next(search, None)
                while findings:
                    yield JobResult(events=findings, totals=Totals(), is_paused=True)
                    if self._is_finishing:
                        result.stop = "time"
                        break
                    with until(end):
                        findings = next(search, None)
                with until(end):
                    fuzzer.finish()
            except (OutOfTime, KeyboardInterrupt):
                result.broken_off = True
            result.events += fuzzer.last_events()
            result.totals = fuzzer.totals.copy()
            for proof in proofs.proofs:
                result.progress, result.claim = proof.stored(), proofs.claim(settings.target)
            self._add_edges(np.frombuffer(fuzzer.edge_map(), np.uint8), result)
            sites = ((pool.program.sites[number], tried) for number, tried in fuzzer.shared_sites())
            result.shared_lines = [
                SharedLine(site.file, site.line, site.function, tried)
                for site, tried in sites
                if site.line
            ]

    def _repeat_first_run(self, expected: FirstRun, fuzzer: Fuzzer, pool: ExecutorPool) -> bool:
        """Returns False on a machine where it ends otherwise, as for want of a data file."""
        seen = pool.run_to_end(FIBERS, b"", Schedule()).seen
        if self._stand_in and _first_run_of(seen) != expected:
            return False
        fuzzer.examine(seen)
        return True

    def _add_edges(self, edges: np.ndarray, result: JobResult) -> None:
        if (edges & ~self._edges_sent).any():
            self._edges_sent |= edges
            result.edges = self._edges_sent.tobytes()


def _first_run_of(seen: Observation) -> FirstRun:
    return FirstRun(int(seen.outcome), seen.code, bool(seen.result["threads"]))


def _advance(
    fuzzer: Fuzzer, proofs: Proofs, budget: Budget, job: Job, result: JobResult
) -> Iterator[list[Event]]:
    """Searches, adding to `result` as it goes. Yields the new findings."""
    totals, end = fuzzer.totals, time.monotonic() + job.seconds
    last_news = explored = 0
    told = {each.id for each in job.findings}
    is_asked = bool(job.settings and job.settings.exhaustive)
    while runs := budget.runs_left(
        totals, last_news, UNLIMITED if is_asked and proofs else explored
    ):
        known = totals.interleavings
        news = fuzzer.advance_among(proofs, runs)
        result.events += news
        found = {
            each.finding.id: each
            for each in news
            if isinstance(each, Found) and isinstance(each.finding, Finding)
        }
        if found.keys() - told:
            told.update(found)
            yield [*found.values()]
        explored = sum(each.runs for each in proofs.proofs)
        last_news = totals.runs - explored if totals.interleavings > known else last_news
        has_ended = totals.runs > totals.outcomes["timed_out"] + totals.outcomes["stopped"]
        if (has_ended and not totals.threaded_runs) or any(
            isinstance(each, Doubt) and each.final for each in news
        ):
            break
        if proofs.proofs and proofs.is_over(totals.runs, totals.cost, has_limit=True):
            result.stop = "done"
            break
        if totals.runs > job.least_runs and time.monotonic() >= end:
            result.stop = "time"
            break
    else:
        result.stop = "spent" if budget.is_spent(totals) else "stale"


class OwnWorker:
    """A single worker, which runs in the coordinator's process."""

    turn_seconds = 0.0
    turn_bytes = TURN_BYTES

    def __init__(self) -> None:
        self.worker = SuiteWorker()
        self._joined = False
        self._turn: Turn | None = None

    def send(self, worker: int, turn: Turn) -> None:
        """Keeps the turn for `receive` to run."""
        self._turn = turn

    def receive(self, timeout: float, *, may_start: bool) -> list[tuple[int, Message]]:
        """Runs the turn that was sent last."""
        turn, self._turn = self._turn, None
        joined, self._joined = self._joined, True
        return [(0, self.worker.run_turn(turn))] if turn else [] if joined else [(0, Joined())]

    def close(self) -> None:
        """Ends the worker."""
        self.worker.close()


def serve_jobs(connection: Connection) -> None:
    """Carries out jobs until the connection ends."""
    with closing(SuiteWorker(connection)) as worker, suppress(EOFError):
        while True:
            connection.send(worker.run_turn(connection.recv()))
