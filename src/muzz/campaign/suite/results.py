"""Puts the results of jobs into the campaign's folder, and only then tells the user."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.events import Doubt, Found, Learned, Notice, Started, Totals
from muzz.campaign.folder import layout
from muzz.campaign.folder.coverage import Edges
from muzz.campaign.folder.layout import SharedLine, TestState
from muzz.campaign.folder.proofs import ProofStore
from muzz.campaign.folder.writer import Folder
from muzz.campaign.settings import Settings
from muzz.campaign.suite.jobs import JobResult
from muzz.campaign.suite.listing.cases import SuiteTest
from muzz.campaign.workers.recorder import SAVE_SECONDS
from muzz.findings.model import Finding
from muzz.findings.store import finding_of
from muzz.search.exhaustive.claim import combined
from muzz.search.exhaustive.proof import Progress


class Listener(Protocol):
    """Whoever shows the search to the user."""

    def found(self, finding: Finding, path: Path) -> None:
        """Called once for each bug."""

    def notice(self, text: str) -> None:
        """Called once for each text."""


class Results:
    """Keeps a `TestState` for each test, and the totals of all."""

    def __init__(
        self, folder: Folder, tests: list[SuiteTest], listener: Listener, settings: Settings
    ) -> None:
        self._folder, self._listener = folder, listener
        self._settings, self._proofs = settings, ProofStore(folder, settings)
        self._states = {test: _initial(test) for test in tests}
        self._pairs: dict[SuiteTest, bytes] = defaultdict(bytes)
        self._edges: dict[Program, Edges] = {}
        self._reached: dict[Program, int] = {}
        self._lines: list[SharedLine] = []
        self._began = self._save_due = time.monotonic()
        self.found = False
        """Whether this session has reported a finding that is not ignored."""
        state = folder.state
        state.tests, state.totals, state.history = list(self._states.values()), Totals(), []
        state.notices = []
        programs = {test.program for test in tests if test.program}
        state.totals.total_edges = sum(program.edges for program in programs)
        folder.keep_programs({program.digest for program in programs})

    def add(self, test: SuiteTest) -> None:
        """Takes on one more test."""
        self._states[test] = _initial(test)
        self._folder.state.tests = list(self._states.values())

    def skip(self, test: SuiteTest, reason: str) -> None:
        """Says why a test gets no verdict of its own."""
        self._states[test].skipped = reason

    def runs(self, test: SuiteTest) -> int:
        """How many runs a test has had."""
        return self._states[test].totals.runs

    def pairs(self, test: SuiteTest) -> bytes:
        """What its searches have learned of the sites at which its threads meet."""
        return self._pairs.get(test, b"")

    def progress(self, test: SuiteTest) -> Progress | None:
        """How far its exhaustive search has got. A strategy that the user chose leaves it none."""
        if not test.program or (self._settings.strategy and not self._settings.exhaustive):
            return None
        return self._proofs.get(test.program, test.target, b"")

    def findings(self, test: SuiteTest) -> list[Finding]:
        """The confirmed failures of a test."""
        known = self._folder.store.findings
        return [known[name] for name in self._states[test].failures if name in known]

    def has_failed(self, test: SuiteTest) -> bool:
        """Whether a test has a finding that is not ignored."""
        return any(map(self._folder.state.counts, self.findings(test)))

    def shrunk_ids(self) -> list[str]:
        """The findings of all tests that need no more shrinking."""
        return [name for name, each in self._folder.store.findings.items() if each.shrunk]

    def attribute(self, test: SuiteTest, finding: Finding) -> None:
        """Notes that a test shows a failure."""
        if finding.id not in (failures := self._states[test].failures):
            failures.append(finding.id)

    def doubt(self, test: SuiteTest, text: str) -> None:
        """Gives a reason why a test's verdict is inconclusive."""
        self._states[test].doubts.note(Doubt(text))

    def dispel(self, test: SuiteTest, text: str) -> None:
        """Takes back a `doubt`."""
        doubts = self._states[test].doubts
        doubts.texts = [each for each in doubts.texts if each != text]

    def take_findings(self, test: SuiteTest, result: JobResult) -> None:
        """Stores only the confirmed failures of a job."""
        totals = self._states[test].totals
        for event in result.events:
            if isinstance(event, Found) and isinstance(event.finding, Finding):
                self._store(test, event, totals.runs, totals.seconds)

    def take(self, test: SuiteTest, result: JobResult) -> bool:
        """Stores a job's result. Returns False if more search of the test would be of no use."""
        state, whole = self._states[test], self._folder.state.totals
        before = state.totals.runs, state.totals.seconds
        whole.interleavings += max(result.totals.interleavings - state.totals.interleavings, 0)
        whole.add_effort(result.totals)
        state.totals.add_effort(result.totals)
        state.totals.add_reach(result.totals)
        state.skipped = "It skipped itself." if result.skipped else ""
        self._lines += result.shared_lines
        if result.progress and test.program:
            state.claim = result.claim
            self._proofs.put(test.program, test.target, result.progress)
        if result.edges and test.program:
            self._add_edges(test.program, result.edges)
        for event in result.events:
            if isinstance(event, Found):
                self._store(test, event, *before)
            elif isinstance(event, Learned):
                self._pairs[test] += event.pairs
            elif isinstance(event, Notice):
                self._folder.add_notice(f"{test.name}: {event.text}")
            elif isinstance(event, Started):
                state.doubts.note(replace(event, name="this test"))
            else:
                state.doubts.note(event)
        if time.monotonic() >= self._save_due:
            self.save(wait=False)
        final = any(isinstance(each, Doubt) and each.final for each in result.events)
        return not (result.skipped or final)

    def close(self) -> None:
        """Brings every file up to date."""
        self._folder.release_reserve()
        self._folder.state.claim = combined([s.claim for s in self._states.values() if s.claim])
        self.save(wait=True)
        # Without --exhaustive each session judges the tests afresh.
        if self._settings.exhaustive:
            self._proofs.save()
        self._folder.add_shared_lines(self._lines)
        for program, edges in self._edges.items():
            edges.save(program.line_map)

    def _store(self, test: SuiteTest, found: Found, runs: int, seconds: float) -> None:
        own = finding_of(found.finding)
        # A cluster's worker may have had to use another working folder.
        target = replace(own.origin.target, directory=test.target.directory)
        item = found.changed(
            first_run=own.first_run + runs,
            first_seconds=own.first_seconds + seconds,
            origin=replace(own.origin, target=target),
        ).finding
        filed, new = self._folder.store.record(item)
        is_listed = finding_of(filed.item).id in self._states[test].failures
        self.attribute(test, finding_of(filed.item))
        if not is_listed:
            self.save(wait=True)
        if new and isinstance(filed.item, Finding) and self._folder.state.counts(filed.item):
            self.found = True
            self._listener.found(filed.item, filed.path)

    def _add_edges(self, program: Program, flags: bytes) -> None:
        if program not in self._edges:
            place = self._folder.instance / layout.PROGRAMS / program.digest
            (place / layout.PRIVATE).mkdir(parents=True, exist_ok=True)
            self._edges[program] = Edges(place, has_lines=True)
        self._reached[program] = self._edges[program].add(flags)
        self._folder.state.totals.edges = sum(self._reached.values())

    def save(self, *, wait: bool) -> None:
        """Stores the states. Unless `wait` is set, they are written in the background."""
        now = time.monotonic()
        self._folder.state.elapsed, self._save_due = now - self._began, now + SAVE_SECONDS
        self._folder.add_sample()
        self._folder.save(wait=wait)


def _initial(test: SuiteTest) -> TestState:
    program = Path(test.entry.command[0]).name if test.entry.command else ""
    state = TestState(name=test.name, program=program, skipped=test.left_out)
    if test.fault:
        state.doubts.note(Doubt(test.fault))
    return state
