"""The user's source around the lines that threads share."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from muzz.campaign.folder import layout
from muzz.campaign.folder.layout import SharedLine
from muzz.campaign.folder.reader import Campaign
from muzz.findings.symbols.source import MAX_LINE_CHARACTERS
from muzz.findings.symbols.symbolizer_host import read_source
from muzz.report.wording import shorten

CONTEXT_LINES = 2


@dataclass(frozen=True)
class Row:
    """A line of a listing."""

    number: int
    text: str
    shared: SharedLine | None


@dataclass(frozen=True)
class Listing:
    """The parts of one file where threads share memory."""

    file: str
    rows: list[Row]
    tried: int
    shared: int
    remark: str


def listings(campaign: Campaign) -> list[Listing]:
    """One for each file, those with the most left untried first."""
    by_file: dict[str, dict[int, SharedLine]] = defaultdict(dict)
    for line in campaign.shared_lines:
        by_file[line.file][line.line] = line
    states = [instance / layout.STATE for instance in layout.instances(campaign.out)]
    searched = max((state.stat().st_mtime for state in states), default=0)
    found = [_listing(file, shared, searched) for file, shared in by_file.items()]
    return sorted(found, key=lambda listing: listing.tried - listing.shared)


def _listing(file: str, shared: dict[int, SharedLine], searched: float) -> Listing:
    text = read_source(file)
    lines = dict(enumerate(text.removesuffix("\n").split("\n"), 1)) if text else {}
    remark = "" if lines else "This file cannot be read here."
    if lines and Path(file).stat().st_mtime > searched:
        remark = "This file was saved after the search, so its lines may have moved."
    offsets = range(-CONTEXT_LINES, CONTEXT_LINES + 1)
    around = {line + offset for line in shared for offset in offsets if line + offset in lines}
    rows = [
        Row(number, lines.get(number, "")[:MAX_LINE_CHARACTERS], shared.get(number))
        for number in sorted({*around, *shared})
    ]
    tried = sum(line.tried for line in shared.values())
    return Listing(shorten(file), rows, tried, len(shared), remark)
