"""Maps the edge counters of a program to its source lines, for coverage reports.

Blocks are numbered so that a block with a counter has the number of that counter. SanitizerCoverage
leaves out the counter of a block where other counters show whether it ran, and the map holds those
implications too. So line coverage needs no instrumentation of its own.
"""

import re
import zlib
from array import array
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from muzz.analysis.externals import Role, model_of
from muzz.llvm.ir import Block, Module, Value
from muzz.llvm.kinds import Opcode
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


def unpack(packed: bytes) -> LineMap:
    """Reads a stored map. Raises `zlib.error` or `ValueError` if it is damaged."""
    return msgspec.msgpack.decode(zlib.decompress(packed), type=LineMap)


class LineMapper:
    """Builds a `LineMap`."""

    def __init__(self) -> None:
        self._edges = 0
        self._files: dict[tuple[str, bool], int] = {}
        self._functions: dict[tuple[int, int, str], int] = {}
        self._lines: dict[tuple[int, int, int], int] = {}
        self._contents = array("I")
        self._implications = array("I")
        self._calls: list[tuple[CallKind, int, int]] = []
        self._symbols: set[str] = set()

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
        self._symbols.update(map(module.name, module.functions()))
        self._add_blocks(module, numbers)

    def add_removed(self, libllvm: Path, bitcode: Path) -> None:
        """Adds the functions of the whole program that were removed, as nothing can call them."""
        with Module(libllvm, bitcode.read_bytes()) as whole:
            removed = (each for each in whole.functions() if whole.name(each) not in self._symbols)
            blocks = (block for function in removed for block in whole.blocks(function))
            self._add_blocks(whole, dict.fromkeys(blocks, self._edges))

    def packed(self) -> bytes:
        """The map of all that was added, as `unpack` reads it."""
        line_map = LineMap(
            edges=self._edges,
            files=[(_encoded(file), system) for file, system in self._files],
            functions=[(file, line, _encoded(name)) for file, line, name in self._functions],
            lines=array("I", (number for row in self._lines for number in row)).tobytes(),
            contents=self._contents.tobytes(),
            implications=self._implications.tobytes(),
            calls=self._calls,
        )
        return zlib.compress(msgspec.msgpack.encode(line_map), level=1)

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

        pending = list(_threading_functions(module))
        seen = set(pending)
        while pending:
            function, kind = pending.pop()
            for call in module.users(function):
                if module.opcode(call) not in (Opcode.CALL, Opcode.INVOKE):
                    continue
                block = module.block_of(call)
                if (own := lines_at(location_of(call))[1]) is None:
                    # A system header's function, such as std::thread's constructor, makes the call.
                    wrapper = module.function_of(block), kind
                    if wrapper not in seen and places.is_system_function(wrapper[0]):
                        seen.add(wrapper)
                        pending.append(wrapper)
                elif block in numbers:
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


def _threading_functions(module: Module) -> Iterator[tuple[Value, CallKind]]:
    for function in filter(module.is_declaration, module.functions()):
        name = module.name(function)
        model = model_of(name)
        if kind := "wait" if _WAITS.fullmatch(name) else model and _ROLES.get(model.role):
            yield function, kind


def _index(table: dict[Any, int], key: object) -> int:
    return table.setdefault(key, len(table))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
