"""The layout of types, from debug information, by which an offset becomes `.slots[3].id`."""

from functools import cache

import msgspec

from muzz.llvm.ir import Module, Value
from muzz.llvm.metadata import Node, NodeKind
from muzz.llvm.places import Places

# The positions of operands in the nodes of debug information, which the C API does not name.
_NAME = 2
_VARIABLE_NAME, VARIABLE_TYPE = 1, 3
MEMBERS = 1
"""From a type's base type to its members."""


class Shape(msgspec.Struct, frozen=True, array_like=True):
    """A struct has `members`, an array has a `stride`, and any other type has neither."""

    members: tuple[tuple[str, int, int, int], ...] = ()
    """The name, offset, size and shape of each. A base class has no name."""
    stride: int = 0
    element: int = 0
    inner_counts: tuple[int, ...] = ()
    """An array's dimensions after the first."""
    standard: bool = False
    """It is a `std::array`."""


class Shapes(msgspec.Struct):
    """Shapes refer to each other by their index in `table`."""

    table: list[Shape] = msgspec.field(default_factory=lambda: [Shape()])

    def path(self, shape: int, offset: int, size: int, *, indexed: bool = False) -> str:
        """The way from a type to some bytes of it. Unless `indexed`, subscripts are left empty."""
        found = self.table[shape]
        if found.stride and (found.stride >= size if indexed else not found.standard):
            index, inner = divmod(offset, found.stride)
            indices = []
            for count in reversed(found.inner_counts):
                index, last = divmod(index, count)
                indices.append(last)
            subscripts = "".join(f"[{each}]" for each in (index, *indices[::-1]))
            rest = self.path(found.element, inner, size, indexed=indexed)
            return (subscripts if indexed else "[]") + rest
        paths = [
            path
            for name, start, length, of in found.members
            if 0 <= offset - start < length and offset - start + size <= length
            if (
                path := (name and f".{name}") + self.path(of, offset - start, size, indexed=indexed)
            )
        ]
        # In a union, nothing tells which member is meant.
        return paths[0] if len(paths) == 1 else ""


class ShapeReader:
    """Adds the types that it is asked about to `shapes`."""

    def __init__(self, module: Module, places: Places, version: int) -> None:
        self._module = module
        self.shapes = Shapes()
        self.base = 5 if version >= 21 else 3
        """The operand that is a type's base type. LLVM 21 put its size and offset before that."""
        self.of = cache(self._add)
        """The index of a type's shape."""
        self._places = places
        self._metadata = places.metadata
        self._api = places.metadata.api

    def variable(self, variable: Value) -> tuple[str, int] | None:
        """A global's name in the source and its shape, if it has debug information."""
        described = self._metadata.variable(variable)
        if not described:
            return None
        name = self._metadata.string(described, _VARIABLE_NAME)
        if "." in self._module.name(variable).rpartition(name)[2]:
            return name, 0  # The optimiser split the variable, so offsets no longer match its type.
        return name, self.of(self._metadata.operand(described, VARIABLE_TYPE))

    def _add(self, node: Node) -> int:
        shape = self._read(self._plain(node))
        if shape == self.shapes.table[0]:
            return 0
        self.shapes.table.append(shape)
        return len(self.shapes.table) - 1

    def _read(self, node: Node) -> Shape:
        metadata, api = self._metadata, self._api
        if metadata.kind(node) != NodeKind.COMPOSITE_TYPE:
            return Shape()
        system = self._places.in_system_header(node)
        if system and not metadata.string(node, _NAME).startswith("array<"):
            return Shape()  # What is inside a mutex or a vector would tell the user nothing.
        parts = metadata.operands(metadata.operand(node, self.base + MEMBERS))
        if parts and metadata.kind(parts[0]) == NodeKind.SUBRANGE:
            element = metadata.operand(node, self.base)
            counts = tuple(metadata.integer(part, 0) or 1 for part in parts[1:])
            return Shape((), self._size(element), self.of(element), counts)
        members = []
        for part in parts:
            if metadata.kind(part) == NodeKind.DERIVED_TYPE:
                name, of = metadata.string(part, _NAME), metadata.operand(part, self.base)
                # A base class has neither a name nor a size, and a static member has no size.
                if size := api.LLVMDITypeGetSizeInBits(part) // 8 if name else self._size(of):
                    offset = api.LLVMDITypeGetOffsetInBits(part) // 8
                    members.append((name, offset, size, self.of(of)))
        if system and members:
            return msgspec.structs.replace(self.shapes.table[members[0][3]], standard=True)
        return Shape(tuple(members))

    def _plain(self, node: Node) -> Node:
        """A type without typedefs and qualifiers, which unlike pointers have no size."""
        while self._metadata.kind(node) == NodeKind.DERIVED_TYPE:
            if self._api.LLVMDITypeGetSizeInBits(node):
                break
            node = self._metadata.operand(node, self.base)
        return node

    def _size(self, node: Node) -> int:
        node = self._plain(node)
        return int(self._api.LLVMDITypeGetSizeInBits(node)) // 8 if node else 0
