"""Splits a large part into pieces, each of which is compiled by itself and cached by content.

The first piece has the variables, and the others have a few hundred functions each. They compile in
parallel and in little memory. A piece holds nothing that it does not use, so most of them stay the
same when another program takes other functions from the unit, or when the unit is edited.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from muzz.analysis.line_map import CallKind
from muzz.build.prepare.origins import aliased, remove_labels
from muzz.build.tools import ANY_ORDER_OF_USES, in_parallel, run
from muzz.cache import PIECES, cache_directory
from muzz.instrument.marking.points import instrumentable
from muzz.instrument.surroundings import Surroundings
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage, ValueKind
from muzz.llvm.library import ffi
from muzz.llvm.metadata import Metadata
from muzz.llvm.places import Places
from muzz.llvm.toolchain import Toolchain

_DECLARATIONS = """
unsigned LLVMGetNamedMetadataNumOperands(LLVMModuleRef, const char *);
void LLVMGetNamedMetadataOperands(LLVMModuleRef, const char *, LLVMValueRef *),
    LLVMReplaceMDNodeOperandWith(LLVMValueRef, unsigned, LLVMMetadataRef);
"""
# A piece has at least this many instructions, and on average twice as many. They take about two
# seconds to compile, beside which it costs little to extract them and to start a compiler.
_LEAST_INSTRUCTIONS = 10_000
# Extracting a piece reads all of the unit's debug information, so a huge unit gets larger pieces.
_MOST_PIECES = 16
# The operands of a unit's debug information that list its enums, its types and its `using`s.
_UNIT_WIDE_LISTS = (4, 5, 7)
_LITERAL = re.compile(r"\.str(\.\d+)?")
# The linker puts no other definition in the place of these.
_FINAL = (Linkage.EXTERNAL, Linkage.WEAK_ODR, Linkage.LINK_ONCE_ODR)


@dataclass(frozen=True, kw_only=True)
class Piece:
    """All that one run of the code generator depends on. Names are as in `Surroundings`."""

    bitcode: bytes
    sites: int
    cold: list[str]
    threading: dict[str, CallKind]
    renamed: dict[str, str]
    has_families: bool
    lent: list[str]
    """The static symbols that it has to export, for the other pieces of its part."""


def group_functions(module: EditableModule, surroundings: Surroundings) -> list[list[Value]]:
    """The functions of each piece. A small unit has one group."""
    functions = instrumentable(module)
    sizes = {each: len(surroundings.private.get(module.name(each), b"")) for each in functions}
    least = _LEAST_INSTRUCTIONS
    if sum(sizes.values()) < 4 * least or module.assembly() or module.resolvers():
        return [functions]
    while sum(sizes.values()) > 2 * least * _MOST_PIECES:
        least *= 2
    places, cold = Places(module), set(map(module.function, surroundings.cold))
    pinned = set(_bound_to_variables(module))

    def position(function: Value) -> tuple[object, ...]:
        subprogram = places.metadata.api.LLVMGetSubprogram(function)
        return places.start_of(subprogram) if subprogram else (), module.name(function)

    groups = [[each for each in functions if each in pinned]]
    for kind in (sizes.keys() - cold, sizes.keys() & cold):
        is_full, size = True, 0
        for function in sorted(kind - pinned, key=position):
            if is_full:
                groups.append([])
                size = 0
            groups[-1].append(function)
            size += sizes[function]
            # A name decides where a piece ends, so a function more or less moves no later ends.
            is_full = size >= least and _hash(module.name(function)) % least < sizes[function]
    return groups


def split(
    toolchain: Toolchain, module: EditableModule, groups: list[list[Value]]
) -> tuple[list[bytes], list[str]]:
    """The bitcode of each group's piece, and the static symbols that the pieces now share."""
    if len(groups) == 1:
        return [module.bitcode()], []
    api = module.api
    remove_labels(module)
    statics = {each: module.linkage(each) for each in module.symbols() if module.is_static(each)}
    for symbol in statics:
        _give_lasting_name(module, symbol)
        api.LLVMSetLinkage(symbol, Linkage.EXTERNAL)
    for function in module.definitions():
        module.note_bitcode_exists(function)
        if function in statics:  # It may have the name of one of libc's, and do something else.
            module.add_attribute(function, "nobuiltin")
    # The names of types have numbers that depend on the rest of the unit.
    module.run_passes("strip-nondebug")
    others = _extract(toolchain, module, groups[1:])
    for symbol, linkage in statics.items():
        api.LLVMSetLinkage(symbol, linkage)
    for group in groups[1:]:
        for function in group:
            api.LLVMSetLinkage(function, Linkage.AVAILABLE_EXTERNALLY)
    module.run_passes("elim-avail-extern")
    return [module.bitcode(), *others], list(map(module.name, statics))


def _bound_to_variables(module: EditableModule) -> Iterator[Value]:
    """The functions that must be in one object with an alias, or with a table of their labels."""
    for symbol in module.symbols():
        kind = module.kind(symbol)
        if kind == ValueKind.ALIAS:
            yield aliased(module, symbol)
        elif kind == ValueKind.FUNCTION:
            users = (user for block in module.blocks(symbol) for user in module.users(block))
            if ValueKind.BLOCK_ADDRESS in map(module.kind, users):
                yield symbol


def _give_lasting_name(module: EditableModule, symbol: Value) -> None:
    """Clang numbers the string literals, so a new one would rename all that follow."""
    if not (name := module.name(symbol)):
        module.rename(symbol, "__muzz_unnamed")
    elif _LITERAL.fullmatch(name):
        module.rename(symbol, f".str.{_hash(module.describe(module.initializer(symbol)))}")


def _extract(
    toolchain: Toolchain, module: EditableModule, groups: list[list[Value]]
) -> list[bytes]:
    """Each piece keeps a copy of the variables that it uses, from which no data is generated.

    With that, an access that is sure to lie within its variable still needs no memory check.
    """
    variables = {
        each: module.linkage(each)
        for each in module.globals()
        if not module.is_declaration(each) and module.linkage(each) in _FINAL
    }
    for variable in variables:
        module.api.LLVMSetLinkage(variable, Linkage.AVAILABLE_EXTERNALLY)
    bitcode = _without_unit_wide_lists(module) if toolchain.version >= 17 else module.bitcode()
    for variable, linkage in variables.items():
        module.api.LLVMSetLinkage(variable, linkage)

    def options(option: str, symbols: list[Value]) -> bytes:
        names = (os.fsencode(module.name(each)) for each in symbols)
        quoted = (re.sub(rb'(["\\])', rb"\\\1", name) for name in names)
        return b"".join(b'"--%b=%b"\n' % (option.encode(), name) for name in quoted)

    copies = options("glob", list(variables))
    (cache_directory() / PIECES).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_directory() / PIECES) as scratch:
        whole = Path(scratch, "whole.bc")
        whole.write_bytes(bitcode)
        lists = [Path(scratch, str(number)) for number in range(len(groups))]
        for file, group in zip(lists, groups, strict=True):
            file.write_bytes(options("func", group) + copies)
        command = (toolchain.tool("llvm-extract"), ANY_ORDER_OF_USES, whole)
        return in_parallel(lambda file: run(*command, f"@{file}", "-o", "-"), lists)


def _without_unit_wide_lists(module: EditableModule) -> bytes:
    """The module's bitcode, less the debug information that one piece can give for all."""
    api, metadata = module.bind(_DECLARATIONS), Metadata(module)
    units = ffi.new(
        "uintptr_t[]", api.LLVMGetNamedMetadataNumOperands(module.handle, b"llvm.dbg.cu")
    )
    api.LLVMGetNamedMetadataOperands(module.handle, b"llvm.dbg.cu", units)
    lists = {
        (unit, index): metadata.operand(metadata.api.LLVMValueAsMetadata(unit), index)
        for unit in units
        for index in _UNIT_WIDE_LISTS
    }
    for unit, index in lists:
        api.LLVMReplaceMDNodeOperandWith(unit, index, 0)
    bitcode = module.bitcode()
    for (unit, index), node in lists.items():
        api.LLVMReplaceMDNodeOperandWith(unit, index, node)
    return bitcode


def _hash(text: str) -> int:
    return crc32(os.fsencode(text))
