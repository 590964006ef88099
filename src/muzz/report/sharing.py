"""The user's source around the lines that threads share."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from muzz.campaign import layout
from muzz.campaign.layout import SharedLine
from muzz.campaign.reader import Campaign

CONTEXT_LINES = 2
MAX_SOURCE_BYTES = 64 << 20
MAX_LINE_CHARACTERS = 240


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


def shorten(file: str) -> str:
    """A path from the working folder, if it lies below that."""
    with suppress(ValueError):
        return str(Path(file).relative_to(Path.cwd()))
    return file


def listings(campaign: Campaign) -> list[Listing]:
    """One for each file, those with the most left untried first."""
    by_file: dict[str, dict[int, SharedLine]] = defaultdict(dict)
    for line in campaign.shared_lines:
        by_file[line.file][line.line] = line
    states = [instance / layout.STATE for instance in layout.instances(campaign.out)]
    searched = max((state.stat().st_mtime for state in states), default=0)
    found = [_listing(Path(file), shared, searched) for file, shared in by_file.items()]
    return sorted(found, key=lambda listing: listing.tried - listing.shared)


def _listing(file: Path, shared: dict[int, SharedLine], searched: float) -> Listing:
    lines: list[bytes] = []
    remark = "This file cannot be read here."
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= MAX_SOURCE_BYTES:
            # As bytes, lines end only where they do for a compiler.
            lines = file.read_bytes().splitlines()
            changed = file.stat().st_mtime > searched
            remark = (
                "This file was saved after the search: lines may have moved." if changed else ""
            )
    offsets = range(-CONTEXT_LINES, CONTEXT_LINES + 1)
    around = {number + offset for number in shared for offset in offsets}
    texts = {
        number: lines[number - 1].decode("utf-8-sig", "replace")[:MAX_LINE_CHARACTERS]
        for number in around
        if 0 < number <= len(lines)
    }
    rows = [Row(n, texts.get(n, ""), shared.get(n)) for n in sorted({*texts, *shared})]
    tried = sum(line.tried for line in shared.values())
    return Listing(shorten(str(file)), rows, tried, len(shared), remark)
