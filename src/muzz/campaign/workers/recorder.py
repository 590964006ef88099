"""Puts what workers report into the campaign's folder, and only then tells the user."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.afl.view import AflView
from muzz.campaign.events import Doubt, Found, Kept, Learned, Notice, Started, Totals
from muzz.campaign.folder.layout import SharedLine, State
from muzz.campaign.folder.writer import Folder
from muzz.campaign.workers.messages import TurnResult
from muzz.campaign.workers.starts import Starts
from muzz.campaign.workers.sync_log import Cursor, Offer, SyncLog
from muzz.errors import MuzzError
from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.store import finding_of

SAVE_SECONDS = 1.0
"""How often the totals are saved, and so how much counting a kill can lose."""
AFL_SECONDS = 5.0
"""How often AFL++'s statistics are written. Each time adds a line to `plot_data`."""
# A race may be on the list to ignore under a pair of its lines that has not met yet. That was the
# first pair that another search saw, so this one will most likely see it within so many runs.
_SPREADING_RUNS = 1000


class Listener(Protocol):
    """Whoever shows the campaign to the user."""

    def update(self, totals: Totals, workers: int) -> None:
        """Called after each turn. The seconds are wall-clock time, not summed over workers."""

    def found(self, finding: Finding, path: Path) -> None:
        """Called once for each bug."""

    def notice(self, text: str) -> None:
        """Called once for each text."""

    def started(self, started: Started, total: int) -> None:
        """Called for the first run of each of `total` starting inputs."""


class Recorder:
    """Keeps the folder, the totals and the log that workers share up to date."""

    def __init__(
        self,
        program: Program,
        folder: Folder,
        afl: AflView,
        listener: Listener,
        seeds: Mapping[bytes, Path],
    ) -> None:
        self._program = program
        self._folder = folder
        self._afl = afl
        self._listener = listener
        self._tried: dict[int, bool] = {}
        self._sharing_changed = False
        self._said: set[str] = set()
        self._save_due = self._afl_due = self._sample_due = 0.0
        self._started = folder.state.elapsed
        self._counted: dict[str, int] = {}
        """The findings that are not ignored, each with the run from which that is taken as sure."""
        self.recurred = False
        """Whether an earlier session's finding, which is not ignored, has shown again."""
        self.hopeless = False
        """Whether a worker has said that searching on is of no use."""
        self.starts = Starts(folder, seeds)

        self.sync_log = SyncLog()
        self.sync_log.inputs += self.starts.offers
        self.sync_log.findings += [(each, None) for each in folder.store.findings.values()]
        self.sync_log.add_pairs(folder.read_pairs())
        self._count_corpus()

    @property
    def found(self) -> bool:
        """Whether this session has reported a finding that is not ignored."""
        runs = self._folder.state.totals.runs
        return self.recurred or any(runs >= due for due in self._counted.values())

    def record(self, result: TurnResult, before: Totals, cursor: Cursor) -> None:
        """Stores the result of a turn. `before` is the worker's totals when the turn began."""
        totals = self._folder.state.totals
        others = totals.runs - before.runs, totals.seconds - before.seconds
        self._add_effort(result, before)
        unsaved = [_in_campaign_time(e, *others) for e in result.events if isinstance(e, Found)]
        try:
            self._keep(result, cursor)
            self._save_failures(unsaved, cursor)
        except (OSError, MuzzError):
            self._folder.release_reserve()
            with suppress(OSError, MuzzError):
                self._save_failures(unsaved, cursor)
            raise

    def notice(self, text: str, *, lasting: bool = True) -> None:
        """Shows a notice once. A `lasting` one is also stored for the report."""
        if text not in self._said:
            self._said.add(text)
            if lasting:
                self._folder.add_notice(text)
            self._listener.notice(text)

    def doubt(self, doubt: Doubt) -> None:
        """Stores a reason for an inconclusive verdict, and its input."""
        if doubt.data is not None:
            self._folder.queue.add_unless_known(doubt.data, self._folder.state.totals.runs)
            self._count_corpus()
            self.starts.suspect_again(doubt.data)
        self._folder.state.doubts.note(doubt)
        self.hopeless |= doubt.final
        self.notice(doubt.text, lasting=False)

    def tick(self, seconds: float, workers: int) -> None:
        """Saves and shows progress where that is due, `seconds` into this session's search."""
        self._folder.state.elapsed = self._started + seconds
        if seconds >= self._sample_due:
            # Coverage grows fastest at the start, so samples are closest together there.
            self._sample_due = seconds + min(SAVE_SECONDS, 0.01 + seconds / 4)
            self._folder.add_sample()
        now = time.monotonic()
        if now >= self._save_due:
            self._save_due = now + SAVE_SECONDS
            self._folder.save()
            self._save_sharing()
            self._folder.edges.save(self._program.line_map)
        if now >= self._afl_due and self._folder.queue.entries:
            self._afl_due = now + AFL_SECONDS
            self._afl.update()
        self._listener.update(_wall_clock_totals(self._folder.state), workers)

    def close(self) -> None:
        """Brings every file up to date."""
        self._folder.release_reserve()
        self._folder.add_sample()
        self._folder.save(wait=True)
        self._save_sharing()
        self._folder.edges.save(self._program.line_map)
        self._afl.update()

    def _add_effort(self, result: TurnResult, before: Totals) -> None:
        totals = self._folder.state.totals
        totals.add_effort(result.totals)
        totals.add_effort(before, -1)
        totals.add_reach(result.totals)
        if result.edges:
            totals.edges = max(totals.edges, self._folder.edges.add(result.edges))
        for site, tried in result.shared_sites:
            if site not in self._tried or tried > self._tried[site]:
                self._tried[site] = tried
                self._sharing_changed = True

    def _keep(self, result: TurnResult, cursor: Cursor) -> None:
        for event in result.events:
            match event:
                case Kept():
                    if self.sync_log.is_repeat(event.features, cursor.worker):
                        continue
                    entry = self._folder.queue.add(event, self._folder.state.totals.runs)
                    self._count_corpus()
                    # What was offered to one worker has been offered to all.
                    if entry and not event.offered:
                        self.sync_log.inputs.append(Offer(entry, finder=cursor.worker))
                case Learned():
                    if new := self.sync_log.add_pairs(event.pairs, cursor):
                        self._folder.add_pairs(new)
                case Notice():
                    self.notice(event.text)
                case Doubt():
                    self.doubt(event)
                case Started():
                    if self.starts.note(event):
                        self._listener.started(event, len(self.starts))

    def _save_failures(self, unsaved: list[Finding | Unconfirmed], cursor: Cursor) -> None:
        """Saves failures. Each leaves `unsaved` once saved, so that an error can be retried."""
        if unsaved:
            self._folder.save(wait=True)
        while unsaved:
            filed, new = self._folder.store.record(unsaved[0])
            told = unsaved.pop(0)
            if isinstance(filed.item, Unconfirmed):
                self.notice(f"A failure is unconfirmed. It is kept in {filed.path}", lasting=False)
            elif isinstance(told, Finding):
                self.sync_log.add_finding(filed.item, cursor.worker)
                state = self._folder.state
                if not state.counts(filed.item):
                    self._counted.pop(filed.item.id, None)
                elif new:
                    may_be_listed = filed.item.kind == "race" and bool(state.ignored)
                    self._counted[filed.item.id] = (
                        state.totals.runs + _SPREADING_RUNS * may_be_listed
                    )
                    self._listener.found(filed.item, filed.path)
                self._afl.add_finding(filed.item)

    def _count_corpus(self) -> None:
        totals, queue = self._folder.state.totals, self._folder.queue
        totals.corpus, totals.threaded_corpus = len(queue.entries), queue.threaded

    def _save_sharing(self) -> None:
        if self._sharing_changed:
            self._sharing_changed = False
            sites = ((self._program.sites[number], tried) for number, tried in self._tried.items())
            self._folder.add_shared_lines(
                SharedLine(site.file, site.line, site.function, tried)
                for site, tried in sites
                if site.line
            )


def _wall_clock_totals(state: State) -> Totals:
    """The totals with wall-clock times, in which workers that run side by side count once."""
    totals = state.totals
    sanitizing = totals.sanitizer_seconds * state.elapsed / (totals.seconds or 1)
    return replace(totals, seconds=state.elapsed, sanitizer_seconds=sanitizing)


def _in_campaign_time(found: Found, runs: int, seconds: float) -> Finding | Unconfirmed:
    """The failure, with its first run and time counted over the campaign and not one worker."""
    own = finding_of(found.finding)
    return found.changed(
        first_run=own.first_run + runs, first_seconds=own.first_seconds + seconds
    ).finding
