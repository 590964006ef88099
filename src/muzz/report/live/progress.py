"""Shows how a long step is getting on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Protocol

from muzz.report.printable import one_line
from muzz.report.terminal import console, show

_LOG_SECONDS = 30


class Tell(Protocol):
    """Says what is being done now, and how many of how many parts are finished."""

    def __call__(self, text: str, done: int = 0, total: int | None = None) -> None: ...


@contextmanager
def progress(title: str) -> Iterator[Tell]:
    """Shows a bar on standard error while a step lasts. In a log, prints each new text once."""
    if console(stderr=True).is_interactive:
        with _bar(title) as tell:
            yield tell
    else:
        _say_once(title)
        yield _Log()


@contextmanager
def _bar(title: str) -> Iterator[Tell]:
    from rich import progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(one_line(title), total=None)

        def tell(text: str, done: int = 0, total: int | None = None) -> None:
            # `update` cannot reset the total to None.
            bar.tasks[task].total = total
            bar.update(task, description=one_line(text), completed=done)

        yield tell


class _Log:
    """Beside each new text it prints the count now and then, to show that the step goes on."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _LOG_SECONDS

    def __call__(self, text: str, done: int = 0, total: int | None = None) -> None:
        _say_once(text)
        if done and total and time.monotonic() >= self._due:
            self._due = time.monotonic() + _LOG_SECONDS
            show([[f"  {done:,} of {total:,} done"]], stderr=True)


@cache
def _say_once(text: str) -> None:
    show([[text]], stderr=True)
