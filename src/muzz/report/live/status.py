"""The live status of a campaign: a dashboard on a terminal, plain lines anywhere else."""

import time
from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Self

from muzz.campaign.events import Started, Totals
from muzz.findings.kinds import Kind
from muzz.findings.model import Finding
from muzz.report.explanation import headline
from muzz.report.live.progress import progress
from muzz.report.live.starts import StartsView
from muzz.report.terminal import console, show
from muzz.report.wording import counted, duration, share, tally

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

REDRAW_SECONDS = 0.25
"""Often enough to look live, and seldom enough that drawing takes little from the search."""
# In a log the gap between lines doubles from the first of these to the second.
FIRST_LINE_SECONDS = 1.0
LONGEST_SILENCE_SECONDS = 60.0
SPEED_SAMPLES = 32
"""Enough to fill the dashboard's sparkline."""


def print_notice(text: str) -> None:
    """Tell the user something on standard error."""
    show([[("Note: ", "yellow"), text]], stderr=True)


class Status:
    """Follows a search. A thread draws the dashboard, so that it moves even during a long run."""

    def __init__(
        self, title: str, *, max_seconds: float | None = None, max_runs: int | None = None
    ) -> None:
        """The limits are counted from the totals of the first `update`."""
        self._title = title
        self._max_seconds = max_seconds
        self._max_runs = max_runs
        self._kinds: dict[str, Kind] = {}
        self._live: Live | None = None
        self._first: tuple[int, float] | None = None
        self._last = 0, 0.0
        self._speeds: deque[float] = deque(maxlen=SPEED_SAMPLES)
        self._reach = 0, 0
        self._news_seconds = 0.0
        self._gap = FIRST_LINE_SECONDS
        self._due = 0.0
        self._starts = StartsView()
        self._shown = Totals(), 1
        self._moved_at = time.monotonic()

    def __enter__(self) -> Self:
        screen = console(stderr=True)
        if screen.is_interactive:
            from rich.live import Live

            self._live = Live(
                console=screen,
                get_renderable=self._dashboard,
                refresh_per_second=1 / REDRAW_SECONDS,
                transient=True,
                redirect_stdout=console().is_terminal,
            )
            self._live.start()
        else:
            show([[f"Searching {self._title}"]], stderr=True)
            self._due = time.monotonic() + self._gap
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def busy(self, title: str) -> AbstractContextManager[object]:
        """Show a bar on a terminal for as long as the block lasts, and nothing in a log."""
        return progress(title) if console(stderr=True).is_interactive else nullcontext()

    def known(self, findings: Iterable[Finding]) -> None:
        """Count findings of earlier searches, without announcing them."""
        self._kinds.update((finding.id, finding.kind) for finding in findings)

    def found(self, finding: Finding, path: Path) -> None:
        """Announce a finding, unless it is known."""
        if finding.id not in self._kinds:
            self.known([finding])
            show([["Found ", *headline(finding)], [(f"  kept in {path}", "dim")]], stderr=True)

    def notice(self, text: str) -> None:
        """Say something that stays on the screen."""
        print_notice(text)

    def started(self, started: Started, total: int) -> None:
        """Say how a starting input ended."""
        if lines := list(self._starts.lines(started, total)):
            show(lines, stderr=True)

    def update(self, totals: Totals, workers: int = 1) -> None:
        """Take the campaign's totals, and draw them if that is due."""
        if self._first is None:
            self._first = self._last = totals.runs, totals.seconds
        now = time.monotonic()
        if totals.runs != self._shown[0].runs:
            self._moved_at = now
        self._shown = totals, workers
        if now < self._due:
            return
        if self._live:
            self._measure(totals)
            self._due = now + REDRAW_SECONDS
        elif totals.seconds - self._last[1] >= FIRST_LINE_SECONDS / 2:
            # Time spent confirming and shrinking moves the clock, and none of these figures.
            self._measure(totals)
            show([[self._line(totals)]], stderr=True)
            # A log of days stays readable, and a short run still shows that it is alive.
            self._gap = min(2 * self._gap, LONGEST_SILENCE_SECONDS)
            self._due = now + self._gap

    def _dashboard(self) -> "RenderableType":
        """Called from the drawing thread, so it copies what the search may change meanwhile."""
        from muzz.report.live.dashboard import dashboard

        totals, workers = self._shown
        return dashboard(
            self._title,
            totals,
            speeds=tuple(self._speeds),
            kinds=tuple(self._kinds.values()),
            workers=workers,
            done=self._done(totals),
            quiet_seconds=totals.seconds - self._news_seconds,
            busy_seconds=time.monotonic() - self._moved_at,
        )

    def _measure(self, totals: Totals) -> None:
        runs, seconds = self._last
        if totals.runs > runs and totals.seconds > seconds:
            self._speeds.append((totals.runs - runs) / (totals.seconds - seconds))
            self._last = totals.runs, totals.seconds
        if (totals.edges, totals.interleavings) != self._reach:
            self._reach = totals.edges, totals.interleavings
            self._news_seconds = totals.seconds

    def _done(self, totals: Totals) -> float | None:
        """The share of the nearer limit that is used up, if there is a limit."""
        runs, seconds = self._first or (0, 0.0)
        spent = (totals.runs - runs, self._max_runs), (totals.seconds - seconds, self._max_seconds)
        return max((used / limit for used, limit in spent if limit), default=None)

    def _line(self, totals: Totals) -> str:
        return (
            f"[{duration(round(totals.seconds))}] {counted(totals.runs, 'run')}, "
            f"{self._speeds[-1] if self._speeds else 0:,.0f}/s; "
            f"{totals.edges:,} of {counted(totals.total_edges, 'edge')}, "
            f"{counted(totals.interleavings, 'interleaving')}; "
            f"{counted(totals.corpus, 'input')}, "
            f"{share(totals.threaded_corpus, totals.corpus)} threaded; "
            f"{tally(self._kinds.values())}"
        )
