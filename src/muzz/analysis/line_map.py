"""Maps the edge counters of a program to its source lines, for coverage reports.

Blocks are numbered so that a block with a counter has the number of that counter. SanitizerCoverage
leaves out the counter of a block where other counters show whether it ran, and the map holds those
implications too. So line coverage needs no instrumentation of its own.
"""

import re
import struct
import zlib
from array import array
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Literal, TypeAlias

import msgspec

from muzz.analysis.externals import Role, model_of
from muzz.llvm.ir import Block, Module, Value
from muzz.llvm.metadata import Node
from muzz.llvm.places import Places

CallKind: TypeAlias = Literal["creation", "lock", "wait"]
_ROLES: dict[Role | None, CallKind] = {
    Role.FORK: "creation",
    Role.LOCK: "lock",
    Role.TRY_LOCK: "lock",
    Role.JOIN: "wait",
}
_WAITS = re.compile(
    r"(pthread_cond|pthread_barrier|cnd|sem)_(timed|clock)?wait"
    r"|_ZNSt(3__1)?18condition_variable.*wait.*"
)


class LineMap(msgspec.Struct, kw_only=True):
    """A campaign's folder keeps a copy of this. Each `bytes` field is a table of 32-bit numbers."""

    edges: int
    """The number of counters. Block number `edges` stands for the code that nothing can call."""
    files: list[tuple[bytes, bool]]
    """Each file's path, and whether it is a system header."""
    functions: list[tuple[int, int, bytes]]
    """The file, first line and name of each function."""
    lines: bytes
    """Rows of (file, line number, function)."""
    contents: bytes
    """Rows of (block, index into `lines`)."""
    implications: bytes
    """Rows of (block, block). If the first has run, so has the second."""
    calls: list[tuple[CallKind, int, int]]
    """The kind, block and index into `lines` of each call that starts a thread, locks or waits."""


def pack(line_map: LineMap) -> bytes:
    """A map in the form in which it is stored."""
    return zlib.compress(msgspec.msgpack.encode(line_map), level=1)


def unpack(packed: bytes) -> LineMap:
    """Reads a stored map. Raises `zlib.error` or `ValueError` if it is damaged."""
    return msgspec.msgpack.decode(zlib.decompress(packed), type=LineMap)


class LineMapper:
    """Builds a `LineMap`."""

    def __init__(self, threading: Mapping[str, CallKind]) -> None:
        """`threading` names the functions that `threading_functions` finds."""
        self._threading = threading
        self._edges = 0
        self._files: dict[tuple[str, bool], int] = {}
        self._functions: dict[tuple[int, int, str], int] = {}
        self._lines: dict[tuple[int, int, int], int] = {}
        self._contents = array("I")
        self._implications = array("I")
        self._calls: list[tuple[CallKind, int, int]] = []

    def add_counted(self, module: Module, counted: list[Block]) -> None:
        """Adds the functions that have counters, given the block of each counter."""
        self._edges = len(counted)
        counters = {block: number for number, block in enumerate(counted)}
        numbers = dict(counters)
        for function in dict.fromkeys(map(module.function_of, counters)):
            blocks = module.blocks(function)
            for block in blocks:
                numbers.setdefault(block, len(numbers) + 1)
            for cause, effect in _implications(module, blocks, counters):
                self._implications.extend((numbers[cause], numbers[effect]))
        self._add_blocks(module, numbers)

    def add_unreachable(self, module: Module, functions: Iterable[Value]) -> None:
        """Adds functions that are left out of the program, as nothing can call them."""
        blocks = (block for function in functions for block in module.blocks(function))
        self._add_blocks(module, dict.fromkeys(blocks, self._edges))

    def add_maps(self, maps: list[LineMap]) -> None:
        """Adds the maps of a program's parts, whose counters follow each other in this order."""
        self._edges = sum(each.edges for each in maps)
        counted, uncounted = 0, self._edges + 1
        for each in maps:
            contents, implications = array("I", each.contents), array("I", each.implications)
            others = max(each.edges, *contents[::2], *implications, 0) - each.edges
            blocks = [*range(counted, counted + each.edges), self._edges]
            blocks += range(uncounted, uncounted + others)
            counted, uncounted = counted + each.edges, uncounted + others
            lines = self._add_lines(each)
            contents[::2] = array("I", map(blocks.__getitem__, contents[::2]))
            contents[1::2] = array("I", map(lines.__getitem__, contents[1::2]))
            self._contents += contents
            self._implications.extend(map(blocks.__getitem__, implications))
            self._calls += ((kind, blocks[block], lines[line]) for kind, block, line in each.calls)

    def finished(self) -> LineMap:
        """The map of all that was added."""
        return LineMap(
            edges=self._edges,
            files=[(_encoded(file), system) for file, system in self._files],
            functions=[(file, line, _encoded(name)) for file, line, name in self._functions],
            lines=array("I", (number for row in self._lines for number in row)).tobytes(),
            contents=self._contents.tobytes(),
            implications=self._implications.tobytes(),
            calls=self._calls,
        )

    def _add_lines(self, other: LineMap) -> list[int]:
        """Returns the index here of each line of another map."""
        files = [_index(self._files, (_decoded(path), system)) for path, system in other.files]
        functions = [
            _index(self._functions, (files[file], line, _decoded(name)))
            for file, line, name in other.functions
        ]
        return [
            _index(self._lines, (files[file], number, functions[function]))
            for file, number, function in struct.iter_unpack("3I", other.lines)
        ]

    def _add_blocks(self, module: Module, numbers: dict[Block, int]) -> None:
        places = Places(module)
        api = places.metadata.api

        @cache
        def file_of(scope: Node) -> int:
            return _index(self._files, places.file_of(scope))

        @cache
        def function_of(scope: Node) -> int:
            start = places.start_of(scope)
            return _index(self._functions, (file_of(scope), start.line, start.function))

        @cache
        def lines_at(location: Node) -> tuple[tuple[int, ...], int | None]:
            """A location's line and those that it was inlined into, and the first of the user's."""
            if not location:
                return (), None
            outer, own = lines_at(api.LLVMDILocationGetInlinedAt(location))
            number = api.LLVMDILocationGetLine(location)
            if not number:
                return outer, own
            scope = api.LLVMDILocationGetScope(location)
            line = _index(self._lines, (file_of(scope), number, function_of(scope)))
            return (line, *outer), own if places.in_system_header(scope) else line

        location_of = api.LLVMInstructionGetDebugLoc
        for block, number in numbers.items():
            locations = dict.fromkeys(map(location_of, module.instructions(block)))
            for line in {line for location in locations for line in lines_at(location)[0]}:
                self._contents.extend((number, line))

        for name, kind in self._threading.items():
            for call in module.calls_of(module.function(name)) if module.function(name) else ():
                block = module.block_of(call)
                if block in numbers and (own := lines_at(location_of(call))[1]) is not None:
                    self._calls.append((kind, numbers[block], own))


def _implications(
    module: Module, blocks: list[Block], counted: Container[Block]
) -> Iterator[tuple[Block, Block]]:
    """For each block with no counter, the neighbours that show it to have run.

    The pass leaves out the counter of a block that dominates all its successors, and of one that
    has several predecessors and post-dominates them all. It has split the critical edges by then.
    """
    successors = {block: dict.fromkeys(module.successors(block)) for block in blocks}
    predecessors = defaultdict(list)
    for block, targets in successors.items():
        for target in targets:
            predecessors[target].append(block)
    for block in blocks:
        if block not in counted:
            dominates = len(predecessors[block]) == 1
            after = (
                each for each in successors[block] if dominates or predecessors[each] == [block]
            )
            before = (each for each in predecessors[block] if len(successors[each]) == 1)
            yield from ((cause, block) for cause in (*after, *before))


def threading_functions(program: Module) -> dict[Value, CallKind]:
    """The functions that start a thread, lock or wait.

    These are a library's, and those of system headers that call one, such as std::thread's
    constructor.
    """
    found: dict[Value, CallKind] = {}
    for function in filter(program.is_declaration, program.functions()):
        name = program.name(function)
        model = model_of(name)
        if kind := "wait" if _WAITS.fullmatch(name) else model and _ROLES.get(model.role):
            found[function] = kind
    places, pending = Places(program), list(found)
    for function in pending:
        for call in program.calls_of(function):
            caller = program.function_of(program.block_of(call))
            is_wrapper = places.is_system_function(caller) and places.is_all_system_code(call)
            if is_wrapper and caller not in found:
                found[caller] = found[function]
                pending.append(caller)
    return found


def _index(table: dict[Any, int], key: object) -> int:
    return table.setdefault(key, len(table))


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
