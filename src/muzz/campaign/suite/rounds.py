"""Decides which test is searched when, and for how long.

Every test first gets one run, so that none waits for another's search to have its verdict. Those
that start a thread or do not pass are then searched in rounds. By default there is one round.

Under -V a job that overruns its share of the time, as one that waits out a hang does, is broken
off. It is made again when the other tests have had their turn, with a share of what they left.
"""

import dataclasses
import math
import time
from dataclasses import dataclass

from msgspec.structs import replace

from muzz.campaign.deadline import Deadlines
from muzz.campaign.events import Totals
from muzz.campaign.settings import Settings
from muzz.campaign.suite.budget import ENOUGH_RUNS, UNLIMITED, Budget
from muzz.campaign.suite.dispatch import Dispatcher
from muzz.campaign.suite.jobs import FirstRun, Job, JobResult
from muzz.campaign.suite.listing.cases import SuiteTest, Tell
from muzz.campaign.suite.results import Results
from muzz.campaign.workers.coordinator import Limits, vary_seed
from muzz.runtime.protocol import Outcome

# However small its share, a job gets this long. Starting a program's processes takes about that.
_LEAST_SECONDS = 2.0
# The first runs together may take this much of the time.
_FIRST_RUNS_SHARE = 0.5
# A run that is checked for races and switches often takes some times as long as the first.
_CHECKED_SLOWDOWN = 3
_MORE_TIME = "Allow more with -V, or choose fewer tests with -R."
_NOT_SEARCHED = (
    f"It starts threads, but the search ended before it tried enough schedules. {_MORE_TIME}"
)
_NOT_EXAMINED = (
    f"Its first run did not pass, and the search ended before that was looked into. {_MORE_TIME}"
)


@dataclass(frozen=True)
class Workforce:
    """Where jobs go."""

    local: Dispatcher
    remote: Dispatcher | None = None


@dataclass
class _Search:
    """What one round of a test's search leaves for the next."""

    first_run: FirstRun
    suspect: bool
    cost: int
    """That of the first run."""
    has_skippable_prologue: bool
    budget: Budget | None = None
    rounds: int = 0
    at_home: bool = False
    """It cannot be searched on the cluster."""
    unsettled: JobResult | None = None
    """The result of work that a later job takes up again. It is stored if none gets that far."""
    is_postponed: bool = False
    """Its last job was broken off, and is to be made again."""

    @property
    def doubt(self) -> str:
        """What keeps the test from passing until it has been searched."""
        return _NOT_EXAMINED if self.suspect else _NOT_SEARCHED

    @property
    def urgency(self) -> tuple[bool, bool, int]:
        """In case time runs out: first what has failed, then what is quick, last what may hang."""
        return self.first_run.outcome > Outcome.LIVELOCK, not self.suspect, self.cost


class Rounds:
    """Searches some tests, until `end` of `time.monotonic` at the latest."""

    def __init__(
        self,
        workforce: Workforce,
        results: Results,
        settings: Settings,
        limits: Limits,
        deadlines: Deadlines,
    ) -> None:
        self._workforce, self._results, self._settings = workforce, results, settings
        self._limits, self._deadlines = limits, deadlines
        self._searches: dict[SuiteTest, _Search] = {}
        self._end = math.inf
        self._overtime = (
            deadlines.search - time.monotonic() - limits.seconds if limits.seconds else math.inf
        )

    def run(self, tests: list[SuiteTest], end: float, tell: Tell) -> None:
        """Rounds after the first are begun only before `end`."""
        self._searches, self._end = {}, end
        try:
            self._run_each_once(tests, tell)
            while self._searches and not self.stopping():
                self._round(tell)
        finally:
            for test, search in self._searches.items():
                if search.unsettled:
                    self._settle(test, search.unsettled)

    def stopping(self) -> bool:
        """Whether to begin no more jobs."""
        return time.monotonic() >= self._deadlines.search or (
            self._limits.stop_on_finding and self._results.found
        )

    def _run_each_once(self, tests: list[SuiteTest], tell: Tell) -> None:
        results = self._workforce.local.run(tests, self._first_job, self.stopping)
        failing: dict[SuiteTest, list[SuiteTest]] = {}
        for done, (test, result) in enumerate(results, 1):
            tell("Running each test once", done, len(tests))
            self._take_first_run(test, result)
            if result.fails_alone and test.whole:
                failing.setdefault(test.whole, []).append(test)
        for whole, result in self._workforce.local.run(failing, self._first_job, self.stopping):
            self._join_dependent_cases(whole, result, failing[whole])
        self._results.save(wait=True)
        threaded = sum(search.first_run.threaded for search in self._searches.values())
        for test, search in self._searches.items():
            search.budget = Budget.first(threaded, test.siblings)

    def _round(self, tell: Tell) -> None:
        searches = self._searches
        postponed = [test for test in searches if searches[test].is_postponed]
        due = sorted(postponed, key=self._results.has_failed)
        due = due or sorted(searches, key=lambda test: searches[test].urgency)
        local, remote = self._workforce.local, self._workforce.remote
        at_home = [test for test in due if not remote or self._searches[test].at_home]
        away = [test for test in due if remote and not self._searches[test].at_home]
        done = 0
        for dispatcher, tests in ((local, at_home), (remote or local, away)):
            tell("Searching the tests that start threads or fail", done, len(due))
            for test, result in dispatcher.run(tests, self._search_job, self.stopping):
                if result.is_paused:
                    self._results.take_findings(test, result)
                    continue
                done += 1
                tell("Searching the tests that start threads or fail", done, len(due))
                self._take_search(test, result)
        if time.monotonic() >= self._end:
            self._searches = {
                test: each
                for test, each in searches.items()
                if each.is_postponed or not each.rounds
            }

    def _first_job(self, test: SuiteTest, share: float) -> Job:
        return Job(
            program=test.program,
            settings=replace(self._settings, target=test.target),
            seconds=(self._end - time.monotonic()) * share * _FIRST_RUNS_SHARE,
            seconds_left=self._deadlines.work - time.monotonic(),
        )

    def _take_first_run(self, test: SuiteTest, result: JobResult) -> None:
        is_open = self._results.take(test, result)
        first = result.first_run
        test.target = replace(test.target, skips_sleeps=result.skips_sleeps)
        if is_open and first and (result.suspect or (first.threaded and not _crashes(first))):
            search = self._searches[test] = _Search(
                first,
                result.suspect,
                result.totals.cost,
                result.has_skippable_prologue,
                at_home=result.suspect,
            )
            if test.target.adapts_timeout:
                test.target = test.target.allowing(_CHECKED_SLOWDOWN * search.cost / 1e9)
            if result.unconfirmed:
                search.unsettled = JobResult(events=result.unconfirmed, totals=Totals())
            self._results.doubt(test, search.doubt)

    def _join_dependent_cases(
        self, whole: SuiteTest, result: JobResult, failing: list[SuiteTest]
    ) -> None:
        """A case may rely on what earlier ones leave behind. The project never runs it alone."""
        if result.failed_cases is None:
            return
        names = set(result.failed_cases)
        dependent = [test for test in failing if names.isdisjoint(test.spellings)]
        for test in dependent:
            del self._searches[test]
            self._results.skip(
                test, f"It passes only among the other cases, so it is searched in {whole.name}."
            )
        if dependent:
            self._results.add(whole)
            self._take_first_run(whole, result)

    def _search_job(self, test: SuiteTest, share: float) -> Job:
        search, results, now = self._searches[test], self._results, time.monotonic()
        budget, first = search.budget, search.first_run
        assert budget
        is_over = first.outcome <= Outcome.LIVELOCK
        if is_over and not first.threaded:
            budget = dataclasses.replace(budget, runs=0)
        elif self._limits.runs is not None:
            runs = self._limits.runs - results.runs(test)
            budget = dataclasses.replace(budget, patience=UNLIMITED, runs=runs)
        settings = self._settings
        is_remote = self._workforce.remote and not search.at_home
        return Job(
            program=test.program,
            settings=replace(
                settings,
                target=test.target,
                seed=vary_seed(settings.seed, f"{test.name} {search.rounds}"),
                # A bug that another test has shown is confirmed again, but not shrunk again.
                ignored=(*settings.ignored, *results.shrunk_ids()),
            ),
            budget=budget,
            repeats=first if is_remote or (is_over and search.suspect) else None,
            has_skippable_prologue=search.has_skippable_prologue and not is_remote,
            progress=results.progress(test) if budget.runs else None,
            pairs=results.pairs(test),
            findings=results.findings(test),
            least_runs=search.unsettled.totals.runs if search.unsettled else 0,
            seconds=(self._end - now) * share,
            seconds_left=min(self._allowance(search, share), self._deadlines.work - now),
        )

    def _allowance(self, search: _Search, share: float) -> float:
        """After how many seconds a job is broken off."""
        left = self._end - time.monotonic()
        if share == 1:
            seconds = left + 2 * self._overtime
        elif search.is_postponed:
            seconds = (left + self._overtime) * share
        else:
            # As if it were two jobs, so that it can confirm what it finds at the end of its share.
            seconds = left * 2 * share / (1 + share)
        return max(seconds, _LEAST_SECONDS)

    def _take_search(self, test: SuiteTest, result: JobResult) -> None:
        search, limits = self._searches[test], self._limits
        if result.displaced:
            search.at_home = True
            return
        if result.broken_off:
            self._results.take_findings(test, result)
            if search.unsettled and _progress(search.unsettled) >= _progress(result):
                result = search.unsettled
            if not search.is_postponed:
                search.unsettled, search.is_postponed = result, True
                return
        is_open = self._settle(test, result) and result.totals.threaded_runs > 0
        is_open &= result.stop != "done"
        assert search.budget
        search.budget = search.budget.next(stale=result.stop == "stale")
        search.rounds += 1
        if limits.runs is not None:
            is_open &= self._results.runs(test) < limits.runs
        else:
            # With time to spare, it goes to the tests whose verdict it may still change.
            is_open &= limits.seconds is not None and not self._results.has_failed(test)
        if not is_open:
            del self._searches[test]

    def _settle(self, test: SuiteTest, result: JobResult) -> bool:
        """Stores the result of a search. Returns False if more of it would be of no use."""
        search, results = self._searches[test], self._results
        search.unsettled, search.is_postponed = None, False
        is_open = results.take(test, result)
        results.dispel(test, search.doubt)
        search.suspect &= result.broken_off and not result.totals.runs
        least = min(ENOUGH_RUNS, self._limits.runs or UNLIMITED)
        if is_open and (result.broken_off or result.stop == "time") and results.runs(test) < least:
            results.doubt(test, search.doubt)
        return is_open


def _progress(result: JobResult) -> tuple[int, int]:
    return result.totals.runs, len(result.events)


def _crashes(first: FirstRun) -> bool:
    """Of a run that is no suspect, this means that the test is meant to."""
    return bool(first.outcome == Outcome.CRASH)
