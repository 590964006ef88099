"""Draws the panel that a terminal shows during a search."""

from collections.abc import Collection, Sequence

from rich.console import RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from muzz.campaign.events import Totals
from muzz.findings.kinds import Kind
from muzz.report.printable import one_line
from muzz.report.terminal import console
from muzz.report.wording import counted, duration, share, tally

_BAR_WIDTH = 20
_LEVELS = "▁▂▃▄▅▆▇█"


def dashboard(
    title: str,
    totals: Totals,
    *,
    speeds: Sequence[float],
    kinds: Collection[Kind],
    workers: int,
    done: float | None,
    quiet_seconds: float,
    busy_seconds: float,
) -> Panel:
    """The panel. `speeds` are the latest in runs a second, and `done` is the share of the limit.

    `busy_seconds` have passed since the count of runs last changed.
    """
    rows: list[tuple[str, str, RenderableType]] = [
        (
            "Search",
            f"{duration(round(totals.seconds))}, {counted(totals.runs, 'run')}",
            Text("Ctrl-C stops", "dim") if done is None else _bar(done, 1),
        ),
        (
            "Speed",
            f"{speeds[-1] if speeds else 0:,.0f} runs a second"
            + (f" on {workers} workers" if workers > 1 else ""),
            _sparkline(speeds),
        ),
        (
            "Coverage",
            f"{totals.edges:,} of {counted(totals.total_edges, 'edge')}",
            _bar(totals.edges, totals.total_edges),
        ),
        (
            "Schedules",
            counted(totals.interleavings, "interleaving"),
            Text(f"last news {duration(round(quiet_seconds))} ago", "dim"),
        ),
        (
            "Inputs",
            f"{totals.corpus:,}, of which {share(totals.threaded_corpus, totals.corpus)} "
            "start threads",
            _bar(totals.threaded_corpus, totals.corpus),
        ),
    ]
    grid = Table.grid(padding=(0, 2), expand=True)
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(ratio=1)
    grid.add_column(width=_BAR_WIDTH, no_wrap=True)
    for row in rows:
        grid.add_row(*row)
    grid.add_row("Result", Text(tally(kinds), "bold red" if kinds else "green"), "")
    heading = Text(f"muzz: {one_line(title)}", "bold")
    busy = f"In a long run, or confirming or shrinking a failure, for {duration(int(busy_seconds))}"
    return Panel(
        grid,
        title=heading,
        title_align="left",
        subtitle=Text(busy) if busy_seconds >= 1 else None,
        subtitle_align="left",
        border_style="dim",
        width=80,
    )


def _bar(part: float, whole: float) -> ProgressBar:
    return ProgressBar(whole or 1, part, complete_style="cyan", finished_style="cyan")


def _sparkline(speeds: Sequence[float]) -> Text:
    recent = list(speeds)[-_BAR_WIDTH:]
    peak = max(recent, default=0)
    if peak <= 0 or console(stderr=True).options.ascii_only:
        return Text()
    top = len(_LEVELS) - 1
    return Text("".join(_LEVELS[round(top * max(each, 0) / peak)] for each in recent), "cyan")
