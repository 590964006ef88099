"""What the source calls the memory that an instruction touches: `counter`, `pool.head`."""

import ctypes
import re
from collections import defaultdict
from functools import cache, cached_property

from muzz.instrument.pointers import Pointers
from muzz.llvm.ir import Module, Value
from muzz.llvm.kinds import ValueKind
from muzz.llvm.metadata import Node, NodeKind
from muzz.llvm.places import Places

# The positions of operands in the nodes of debug information, which the C API does not name.
_SCOPE, _NAME = 1, 2
_VARIABLE_NAME, _VARIABLE_TYPE = 1, 3
_SIGNATURE, _LOCALS = 4, 7
# From a type's base type to its members, and to its mangled name.
_MEMBERS, _IDENTIFIER = 1, 4
_STRUCT_NAME = re.compile(r"(\w+)(\.base)?(\.\d+)*$")


class Names:
    """Names accesses by the module's debug information."""

    def __init__(self, module: Module, places: Places, pointers: Pointers, version: int) -> None:
        self._module = module
        self._places = places
        self._pointers = pointers
        self._metadata = places.metadata
        self._api = places.metadata.api
        # LLVM 21 put a type's size and offset in front of its base type.
        self._base = 5 if version >= 21 else 3
        self._in_global = cache(self._name_in_global)
        self._in_struct = cache(self._name_in_struct)

    def of(self, instruction: Value, pointer: Value, size: int) -> str:
        """The variable or field that holds `size` bytes at `pointer`; empty if it is not known."""
        origin = self._pointers.origin(pointer)
        if self._module.kind(origin.base) == ValueKind.GLOBAL:
            return self._in_global(origin.base, origin.offset, size)
        struct, offset = self._metadata.accessed_type(instruction)
        if struct not in self._structs and (match := _STRUCT_NAME.search(origin.struct)):
            struct, offset = match[1], origin.offset_in_struct
        return self._in_struct(struct, offset, size)

    def _name_in_global(self, variable: Value, offset: int, size: int) -> str:
        described = self._metadata.variable(variable)
        if not described:
            return demangle(self._module.name(variable)).partition(".")[0]
        name = self._metadata.string(described, _VARIABLE_NAME)
        if "." in self._module.name(variable).rpartition(name)[2]:
            return name  # The optimiser split the variable, so offsets no longer match its type.
        return name + self._path(self._metadata.operand(described, _VARIABLE_TYPE), offset, size)

    def _name_in_struct(self, struct: str, offset: int, size: int) -> str:
        # Files and namespaces may each have a struct of this name.
        names = {
            name + path
            for node, name in self._structs.get(struct, {}).items()
            if (path := self._path(node, offset, size))
        }
        return names.pop() if len(names) == 1 else ""

    def _path(self, node: Node, offset: int, size: int) -> str:
        """The fields to go through from a type to the bytes at an offset, such as `.slots[].id`."""
        metadata, node = self._metadata, self._plain(node)
        if metadata.kind(node) != NodeKind.COMPOSITE_TYPE or self._places.in_system_header(node):
            return ""
        members = metadata.operands(metadata.operand(node, self._base + _MEMBERS))
        if members and metadata.kind(members[0]) == NodeKind.SUBRANGE:
            element = metadata.operand(node, self._base)
            stride = self._size(element)
            return "[]" + self._path(element, offset % stride, size) if stride else ""
        paths = []
        for member in members:
            if metadata.kind(member) == NodeKind.DERIVED_TYPE:
                name, of = metadata.string(member, _NAME), metadata.operand(member, self._base)
                # A base class has neither a name nor a size, and a static member has no size.
                length = self._api.LLVMDITypeGetSizeInBits(member) // 8 if name else self._size(of)
                inner = offset - self._api.LLVMDITypeGetOffsetInBits(member) // 8
                if 0 <= inner < length and inner + size <= length:
                    paths.append((f".{name}" if name else "") + self._path(of, inner, size))
        paths = [path for path in paths if path]
        return paths[0] if len(paths) == 1 else ""

    def _plain(self, node: Node) -> Node:
        """A type without typedefs and qualifiers, which unlike pointers have no size."""
        while self._metadata.kind(node) == NodeKind.DERIVED_TYPE:
            if self._api.LLVMDITypeGetSizeInBits(node):
                break
            node = self._metadata.operand(node, self._base)
        return node

    def _size(self, node: Node) -> int:
        node = self._plain(node)
        return int(self._api.LLVMDITypeGetSizeInBits(node)) // 8 if node else 0

    @cached_property
    def _structs(self) -> dict[str, dict[Node, str]]:
        """The user's structs with their plain names, under each name that IR may know them by."""
        metadata, base = self._metadata, self._base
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
                pending.append(metadata.operand(node, _VARIABLE_TYPE))
            elif kind in (NodeKind.DERIVED_TYPE, NodeKind.SUBROUTINE_TYPE):
                pending.append(inner := metadata.operand(node, base))
                if self._is_typedef_of_unnamed(node, inner):
                    name = metadata.string(node, _NAME)
                    structs[name][inner] = name
            elif kind == NodeKind.COMPOSITE_TYPE and not self._places.in_system_header(node):
                pending += (metadata.operand(node, base), metadata.operand(node, base + _MEMBERS))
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
        nodes = [metadata.operand(variable, _VARIABLE_TYPE) for variable in variables]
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
