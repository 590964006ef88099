"""Looks up one program's sites, stacks, variables and source lines."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import dropwhile, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from muzz.build.program import Program
from muzz.executor.observation import Address, Observation
from muzz.findings.symbols.source import Sources
from muzz.findings.symbols.spelling import is_macro_call, mentions
from muzz.findings.symbols.symbolizer import Global, Location, Symbolizer, bare_name
from muzz.findings.symbols.symbolizer_host import host_of
from muzz.instrument.sites import Site


class Call(NamedTuple):
    """A line, and the frame of the function that it calls."""

    caller: Location
    callee: Location
    writes: bool


class Code:
    """Answers questions about a program, and remembers the answers."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._host = host_of(program)
        self.sources = Sources(self._host, self._file_in_anchor)
        self._symbolizer = Symbolizer(self._host)
        self._sites: dict[int, Location] = {}
        self._places: dict[str, dict[tuple[str, int, int], list[Site]]] = {}
        self._stacks: dict[tuple[Address, ...], tuple[Location, ...]] = {}

    def site(self, number: int) -> Location:
        """The source location of a site. That of site 0, the unknown site, is empty."""
        if number not in self._sites:
            place = Location()
            if 0 < number < len(self.program.sites):
                site = self.program.sites[number]
                file = os.path.normpath(site.file) if site.file else ""
                place = self._marked(Location(site.function, file, site.line, site.column))
            self._sites[number] = place
        return self._sites[number]

    def site_key(self, number: int) -> str:
        """The key by which a stored schedule names a site."""
        return self.program.sites[number].key if number else ""

    def sites_in(self, functions: Iterable[str]) -> list[int]:
        """The sites in the functions with these bare names."""
        return [site for name in sorted(set(functions)) for site in self._functions.get(name, ())]

    def sites_at(self, place: Location) -> list[Site]:
        """The sites at a line and column. Inlining and unrolling make several of one."""
        if place.name not in self._places:
            by_place = self._places[place.name] = {}
            for number in self.sites_in([place.name]):
                here = self.site(number)
                sites = by_place.setdefault((here.file, here.line, here.column), [])
                sites.append(self.program.sites[number])
        return self._places[place.name].get((place.file, place.line, place.column), [])

    def cite(self, place: Location) -> str:
        """`file:line`, for use in a sentence."""
        return f"{self.short_name(place.file)}:{place.line}"

    def within(self, call: Call | None) -> str:
        """Words such as " in list_add (called at pool.c:12)", or nothing if there is no call."""
        return f" in {call.callee.name} (called at {self.cite(call.caller)})" if call else ""

    def short_name(self, file: str) -> str:
        """A file's name, with as many folders as it takes to tell it from the program's others."""
        parts = Path(file).parts
        others = [Path(each).parts for each in self._namesakes(file)]
        unique = (n for n in range(1, len(parts)) if all(o[-n:] != parts[-n:] for o in others))
        return str(Path(*parts[-next(unique, len(parts)) :])) if parts else ""

    def stack(self, addresses: Iterable[Address]) -> tuple[Location, ...]:
        """A stack with its inlined calls, innermost first."""
        key = tuple(addresses)
        if key not in self._stacks:
            self._stacks[key] = tuple(
                self._marked(place)
                for address in key
                for place in self._symbolizer.locations(address)
            )
        return self._stacks[key]

    def place_of(self, site: int, addresses: Sequence[Address], *, call: bool = True) -> Location:
        """The user's line for a step, given its site and any stack. Only a `call` has helpers."""
        stack, here = self.stack(addresses), self.site(site)
        place = responsible(stack) if call else innermost(stack)
        if place.module and not place.own:
            return Location()  # The site is left over from an earlier callback of this library.
        return place if place.line and (place.file, place.line) != (here.file, here.line) else here

    def handing_over(self, stack: Sequence[Location]) -> Location | None:
        """The line that passed the pointer, if an accessor such as `read_fully` made the access."""
        own = [frame for frame in stack if frame.own]
        inner = list(takewhile(lambda frame: (frame.file, frame.line) in self._accessors, own))
        return own[min(len(inner), len(own) - 1)] if inner and len(own) > 1 else None

    def primitive_call(self, stack: Sequence[Location], variable: Global | None) -> Call | None:
        """The call of the primitive, such as `list_add`, that has made an access for its caller.

        A callback has no such caller. Nor has an access to a `variable` that its own line names.
        """
        frames = list(dropwhile(lambda frame: not frame.own, stack))
        line, found = self.sources.line, None
        if (
            frames
            and variable
            and mentions(line(frames[0].file, frames[0].line), variable.bare_name)
        ):
            return None
        for callee, caller in pairwise(frames):
            if not (self.is_primitive(callee) and caller.own and self._chooses(caller, callee)):
                break
            found = Call(caller, callee, (callee.file, callee.line) in self._writing_primitives)
        return found

    def _chooses(self, caller: Location, callee: Location) -> bool:
        """Whether a line names its callee, or has a macro that calls it through no pointer."""
        text = self.sources.line(caller.file, caller.line)
        return mentions(text, callee.name) or (
            is_macro_call(text, caller.column - 1)
            and not any(site.kind == "call" and not site.name for site in self.sites_at(caller))
        )

    def is_primitive(self, place: Location) -> bool:
        """Whether a line lies in a short function that only reads and writes."""
        return (place.file, place.line) in self._primitives

    def variable(self, address: int, seen: Observation) -> Global | None:
        """The global or static variable at an address of a run."""
        found = seen.locate(address)
        symbol = self._symbolizer.variable(found) if found else None
        return None if symbol and symbol.name.startswith(".") else symbol  # A string literal.

    def is_whole(self, variable: Global) -> bool:
        """Whether this is the start of a global that has no fields or elements to name."""
        return not variable.offset and variable.bare_name not in self.program.debug_facts.variables

    def path_in(self, variable: Global, size: int) -> str:
        """The fields and subscripts that lead to `size` bytes in a global, such as `[3].lock`."""
        facts = self.program.debug_facts
        shape = facts.variables.get(variable.bare_name, 0)
        return facts.shapes.path(shape, variable.offset, size, indexed=True)

    def root(self, files: Sequence[str]) -> str:
        """The folder from which to name these source files: the first one's checkout, if any."""
        folders = [Path(file).parent for file in files if Path(file).is_absolute()]
        if not folders:
            return ""
        # Files that share only a folder such as /home are no one project.
        root = folders[0]
        for folder in folders:
            shared = Path(os.path.commonpath([root, folder]))
            root = shared if shared.parts[3:] else root
        # A file that has a namesake keeps the folders that tell the two apart.
        for file in filter(self._namesakes, files):
            top = file.removesuffix(self.short_name(file))
            root = Path(top) if root.is_relative_to(top) else root
        return self._host.repository(files[0]) or str(root)

    def close(self) -> None:
        """Ends the symbolizer."""
        self._host.close()

    @cached_property
    def files(self) -> list[str]:
        """The source files that have sites."""
        return sorted({self.site(number).file for number in range(len(self.program.sites))})

    def _file_in_anchor(self, place: Location) -> str:
        """A file's bare name, unless a file of that name has a function of the same name too."""
        others = self._namesakes(place.file)
        if others and any(self.site(each).file in others for each in self.sites_in([place.name])):
            return self.short_name(place.file)
        return Path(place.file).name

    def _namesakes(self, file: str) -> list[str]:
        return [each for each in self._files_by_name.get(Path(file).name, ()) if each != file]

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for file in self.files:
            if Location(file=file).own:
                by_name[Path(file).name].append(file)
        return by_name

    def _marked(self, place: Location) -> Location:
        return replace(place, helper=True) if (place.file, place.line) in self._helpers else place

    @cached_property
    def _helpers(self) -> set[tuple[str, int]]:
        return _decoded(self.program.debug_facts.helper_lines)

    @cached_property
    def _accessors(self) -> set[tuple[str, int]]:
        return _decoded(self.program.debug_facts.accessor_lines)

    @cached_property
    def _primitives(self) -> set[tuple[str, int]]:
        return _decoded(self.program.debug_facts.primitive_lines)

    @cached_property
    def _writing_primitives(self) -> set[tuple[str, int]]:
        return _decoded(self.program.debug_facts.writing_primitive_lines)

    @cached_property
    def _functions(self) -> dict[str, list[int]]:
        by_function: dict[str, list[int]] = {}
        for site in range(1, len(self.program.sites)):
            name = bare_name(self.program.sites[site].function)
            by_function.setdefault(name, []).append(site)
        return by_function


def _decoded(lines: list[tuple[bytes, int]]) -> set[tuple[str, int]]:
    return {(os.path.normpath(os.fsdecode(file)), line) for file, line in lines}


def innermost(stack: Sequence[Location]) -> Location:
    """The innermost frame in the user's source, or failing that in a library of theirs."""
    own = next((frame for frame in stack if frame.own), None)
    return own or next((frame for frame in stack if not frame.folded), Location())


def library_callee(stack: Sequence[Location]) -> str:
    """The name of the library's function, if any, that the user's innermost frame has called."""
    inner = list(takewhile(lambda frame: not frame.own, stack))
    return inner[-1].name if 0 < len(inner) < len(stack) and not inner[-1].in_runtime else ""


def responsible(stack: Sequence[Location]) -> Location:
    """As `innermost`, but looks past helpers such as `xfree` and `die` to their caller."""
    own = (frame for frame in stack if frame.own and not frame.helper)
    return next(own, None) or innermost(stack)
