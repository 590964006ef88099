"""The user's source for the HTML page: the lines that threads share, and the lines that ran."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from muzz.campaign.folder import layout
from muzz.campaign.folder.coverage import FileCoverage
from muzz.campaign.folder.layout import SharedLine
from muzz.campaign.folder.reader import Campaign
from muzz.findings.symbols.source import MAX_LINE_CHARACTERS
from muzz.findings.symbols.symbolizer_host import read_source
from muzz.report.printable import one_line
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


def shared(campaign: Campaign) -> list[Listing]:
    """One listing for each file in which threads share memory, with the most left untried first."""
    by_file: dict[str, dict[int, SharedLine]] = defaultdict(dict)
    for line in campaign.shared_lines:
        by_file[line.file][line.line] = line
    found = [_listing(campaign, file, lines) for file, lines in by_file.items()]
    return sorted(found, key=lambda listing: listing.tried - listing.shared)


def covered(campaign: Campaign, file: FileCoverage) -> dict[str, object]:
    """What page.js draws of a file: rows of (line number, text, `Reach` or None), and a remark."""
    lines, remark = _read(campaign, file.path)
    numbers = sorted({*lines, *file.lines})
    rows = [(each, one_line(lines.get(each, "")), file.lines.get(each)) for each in numbers]
    return {"rows": rows, "remark": remark}


def _listing(campaign: Campaign, file: str, shared: dict[int, SharedLine]) -> Listing:
    lines, remark = _read(campaign, file)
    offsets = range(-CONTEXT_LINES, CONTEXT_LINES + 1)
    around = {line + offset for line in shared for offset in offsets if line + offset in lines}
    rows = [Row(each, lines.get(each, ""), shared.get(each)) for each in sorted({*around, *shared})]
    tried = sum(line.tried for line in shared.values())
    return Listing(shorten(file), rows, tried, len(shared), remark)


def _read(campaign: Campaign, file: str) -> tuple[dict[int, str], str]:
    """A file's lines by number, and a warning if they may not be those that were searched."""
    text = read_source(file)
    if not text:
        return {}, "This file cannot be read here."
    lines = enumerate(text.removesuffix("\n").split("\n"), 1)
    states = campaign.out.glob(f"*/{layout.STATE}")
    edited = Path(file).stat().st_mtime > max((each.stat().st_mtime for each in states), default=0)
    remark = "This file was saved after the search, so its lines may have moved." if edited else ""
    return {number: line[:MAX_LINE_CHARACTERS] for number, line in lines}, remark
