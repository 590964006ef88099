"""What the source calls the memory that an instruction touches: `counter`, `pool.head`."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property

from muzz.instrument.marking.pointers import Pointers
from muzz.instrument.sites import Subject
from muzz.llvm.ir import Module, Value
from muzz.llvm.kinds import ValueKind
from muzz.llvm.metadata import Node, NodeKind
from muzz.llvm.places import Places
from muzz.llvm.shapes import MEMBERS, VARIABLE_TYPE, ShapeReader

# The positions of operands in the nodes of debug information, which the C API does not name.
_SCOPE, _NAME = 1, 2
_SIGNATURE, _LOCALS = 4, 7
# From a type's base type to its mangled name.
_IDENTIFIER = 4
_STRUCT_NAME = re.compile(r"(\w+)(\.base)?(\.\d+)*$")


class Subjects:
    """Says what one unit knows of the memory that its instructions touch."""

    def __init__(self, module: Module, places: Places, pointers: Pointers) -> None:
        self._module, self._metadata, self._pointers = module, places.metadata, pointers

    def of(self, instruction: Value, pointer: Value, size: int) -> Subject:
        """The `size` bytes at `pointer`."""
        origin = self._pointers.origin(pointer)
        if self._module.kind(origin.base) == ValueKind.GLOBAL:
            return Subject(self._module.name(origin.base), (("", origin.offset),), size)
        candidates = [self._metadata.accessed_type(instruction)]
        if match := _STRUCT_NAME.search(origin.struct):
            candidates.append((match[1], origin.offset_in_struct))
        return Subject(None, tuple(candidates), size)


class Names:
    """Names memory by the debug information of the whole program."""

    def __init__(self, module: Module, version: int) -> None:
        self._module = module
        places = self._places = Places(module)
        self._metadata = places.metadata
        self._api = places.metadata.api
        self._reader = ShapeReader(module, places, version)
        self._in_struct = cache(self._name_in_struct)

    def of(self, subject: Subject, symbol: Callable[[str], Value]) -> str:
        """Its variable or field; empty if that is not known. `symbol` finds its unit's globals."""
        variable, candidates, size = subject
        if variable is not None:
            found = symbol(variable)
            while found and self._module.kind(found) != ValueKind.GLOBAL:  # It is an alias.
                found = self._module.operand(found, 0)
            return self._name_in_global(found, candidates[0][1], size) if found else ""
        struct, offset = candidates[0 if candidates[0][0] in self._structs else -1]
        return self._in_struct(struct, offset, size)

    def _name_in_global(self, variable: Value, offset: int, size: int) -> str:
        if described := self._reader.variable(variable):
            return described[0] + self._reader.shapes.path(described[1], offset, size)
        return demangle(self._module.name(variable)).partition(".")[0]

    def _name_in_struct(self, struct: str, offset: int, size: int) -> str:
        # Files and namespaces may each have a struct of this name.
        names = {
            name + path
            for node, name in self._structs.get(struct, {}).items()
            if (path := self._reader.shapes.path(self._reader.of(node), offset, size))
        }
        return names.pop() if len(names) == 1 else ""

    @cached_property
    def _structs(self) -> dict[str, dict[Node, str]]:
        """The user's structs with their plain names, under each name that IR may know them by."""
        metadata, base = self._metadata, self._reader.base
        structs: dict[str, dict[Node, str]] = defaultdict(dict)
        pending, seen = self._declared_types(), {0}
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            kind = metadata.kind(node)
            if kind == NodeKind.TUPLE:
                pending += metadata.operands(node)
            elif kind == NodeKind.LOCAL_VARIABLE:
                pending.append(metadata.operand(node, VARIABLE_TYPE))
            elif kind in (NodeKind.DERIVED_TYPE, NodeKind.SUBROUTINE_TYPE):
                pending.append(inner := metadata.operand(node, base))
                if self._is_typedef_of_unnamed(node, inner):
                    name = metadata.string(node, _NAME)
                    structs[name][inner] = name
            elif kind == NodeKind.COMPOSITE_TYPE and not self._places.in_system_header(node):
                pending += (metadata.operand(node, base), metadata.operand(node, base + MEMBERS))
                if name := metadata.string(node, _NAME).partition("<")[0]:
                    for known_as in filter(None, (name, metadata.string(node, base + _IDENTIFIER))):
                        structs[known_as][node] = name
        return dict(structs)

    def _is_typedef_of_unnamed(self, node: Node, inner: Node) -> bool:
        return (
            self._metadata.kind(inner) == NodeKind.COMPOSITE_TYPE
            and not self._api.LLVMDITypeGetSizeInBits(node)
            and not self._metadata.string(inner, _NAME)
            and bool(self._metadata.string(node, _NAME))
        )

    def _declared_types(self) -> list[Node]:
        """What leads to the types of globals, parameters and locals."""
        metadata = self._metadata
        variables = filter(None, map(metadata.variable, self._module.globals()))
        nodes = [metadata.operand(variable, VARIABLE_TYPE) for variable in variables]
        for subprogram in filter(None, map(self._api.LLVMGetSubprogram, self._module.functions())):
            if not self._places.in_system_header(subprogram):
                nodes += (metadata.operand(subprogram, i) for i in (_SCOPE, _SIGNATURE, _LOCALS))
        return nodes


@cache
def demangle(symbol: str) -> str:
    """A symbol's qualified name, without parameters or template arguments."""
    if not symbol.startswith("_Z"):
        return symbol
    function = cxx_library().__cxa_demangle
    function.restype = ctypes.c_char_p
    name = (function(symbol.encode(errors="replace"), None, None, None) or b"").decode()
    count = 1
    while count:
        name, count = re.subn(r"(?<![<r])<[^<>]*>|(?<!operator)<[^<>]*>|\[abi:\w+\]", "", name)
    return re.sub(r"\([^()]*(\([^()]*\)[^()]*)*\)[^:]*$", "", name).strip() or symbol


@cache
def cxx_library() -> ctypes.CDLL:
    """The system's libstdc++."""
    return ctypes.CDLL("libstdc++.so.6")
