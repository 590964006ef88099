"""What muzz needs to know of a test framework."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar
from xml.etree import ElementTree

Case = tuple[str, ...]
"""One case of a test program: the suites that it lies in, if any, and then its own name."""

ReadLines = Callable[[str], list[str]]
"""Gives the lines of a source file, by the name that the framework printed."""

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class Assertion:
    """A failure that a framework printed."""

    test: str
    file: str
    line: int
    """0 if the framework knows no place, as for an exception that left the test."""
    message: str
    by_signal: bool = False
    """The framework caught a fatal signal, and only reports that."""


class Framework(ABC):
    """Patterns over a command line see its arguments one a line."""

    name: ClassVar[str]
    namespace: ClassVar[str]
    """The C++ namespace of its own code."""
    mark: ClassVar[bytes]
    """Text that this framework's machine code holds, and that of the others does not."""
    separator: ClassVar[str] = "/"
    listing: ClassVar[tuple[str, ...]]
    """The arguments that make a program list its cases instead of running them."""
    filters: ClassVar[str] = "(?!)"
    """Matches the arguments that choose cases, where they would add to the choice of one."""
    reporters: ClassVar[str] = "(?!)"
    """Matches the arguments that change or redirect the output, so that it cannot be read."""
    one_case: ClassVar[str] = "(?!)"
    """Matches an argument that names a single case, as those of a discovered test do."""
    skipped: ClassVar[str] = "(?!)"
    """Matches the output of a run in which every case was skipped."""
    passed: ClassVar[bytes] = b""
    """How the line begins that it prints as soon as a case has passed, if it does."""
    nothing_ran: ClassVar[str]
    """Matches the output of a run whose arguments chose no case."""

    @abstractmethod
    def cases(self, listed: str) -> list[Case]:
        """The enabled cases in what `listing` printed."""

    @abstractmethod
    def choosing(self, case: Case) -> list[str]:
        """The arguments that choose one case."""

    @abstractmethod
    def failures(self, output: str, read: ReadLines) -> Iterator[Assertion]:
        """The failures in a run's output, without those that their test expects."""

    def family(self, test: str) -> str:
        """A test's name without its parameter or type, which its instances have in common."""
        return re.sub(r"<.*>$|/_\d+$", "", test)

    def listing_arguments(self, arguments: Sequence[str]) -> tuple[str, ...]:
        """The arguments that list the cases which `arguments` would run."""
        return _adding(self.listing, _without(self.reporters, arguments))

    def case_arguments(self, arguments: Sequence[str], case: Case) -> tuple[str, ...]:
        """`arguments`, changed so that they run only one case."""
        kept = _without(self.filters, _without(self.reporters, arguments))
        return _adding(self.choosing(case), kept)

    def own_arguments(self, arguments: Sequence[str]) -> tuple[str, ...]:
        """`arguments`, without those that choose cases or the form of the output."""
        kept = _without(self.filters, _without(self.reporters, arguments))
        return tuple(_without(self.one_case, [word for word in kept if word not in self.listing]))

    def chooses_one(self, arguments: Sequence[str]) -> bool:
        """Whether the arguments name a single case already."""
        return bool(re.search(f"(?m)^(?:{self.one_case})$", "\n".join(arguments)))


def as_text(output: bytes) -> str:
    """What a program printed, without colours."""
    return _COLOUR.sub("", output.decode(errors="replace"))


def xml_elements(listed: str, tag: str) -> list[ElementTree.Element]:
    """The elements of one kind in a listing, before and after which a `main` may print more."""
    with suppress(ElementTree.ParseError):
        document = listed[listed.find("<?xml") : listed.rfind(">") + 1]
        return list(ElementTree.fromstring(document).iter(tag))
    return []


def _adding(ours: Sequence[str], arguments: list[str]) -> tuple[str, ...]:
    """Arguments after `--` are the program's own, so ours go before that."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return (*arguments[:end], *ours, *arguments[end:])


def _without(pattern: str, arguments: Sequence[str]) -> list[str]:
    lines = "".join(word.replace("\n", "\0") + "\n" for word in arguments)
    kept = re.sub(f"(?m)^(?:{pattern})\n", "", lines)
    return [word.replace("\0", "\n") for word in kept.split("\n")[:-1]]
