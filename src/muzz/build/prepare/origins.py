"""Labels each definition with its unit, so that it can be traced back from the merged program."""

import os
from typing import NamedTuple

from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage, ValueKind
from muzz.llvm.library import ffi
from muzz.llvm.metadata import Metadata

_DECLARATIONS = """
LLVMMetadataRef LLVMMDStringInContext2(LLVMContextRef, const char *, size_t),
    LLVMMDNodeInContext2(LLVMContextRef, LLVMMetadataRef *, size_t);
void LLVMGlobalSetMetadata(LLVMValueRef, unsigned, LLVMMetadataRef),
    LLVMGlobalEraseMetadata(LLVMValueRef, unsigned);
unsigned LLVMValueMetadataEntriesGetKind(void *, unsigned);
"""
_KIND = b"muzz.origin"


class Unit(NamedTuple):
    """Optimised bitcode whose definitions are labelled."""

    key: str
    """Names its content, and no other unit of the program has the same."""
    bitcode: bytes
    symbols: list[str]
    """Those that it defines or uses."""


class Origin(NamedTuple):
    """What a definition was before the units were merged."""

    unit: str
    name: str
    is_static: bool


def labelled(module: EditableModule, key: str) -> Unit:
    """Labels a module's definitions as those of the unit `key`."""
    api, kind, names = module.bind(_DECLARATIONS), _kind(module), []
    for symbol in module.symbols():
        # Such constants are many, never have a site, and go when their last user does.
        is_variable = module.kind(symbol) == ValueKind.GLOBAL
        is_literal = is_variable and module.is_constant(symbol) and module.is_static(symbol)
        if is_literal or not (name := module.name(symbol)):
            continue
        names.append(name)
        if module.kind(symbol) != ValueKind.ALIAS and _is_emitted(module, symbol):
            label = os.fsencode(f"{key} {module.is_static(symbol):d} {name}")
            text = api.LLVMMDStringInContext2(module.context, label, len(label))
            node = api.LLVMMDNodeInContext2(module.context, [text], 1)
            api.LLVMGlobalSetMetadata(symbol, kind, node)
    return Unit(key, module.bitcode(), names)


def remove_labels(module: EditableModule) -> None:
    """Labels hold the key of their unit, which changes with every edit."""
    api, kind = module.bind(_DECLARATIONS), _kind(module)
    for symbol in (*module.functions(), *module.globals()):
        api.LLVMGlobalEraseMetadata(symbol, kind)


def origins_in(module: EditableModule) -> dict[Value, Origin]:
    """Reads the labels. An alias has none, but belongs to the unit of what it stands for."""
    api, kind, metadata = module.bind(_DECLARATIONS), _kind(module), Metadata(module)
    origins: dict[Value, Origin] = {}
    count = ffi.new("size_t *")
    for symbol in module.symbols():
        if module.kind(symbol) == ValueKind.ALIAS:
            if (target := aliased(module, symbol)) in origins:
                unit = origins[target].unit
                origins[symbol] = Origin(unit, module.name(symbol), module.is_static(symbol))
            continue
        entries = metadata.api.LLVMGlobalCopyAllMetadata(symbol, count)
        for index in range(count[0]):
            if api.LLVMValueMetadataEntriesGetKind(entries, index) == kind:
                node = metadata.api.LLVMValueMetadataEntriesGetMetadata(entries, index)
                unit, is_static, name = metadata.string(node, 0).split(" ", 2)
                origins[symbol] = Origin(unit, name, is_static == "1")
        metadata.api.LLVMDisposeValueMetadataEntries(entries)
    return origins


def aliased(module: EditableModule, alias: Value) -> Value:
    """The function or variable that an alias stands for."""
    while module.kind(alias) in (ValueKind.ALIAS, ValueKind.CONSTANT_EXPR):
        alias = module.operand(alias, 0)
    return alias


def _is_emitted(module: EditableModule, symbol: Value) -> bool:
    unemitted = (Linkage.AVAILABLE_EXTERNALLY, Linkage.APPENDING)
    return not module.is_declaration(symbol) and module.linkage(symbol) not in unemitted


def _kind(module: EditableModule) -> int:
    return int(module.api.LLVMGetMDKindIDInContext(module.context, _KIND, len(_KIND)))
