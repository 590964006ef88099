"""Lays out the plots of a campaign's history."""

import math
from dataclasses import dataclass
from itertools import pairwise

from muzz.campaign.folder.layout import Sample

# The size is in SVG units, which the page scales to the room that it has.
WIDTH = 280
HEIGHT = 110
# Speed over very short spans is mostly noise, so it is averaged over at most this many spans.
SPEED_POINTS = 60
_TIME_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_MAGNITUDES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Plot:
    """A line and its axes, in a box of WIDTH by HEIGHT whose origin is at the top left."""

    title: str
    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plots(history: list[Sample]) -> list[Plot]:
    """Coverage, interleavings and speed over time; nothing if no time has passed."""
    samples = [Sample(0, 0, 0, 0, 0), *(sample for sample in history if sample.seconds > 0)]
    if len(samples) < 2:
        return []
    coarse = samples[:: -math.ceil(len(samples) / SPEED_POINTS)][::-1]
    speeds = [
        (moment, (after.runs - before.runs) / (after.seconds - before.seconds))
        for before, after in pairwise(coarse)
        if after.seconds > before.seconds
        for moment in (before.seconds, after.seconds)
    ]
    series: dict[str, list[tuple[float, float]]] = {
        "Edges covered": [(each.seconds, each.edges) for each in samples],
        "Interleavings seen": [(each.seconds, each.interleavings) for each in samples],
        "Runs a second": speeds,
    }
    return [_plot(title, points) for title, points in series.items() if points]


def _plot(title: str, points: list[tuple[float, float]]) -> Plot:
    end = max(x for x, _ in points)
    unit, name = next((each for each in _TIME_UNITS if end >= 3 * each[0]), (1, "s"))
    x_step = _round_step(end / unit)
    peak = max(1.0, *(y for _, y in points))
    y_step = max(1.0, _round_step(peak))
    rungs = math.ceil(peak / y_step)
    return Plot(
        title,
        [
            (round(WIDTH * x / end, 1), round(HEIGHT * (1 - y / y_step / rungs), 1))
            for x, y in points
        ],
        [
            (round(WIDTH * n * x_step * unit / end, 1), f"{n * x_step:g} {name}" if n else "0")
            for n in range(int(end / unit / x_step) + 1)
        ],
        [(round(HEIGHT * (1 - n / rungs), 1), _brief(n * y_step)) for n in range(rungs + 1)],
    )


def _round_step(span: float) -> float:
    """The least of 1, 2 or 5 times a power of ten that covers `span` in four steps."""
    power = 10.0 ** math.floor(math.log10(span / 4))
    return next(factor * power for factor in (1, 2, 5, 10) if 4 * factor * power >= span)


def _brief(number: float) -> str:
    size, letter = next((each for each in _MAGNITUDES if number >= each[0]), (1, ""))
    return f"{number / size:g}{letter}"
