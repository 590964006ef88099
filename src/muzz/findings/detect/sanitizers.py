"""Reads the unsymbolized reports of AddressSanitizer and ThreadSanitizer."""

import re
from dataclasses import dataclass, field

from muzz.executor.observation import Address

_HEADLINE = re.compile(r"(?:==\d+==\s*ERROR|WARNING): (Address|Thread)Sanitizer: (.*)")
_FRAME = re.compile(r"\s+#\d+ [^(]*\((.+)\+0x([0-9a-f]+)\)")
_THREAD = re.compile(r"(?:thread|by) T(\d+)|(main) thread")
_ACCESS = re.compile(
    r"(?:previous )?((?:atomic )?(?:read|write)) of size (\d+) at 0x([0-9a-f]+)", re.IGNORECASE
)
_BLOCK = re.compile(r"Location is heap block of size (\d+) at 0x([0-9a-f]+)")
_REGION = re.compile(r"-byte region \[0x([0-9a-f]+),0x([0-9a-f]+)\)")
_ERROR_END = re.compile(r" on (?:unknown |address |0x)| \(|:")


@dataclass(frozen=True, slots=True)
class Access:
    """A read or write, atomic or not."""

    verb: str
    size: int
    address: int


@dataclass(frozen=True, slots=True)
class Section:
    """A line of a report, and the stack below it."""

    title: str
    frames: list[Address] = field(default_factory=list)

    @property
    def thread(self) -> int | None:
        """The thread that the stack belongs to."""
        found = _THREAD.search(self.title)
        return int(found[1] or 0) if found else None

    @property
    def access(self) -> Access | None:
        """The access that the stack made, if the title describes one."""
        found = _ACCESS.match(self.title)
        return Access(found[1].lower(), int(found[2]), int(found[3], 16)) if found else None

    @property
    def block(self) -> range | None:
        """The addresses of the heap block that the stack allocated, under ThreadSanitizer."""
        found = _BLOCK.match(self.title)
        return range(int(found[2], 16), int(found[2], 16) + int(found[1])) if found else None


@dataclass(frozen=True, slots=True)
class Report:
    """One error that a sanitizer printed."""

    sanitizer: str
    """"Address" or "Thread"."""
    error: str
    """The sanitizer's name for it, such as "data race" or "heap-use-after-free"."""
    sections: list[Section]

    @property
    def block(self) -> range | None:
        """The addresses of the heap block that AddressSanitizer says the access was meant for."""
        found = next(filter(None, (_REGION.search(each.title) for each in self.sections)), None)
        return range(int(found[1], 16), int(found[2], 16)) if found else None

    def section(self, words: str) -> Section | None:
        """The first section whose title holds `words`."""
        return next((each for each in self.sections if words in each.title), None)


def parse_reports(text: str) -> list[Report]:
    """Every report in `text`. One that was cut short gives what it has."""
    reports: list[Report] = []
    sections: list[Section] | None = None
    for line in text.split("\n"):
        if headline := _HEADLINE.match(line):
            error = _ERROR_END.split(headline[2])[0].removeprefix("attempting ").strip()
            sections = [Section(headline[2])]
            reports.append(Report(headline[1], error, sections))
        elif sections is None:
            continue
        elif frame := _FRAME.match(line):
            sections[-1].frames.append(Address(frame[1], int(frame[2], 16)))
        elif line.startswith("SUMMARY: "):
            sections = None
        elif line.strip() and not line.lstrip().startswith("#"):
            sections.append(Section(line.strip()))
    return reports
