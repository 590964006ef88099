"""Puts what workers report into the campaign's folder, and only then tells the user."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.afl.view import AflView
from muzz.campaign.events import Found, Kept, Learned, Notice, Totals
from muzz.campaign.folder.layout import SharedLine, State
from muzz.campaign.folder.writer import Folder
from muzz.campaign.workers.messages import Report
from muzz.campaign.workers.sync_log import Bookmark, Offer, SyncLog
from muzz.errors import MuzzError
from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.store import finding_of

SAVE_SECONDS = 1.0
AFL_SECONDS = 5.0


class Listener(Protocol):
    """Whoever shows the campaign to the user."""

    def update(self, totals: Totals, workers: int) -> None:
        """Called after each turn, with seconds by the clock."""

    def found(self, finding: Finding, path: Path) -> None:
        """Called once for each bug."""

    def notice(self, text: str) -> None:
        """Called once for each text."""


class Recorder:
    """Keeps the folder, the totals and the workers' common knowledge up to date."""

    def __init__(self, program: Program, folder: Folder, afl: AflView, listener: Listener) -> None:
        self._program = program
        self._folder = folder
        self._afl = afl
        self._listener = listener
        self._edges = 0
        self._tried: dict[int, bool] = {}
        self._sharing_changed = False
        self._said: set[str] = set()
        self._save_due = self._afl_due = self._sample_due = 0.0
        self._started = folder.state.elapsed
        self.found = False
        """Whether this session has reported a finding."""

        self.sync_log = SyncLog()
        self.sync_log.inputs += [Offer(entry, keep=True) for entry in folder.queue.entries]
        self.sync_log.findings += [(each, None) for each in folder.ledger.findings.values()]
        self.sync_log.add_pairs(folder.read_pairs())
        self._count_corpus()

    def absorb(self, report: Report, before: Totals, bookmark: Bookmark) -> None:
        """Takes in a turn of a worker, whose totals had been `before`."""
        totals = self._folder.state.totals
        others = totals.runs - before.runs, totals.seconds - before.seconds
        self._add_effort(report, before)
        unsaved = [_placed(e, *others) for e in report.events if isinstance(e, Found)]
        try:
            self._keep(report, bookmark)
            self._file(unsaved, bookmark)
        except (OSError, MuzzError):
            self._folder.release_reserve()
            with suppress(OSError, MuzzError):
                self._file(unsaved, bookmark)
            raise

    def notice(self, text: str, *, lasting: bool = True) -> None:
        """Tells the user, and if it is `lasting` the readers of the report."""
        if text not in self._said:
            self._said.add(text)
            if lasting:
                self._folder.add_notice(text)
            self._listener.notice(text)

    def tick(self, seconds: float, workers: int) -> None:
        """Does whatever is due after `seconds` of this session's search."""
        self._folder.state.elapsed = self._started + seconds
        if seconds >= self._sample_due:
            # Most of what a search reaches, it reaches in its first moments.
            self._sample_due = seconds + min(SAVE_SECONDS, 0.01 + seconds / 4)
            self._folder.add_sample()
        now = time.monotonic()
        if now >= self._save_due:
            self._save_due = now + SAVE_SECONDS
            self._folder.save()
            self._save_sharing()
        if now >= self._afl_due and self._folder.queue.entries:
            self._afl_due = now + AFL_SECONDS
            self._afl.update()
        self._listener.update(_by_the_clock(self._folder.state), workers)

    def close(self) -> None:
        """Brings every file up to date."""
        self._folder.release_reserve()
        self._folder.add_sample()
        self._folder.save(wait=True)
        self._save_sharing()
        self._afl.update()

    def _add_effort(self, report: Report, before: Totals) -> None:
        totals, now = self._folder.state.totals, report.totals
        totals.runs += now.runs - before.runs
        totals.threaded_runs += now.threaded_runs - before.threaded_runs
        totals.crashes += now.crashes - before.crashes
        totals.threaded_crashes += now.threaded_crashes - before.threaded_crashes
        totals.seconds += now.seconds - before.seconds
        totals.sanitizer_runs += now.sanitizer_runs - before.sanitizer_runs
        totals.sanitizer_seconds += now.sanitizer_seconds - before.sanitizer_seconds
        totals.edges = max(totals.edges, now.edges)
        totals.total_edges = max(totals.total_edges, now.total_edges)
        totals.interleavings = max(totals.interleavings, now.interleavings)
        if report.edges:
            self._edges |= report.edges
            totals.edges = max(totals.edges, self._edges.bit_count())
        for site, tried in report.shared_sites:
            if site not in self._tried or tried > self._tried[site]:
                self._tried[site] = tried
                self._sharing_changed = True

    def _keep(self, report: Report, bookmark: Bookmark) -> None:
        for event in report.events:
            match event:
                case Kept():
                    if self.sync_log.is_repeat(event.features, bookmark.worker):
                        continue
                    entry = self._folder.queue.add(event, self._folder.state.totals.runs)
                    self._count_corpus()
                    # What was offered to one worker has been offered to all.
                    if entry and not event.offered:
                        self.sync_log.inputs.append(Offer(entry, finder=bookmark.worker))
                case Learned():
                    if new := self.sync_log.add_pairs(event.pairs, bookmark):
                        self._folder.add_pairs(new)
                case Notice():
                    self.notice(event.text)

    def _file(self, unsaved: list[Finding | Unconfirmed], bookmark: Bookmark) -> None:
        """Takes from `unsaved` what it has saved."""
        if unsaved:
            self._folder.save(wait=True)
        while unsaved:
            filed, new = self._folder.ledger.record(unsaved[0])
            told = unsaved.pop(0)
            if isinstance(filed.item, Unconfirmed):
                self.notice(f"A failure did not recur. It is kept in {filed.path}", lasting=False)
            elif isinstance(told, Finding):
                self.sync_log.add_finding(filed.item, bookmark.worker)
                if new:
                    self.found = True
                    self._listener.found(filed.item, filed.path)
                self._afl.add_finding(filed.item)

    def _count_corpus(self) -> None:
        totals, queue = self._folder.state.totals, self._folder.queue
        totals.corpus, totals.threaded_corpus = len(queue.entries), queue.threaded

    def _save_sharing(self) -> None:
        if self._sharing_changed:
            self._sharing_changed = False
            lines: dict[tuple[str, int], SharedLine] = {}
            # A line is tried when all of its sites are: one that is not comes last.
            for number, tried in sorted(self._tried.items(), key=lambda item: not item[1]):
                site = self._program.sites[number]
                if site.line:
                    line = SharedLine(site.file, site.line, site.function, tried)
                    lines[site.file, site.line] = line
            self._folder.add_shared_lines(lines.values())


def _by_the_clock(state: State) -> Totals:
    """For watching, workers that run side by side take one second a second."""
    totals = state.totals
    sanitizing = totals.sanitizer_seconds * state.elapsed / (totals.seconds or 1)
    return replace(totals, seconds=state.elapsed, sanitizer_seconds=sanitizing)


def _placed(found: Found, runs: int, seconds: float) -> Finding | Unconfirmed:
    """With its first sighting counted from the start of the campaign, not of its worker."""
    own = finding_of(found.finding)
    return found.changed(
        first_run=own.first_run + runs, first_seconds=own.first_seconds + seconds
    ).finding
