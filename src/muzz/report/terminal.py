"""Writes styled lines, in which nothing is ever taken for markup or an escape sequence."""

from collections.abc import Iterable
from functools import cache

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from muzz.report.printable import one_line

Line = list[str | tuple[str, str]]
"""Pieces of text, each plain or with the name of a style."""


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Leave it to the caller: Rich would exit with status 1, which here means a finding."""
        raise BrokenPipeError


@cache
def console(*, stderr: bool = False) -> Console:
    """The one console of a stream. It colours only on a terminal, and heeds NO_COLOR."""
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show(lines: Iterable[Line], *, stderr: bool = False) -> None:
    """Print lines, leaving long ones for the terminal to wrap so that they can be copied."""
    console(stderr=stderr).print(Segments(_segments(lines)), crop=False, end="")


def plain(lines: Iterable[Line]) -> str:
    """The same lines without their styles."""
    return "".join(segment.text for segment in _segments(lines))


def _segments(lines: Iterable[Line]) -> Iterable[Segment]:
    for line in lines:
        for piece in line:
            text, style = (piece, "") if isinstance(piece, str) else piece
            yield Segment(one_line(text), Style.parse(style) if style else None)
        yield Segment.line()
