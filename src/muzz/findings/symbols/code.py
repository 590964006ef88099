"""Looks up one program's sites, stacks, variables and source lines."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from muzz.build.program import Program
from muzz.executor.observation import Address, Observation
from muzz.findings.symbols.source import Sources
from muzz.findings.symbols.symbolizer import Global, Location, Symbolizer, bare_name
from muzz.findings.symbols.symbolizer_host import host_of

# Everything passes through helpers such as `xmalloc`, `Mutex::Lock` and `die`. If bugs were
# named by a line in one of them, unrelated bugs would be one.
_HELPER = re.compile(
    r"(?:^|_)(?:x?[mc]?alloc|x?realloc|x?free|(?:un)?lock|wait|die|fatal|panic|abort|assert|check)"
    r"(?:$|_(?:fail|failed|error|mutex)$)"
    r"|^~?\w*(?:Lock|Guard|Wait|Fatal|Alloc)$|^operator (new|del)"
)
_HELPER_LINES = 4
_ALLOCATOR_LINES = 40


class Code:
    """Answers questions about a program, and remembers the answers."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._host = host_of(program)
        self.sources = Sources(self._host)
        self._symbolizer = Symbolizer(self._host)
        self._sites: dict[int, Location] = {}
        self._stacks: dict[tuple[Address, ...], tuple[Location, ...]] = {}

    def site(self, number: int) -> Location:
        """The source location of a site. That of site 0, the unknown site, is empty."""
        if number not in self._sites:
            place = Location()
            if 0 < number < len(self.program.sites):
                site = self.program.sites[number]
                file = os.path.normpath(site.file) if site.file else ""
                place = Location(site.function, file, site.line, site.column)
            self._sites[number] = place
        return self._sites[number]

    def site_key(self, number: int) -> str:
        """The key by which a stored schedule names a site."""
        return self.program.sites[number].key if number else ""

    def sites_in(self, functions: Iterable[str]) -> list[int]:
        """The sites in the functions with these bare names."""
        return [site for name in sorted(set(functions)) for site in self._functions.get(name, ())]

    def accessed_at(self, site: int) -> str:
        """The compiler's name for the variable or field that a site reads or writes."""
        found = self.program.sites[site]
        return "" if found.kind == "call" else found.name

    def stack(self, addresses: Iterable[Address]) -> tuple[Location, ...]:
        """A stack with its inlined calls, innermost first."""
        key = tuple(addresses)
        if key not in self._stacks:
            self._stacks[key] = tuple(
                place for address in key for place in self._symbolizer.locations(address)
            )
        return self._stacks[key]

    def variable(self, address: int, seen: Observation) -> Global | None:
        """The global or static variable at an address of a run."""
        found = seen.locate(address)
        return self._symbolizer.variable(found) if found else None

    def root(self, files: Sequence[str]) -> str:
        """The folder from which to name these source files: the first one's checkout, if any."""
        folders = [Path(file).parent for file in files if Path(file).is_absolute()]
        if not folders:
            return ""
        # Files that share only a folder such as /home are no one project.
        shared = Path(os.path.commonpath(folders))
        return self._host.repository(files[0]) or str(shared if shared.parts[3:] else folders[0])

    def close(self) -> None:
        """Ends the symbolizer."""
        self._host.close()

    @cached_property
    def files(self) -> list[str]:
        """The source files that have sites."""
        return sorted({self.site(number).file for number in range(len(self.program.sites))})

    @cached_property
    def _functions(self) -> dict[str, list[int]]:
        by_function: dict[str, list[int]] = {}
        for site in range(1, len(self.program.sites)):
            name = bare_name(self.program.sites[site].function)
            by_function.setdefault(name, []).append(site)
        return by_function


def innermost(stack: Sequence[Location]) -> Location:
    """The innermost frame in the user's source, or failing that in a library of theirs."""
    own = next((frame for frame in stack if frame.own), None)
    return own or next((frame for frame in stack if not frame.folded), Location())


def responsible(stack: Sequence[Location]) -> Location:
    """As `innermost`, but looks past small helpers to their caller."""
    own = (frame for frame in stack if frame.own and not is_helper(frame))
    return next(own, None) or innermost(stack)


def is_helper(frame: Location) -> bool:
    """Whether a function seems only to wrap allocating, locking, waiting or giving up."""
    lines = _ALLOCATOR_LINES if re.search("alloc|free", frame.name) else _HELPER_LINES
    short = not frame.function_line or frame.line - frame.function_line <= lines
    return short and bool(_HELPER.search(frame.name))
