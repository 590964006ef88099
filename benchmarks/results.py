"""A benchmark's outcome: a table with notes, and a plot of its main figures."""

import os
import resource
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import rich
from rich import box
from rich.table import Table
from rich.text import Text


class OtherLoad:
    """How many cores other programs have kept busy since this was made."""

    def __init__(self) -> None:
        self._start, self._used = time.monotonic(), self._others_seconds()

    def cores(self) -> float:
        return max(0, self._others_seconds() - self._used) / (time.monotonic() - self._start)

    @staticmethod
    def _others_seconds() -> float:
        machine = psutil.cpu_times()
        ours = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        busy = machine.user + machine.nice + machine.system
        return busy - sum(usage.ru_utime + usage.ru_stime for usage in ours)


@dataclass
class Result:
    name: str
    title: str
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: What the plot's logarithmic axis shows, and its points by series and then by row.
    axis: str = ""
    points: dict[str, dict[str, float]] = field(default_factory=dict)

    def add(self, *cells: object) -> None:
        """Add a row, and show it at once, since a benchmark takes minutes."""
        self.rows.append([_format(cell) for cell in cells])
        print("  ".join(self.rows[-1]), flush=True)

    def plot(self, series: str, row: str, value: float) -> None:
        self.points.setdefault(series, {})[row] = value

    def show(self) -> None:
        table = Table(*self.columns, title=self.title, box=box.SIMPLE_HEAD)
        for row in self.rows:
            table.add_row(*map(Text, row))
        rich.print(table)
        print(*self.notes, sep=os.linesep)

    def save(self, folder: Path) -> None:
        """Write the table as Markdown and the plot as SVG."""
        folder.mkdir(parents=True, exist_ok=True)
        rows = [self.columns, ["---"] * len(self.columns), *self.rows]
        lines = [f"| {' | '.join(row)} |" for row in rows]
        text = "\n".join([*lines, "", *(f"- {note}" for note in self.notes), ""])
        (folder / f"{self.name}.md").write_text(text)
        if self.points:
            self._draw(folder / f"{self.name}.svg")

    def _draw(self, path: Path) -> None:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        labels = list(dict.fromkeys(row for points in self.points.values() for row in points))
        figure = Figure(figsize=(8, 1.6 + 0.22 * len(labels)), layout="constrained")
        axes = figure.subplots()
        for (series, points), marker in zip(self.points.items(), "osD^vP", strict=False):
            rows = [labels.index(row) for row in points]
            axes.scatter(list(points.values()), rows, label=series, marker=marker, alpha=0.8)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xscale="log", xlabel=self.axis, ylim=(len(labels) - 0.5, -0.5))
        axes.grid(alpha=0.3)
        figure.legend(loc="outside upper center", ncols=len(self.points), frameon=False)
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": self.name}):
            figure.savefig(path, metadata={"Date": None})


def _format(cell: object) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, int | float):
        return f"{cell:,.0f}" if isinstance(cell, int) or cell >= 100 else f"{cell:.3g}"
    return str(cell)
