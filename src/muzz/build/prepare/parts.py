"""Makes the parts of a program: what it takes from each unit, with the sites marked.

A part is cached by content, and so is the machine code of each of its pieces. A piece numbers its
sites and edges from 0, and the linker adds those of the pieces before it. An edit thus costs only
what it changes.
"""

import os
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from muzz.analysis.line_map import LineMap, LineMapper
from muzz.build.prepare.origins import Unit
from muzz.build.prepare.pieces import Piece, group_functions, split
from muzz.cache import digest_of
from muzz.instrument.marking.points import insert_points
from muzz.instrument.sites import UnitSites
from muzz.instrument.surroundings import Surroundings
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage, TypeKind, ValueKind
from muzz.llvm.toolchain import Toolchain

_Entry = TypeVar("_Entry")
# LLVM would drop an inline function that only other units call.
_KEPT = {Linkage.LINK_ONCE: Linkage.WEAK, Linkage.LINK_ONCE_ODR: Linkage.WEAK_ODR}


@dataclass(frozen=True)
class Part:
    """What the variants are made from. A program's folder has a list of them, in link order."""

    pieces: list[Piece]
    """None if the program takes nothing from the unit, and several if it takes much."""
    statics: list[str]
    """The symbols that its pieces share, but that other parts must not see."""
    unreachable: LineMap


class Marked(NamedTuple):
    """A part, and its sites for the program's table."""

    part: Part
    sites: UnitSites


def key_of(unit: Unit, surroundings: Surroundings) -> str:
    """Covers all that a part is made from. The unit's own key covers muzz's code."""
    return digest_of([unit.key.encode(), ascii(surroundings).encode()])


def mark(toolchain: Toolchain, unit: Unit, surroundings: Surroundings) -> Marked:
    """Trims a unit to what the program takes from it, and inserts its sites."""
    with EditableModule(toolchain.libllvm, unit.bitcode) as module:
        lines = LineMapper(surroundings.threading)
        lines.add_unreachable(module, filter(None, map(module.function, surroundings.unreachable)))
        _trim(module, surroundings)
        is_empty = all(map(module.is_declaration, module.symbols())) and not module.assembly()
        groups = group_functions(module, surroundings)
        sites, counts = insert_points(module, toolchain.version, surroundings, groups)
        names = [set(map(module.name, group)) for group in groups]
        bitcodes, statics = ([], []) if is_empty else split(toolchain, module, groups)
    pieces = [
        Piece(
            bitcode=bitcode,
            sites=counts[number],
            cold=[name for name in surroundings.cold if name in names[number]],
            threading=_mentioned(surroundings.threading, bitcode),
            renamed=_mentioned(surroundings.renamed, bitcode),
            has_families=surroundings.has_families,
            lent=[] if number else statics,
        )
        for number, bitcode in enumerate(bitcodes)
    ]
    statics = [surroundings.renamed.get(name, name) for name in statics]
    return Marked(Part(pieces, statics, lines.finished()), sites)


def _mentioned(table: dict[str, _Entry], bitcode: bytes) -> dict[str, _Entry]:
    """Bitcode has the names of its symbols as plain text."""
    return {name: entry for name, entry in table.items() if os.fsencode(name) in bitcode}


def _trim(module: EditableModule, surroundings: Surroundings) -> None:
    own, elsewhere = set(surroundings.own), set(surroundings.elsewhere)
    for symbol in module.symbols():
        name, linkage = module.name(symbol), module.linkage(symbol)
        # Each definition has one home now, so the linker has no groups to choose between.
        module.leave_comdat(symbol)
        if module.is_declaration(symbol) or module.is_static(symbol):
            continue
        if name in own:
            module.api.LLVMSetLinkage(symbol, _KEPT.get(linkage, linkage))
            module.bind_locally(symbol)
        elif name not in elsewhere:
            if linkage not in (Linkage.APPENDING, Linkage.AVAILABLE_EXTERNALLY):
                module.api.LLVMSetLinkage(symbol, Linkage.INTERNAL)
        elif module.kind(symbol) == ValueKind.ALIAS:
            _declare_instead(module, symbol)
        else:
            module.api.LLVMSetLinkage(symbol, Linkage.AVAILABLE_EXTERNALLY)
    module.run_passes("globaldce,elim-avail-extern,globaldce")
    for symbol in filter(None, map(module.symbol, surroundings.elsewhere)):
        if module.is_declaration(symbol):
            module.expect_from_another_unit(symbol)


def _declare_instead(module: EditableModule, alias: Value) -> None:
    """The C API cannot delete an alias, but one that is static and unused is removed later."""
    api, name = module.api, module.name(alias).encode(errors="surrogateescape")
    module.rename(alias, "")
    api.LLVMSetLinkage(alias, Linkage.PRIVATE)
    of = module.value_type(alias)
    if module.type_kind(of) == TypeKind.FUNCTION:
        api.LLVMReplaceAllUsesWith(alias, api.LLVMAddFunction(module.handle, name, of))
    else:
        api.LLVMReplaceAllUsesWith(alias, api.LLVMAddGlobal(module.handle, of, name))
