"""Where in the user's source an instruction lies."""

import os
import re
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from muzz.llvm.ir import Module, Value
from muzz.llvm.kinds import Opcode
from muzz.llvm.metadata import Metadata, Node, NodeKind

# The system's headers, and those of a compiler or C++ library wherever it is installed.
_SYSTEM_HEADER = re.compile(r"^/usr/include/|/include/c\+\+/|/lib(64)?/(clang|gcc)/.*/include/")
# Where a debug information node keeps its enclosing scope and its name, among its operands.
_SCOPE, _NAME = 1, 2
_NAMED_SCOPES = (NodeKind.SUBPROGRAM, NodeKind.COMPOSITE_TYPE, NodeKind.NAMESPACE)


class Place(NamedTuple):
    """A line of source, and the function that it belongs to."""

    file: str
    line: int
    column: int
    function: str


class Places:
    """Reads the debug information of one module."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.metadata = Metadata(module)
        self._api = self.metadata.api
        self._file = cache(self._read_file)
        self._place = cache(self._read_place)
        self.file_of = cache(self._file_of)
        """The path of a scope's file, and whether that is a system header."""
        self._name = cache(self._read_name)
        self._enclosing = cache(partial(self.metadata.operand, index=_SCOPE))
        self.subprogram = cache(self._subprogram)
        """The description of the function that a scope lies in."""
        self.start_of = cache(self._start_of)
        """The first line of the function that a scope lies in."""

    def of(self, instruction: Value) -> Place:
        """Where an instruction is. Code inlined from a system header counts as its caller's."""
        location = self._api.LLVMInstructionGetDebugLoc(instruction)
        if location:
            return self._place(location)
        function = self._module.function_of(self._module.block_of(instruction))
        subprogram = self._api.LLVMGetSubprogram(function)
        if not subprogram:
            return Place("", 0, 0, self._module.name(function))
        return self.start_of(subprogram)

    def lend_line(self, instruction: Value, neighbours: list[Value]) -> None:
        """Copies the first source location among `neighbours` to an instruction that has none.

        One that the optimiser made of two still knows its function, whose lines then come first.
        """
        own = self._copy_of(instruction)
        lined = [
            each for each in (*self._arms(instruction), *neighbours) if self._module.line(each)
        ]
        located = min(lined, key=lambda each: self._copy_of(each) != own, default=None)
        if located:
            location = self._api.LLVMInstructionGetDebugLoc(located)
            self._api.LLVMInstructionSetDebugLoc(instruction, location)

    def in_system_header(self, scope: Node) -> bool:
        """Whether the debug information of a function or a type places it in a system header."""
        return bool(scope) and self.file_of(scope)[1]

    def is_system_code(self, instruction: Value) -> bool:
        """Whether an instruction was written in a system header, wherever that was inlined."""
        location = self._api.LLVMInstructionGetDebugLoc(instruction)
        return bool(location) and self.in_system_header(self._api.LLVMDILocationGetScope(location))

    def is_all_system_code(self, instruction: Value) -> bool:
        """Whether no code of the user's lies on the way by which an instruction was inlined."""
        return not (file := self.of(instruction).file) or bool(_SYSTEM_HEADER.search(file))

    def is_system_function(self, function: Value) -> bool:
        """Whether a function is defined in a system header."""
        return self.in_system_header(self._api.LLVMGetSubprogram(function))

    def lies_in(self, function: Value, namespace: str) -> bool:
        """Whether a function belongs to a namespace of C++."""
        subprogram = self._api.LLVMGetSubprogram(function)
        return bool(subprogram) and self.start_of(subprogram).function.startswith(f"{namespace}::")

    def _subprogram(self, scope: Node) -> Node:
        while self.metadata.kind(scope) != NodeKind.SUBPROGRAM:
            scope = self._enclosing(scope)
        return scope

    def _start_of(self, scope: Node) -> Place:
        scope = self.subprogram(scope)
        line = self._api.LLVMDISubprogramGetLine(scope)
        return Place(self.file_of(scope)[0], line, 0, self._name(scope))

    def _arms(self, instruction: Value) -> list[Value]:
        """For a store that was made of those in the arms of an `if`, what is left of the arms."""
        module = self._module
        if module.opcode(instruction) != Opcode.STORE:
            return []
        value, block = module.operand(instruction, 0), module.block_of(instruction)
        if module.opcode(value) != Opcode.PHI:
            return [value] * (module.opcode(value) == Opcode.SELECT)
        computed = (each for each in module.operands(value) if module.opcode(each))
        return [each for each in computed if block in module.successors(module.block_of(each))]

    def _copy_of(self, instruction: Value) -> tuple[Node, Node] | None:
        """An instruction's source function, and where that was inlined."""
        api = self._api
        if not (location := api.LLVMInstructionGetDebugLoc(instruction)):
            return None
        scope = self.subprogram(api.LLVMDILocationGetScope(location))
        return scope, api.LLVMDILocationGetInlinedAt(location)

    def _read_place(self, location: Node) -> Place:
        api = self._api
        scope = api.LLVMDILocationGetScope(location)
        if self.in_system_header(scope) and (outer := api.LLVMDILocationGetInlinedAt(location)):
            return self._place(outer)
        line = api.LLVMDILocationGetLine(location)
        if not line:
            return self.start_of(scope)
        file, _ = self.file_of(scope)
        return Place(file, line, api.LLVMDILocationGetColumn(location), self._name(scope))

    def _file_of(self, scope: Node) -> tuple[str, bool]:
        return self._file(self._api.LLVMDIScopeGetFile(scope))

    def _read_file(self, file: Node) -> tuple[str, bool]:
        if not file:
            return "", False
        path = Path(*self.metadata.file(file))
        # `..` means something else after a symbolic link, and clang reaches GCC's headers that way.
        name = str(path.resolve()) if os.pardir in path.parts else str(path)
        return name, _SYSTEM_HEADER.search(name) is not None

    def _read_name(self, scope: Node) -> str:
        """A qualified name, without parameters or template arguments."""
        kind = self.metadata.kind(scope)
        if kind in (NodeKind.BLOCK, NodeKind.BLOCK_FILE):
            return self._name(self.metadata.operand(scope, _SCOPE))
        if kind not in _NAMED_SCOPES:
            return ""
        name = self.metadata.string(scope, _NAME)
        if kind == NodeKind.SUBPROGRAM and not name:
            name = self.metadata.string(scope, _NAME + 1)  # It has only a linkage name.
        if not name.startswith(("operator<", "operator>")):
            name = name.partition("<")[0]
        return "::".join(filter(None, (self._name(self.metadata.operand(scope, _SCOPE)), name)))
