"""Turns one piece of a program into the machine code of one variant."""

from collections.abc import Iterator
from typing import NamedTuple

from muzz.analysis.line_map import LineMap, LineMapper
from muzz.build import store
from muzz.build.prepare.codegen import generate
from muzz.build.prepare.pieces import Piece
from muzz.build.prepare.runtime import bitcode_of
from muzz.build.program import Program
from muzz.build.variants import VARIANTS
from muzz.instrument import lowering
from muzz.instrument.cold_code import skip_optimisation
from muzz.instrument.families import insert_family_hooks
from muzz.instrument.marking.points import FIRST_SITE
from muzz.llvm.editing import EditableModule
from muzz.llvm.kinds import Linkage
from muzz.llvm.toolchain import Toolchain

# Each piece has its own of these symbols, which stand for where its share of a table begins. A name
# may go on with "+" and a number, which is added.
_PLACES = {
    FIRST_SITE: "{sites}",
    "__muzz_own_levels": "__muzz_levels + {sites}",
    "__muzz_entered": "__muzz_entered + {functions}",
    "__muzz_counters": "__muzz_counters + 4 * {edges}",
}
_SELDOM_RUN = ("compare", "asan")


class Code(NamedTuple):
    """A compiled piece."""

    object: bytes
    first_edges: list[int]
    """Each function's first edge, and then the number of edges."""
    lines: LineMap
    places: dict[str, str]
    """The symbols that it expects, each with its value as in `_PLACES`."""


def guards_of(toolchain: Toolchain, variant: str) -> bytes:
    """The bitcode that is inlined at the sites."""
    options = ("-O2", "-fno-pic", f"-D{VARIANTS[variant].macro}")
    return bitcode_of(toolchain, store.PACKAGE / "instrument/guards.c", *options)


def compile_piece(
    toolchain: Toolchain, piece: Piece, key: str, variant: str, guards: bytes
) -> Code:
    """Adds what a scheduled variant has beside the sites, and compiles the result."""
    with EditableModule(toolchain.libllvm, piece.bitcode) as module:
        first_edges, lines = [0], LineMapper(piece.threading)
        is_cold = 0 < len(piece.cold) == len(module.definitions())
        if variant == "fast":
            cold = list(map(module.function, piece.cold))
            first_edges = lowering.for_speed(module, lines, cold)
            if piece.has_families:
                insert_family_hooks(module)
            lowering.check_memory(module, toolchain.version, cold)
        elif variant == "compare":
            lowering.for_comparisons(module, toolchain.version)
        elif variant == "asan":
            lowering.for_address_sanitizer(module, toolchain.version)
        else:
            lowering.for_thread_sanitizer(module)
        if variant in _SELDOM_RUN:
            skip_optimisation(module, module.definitions())
        lowering.stub_sanitizer_interface(module)
        for symbol in filter(None, map(module.symbol, piece.lent)):
            module.api.LLVMSetLinkage(symbol, Linkage.EXTERNAL)
        for name, new_name in piece.renamed.items():
            if symbol := module.symbol(name):
                module.rename(symbol, new_name)
        with EditableModule(toolchain.libllvm, guards) as own_guards:
            places = _own_places(module, key) | _own_places(own_guards, key)
            guards = own_guards.bitcode()
        module.run_passes("elim-avail-extern")
        lowering.inline_guards(module, guards)
        code = generate(toolchain, module, is_cold=is_cold)
    return Code(code, first_edges, lines.finished(), places)


def placement(code: Code, sites: int, functions: int, edges: int) -> Iterator[str]:
    """Assembly that puts a piece's numbers after those of the pieces before it."""
    for name, template in code.places.items():
        value = template.format(sites=sites, functions=functions, edges=edges)
        yield f".globl {name}; .hidden {name}; {name} = {value}"


def compile_for_paper(program: Program, variant: str) -> Code:
    """The whole program as one piece, with the paper's feedback and no sites."""
    from muzz.instrument.paper import feedback

    module = EditableModule(program.toolchain.libllvm, program.bitcode.read_bytes())
    feedback.instrument(module, variant, program.configuration, program.exported)
    lowering.stub_sanitizer_interface(module)
    code = generate(program.toolchain, module)
    return Code(code, [0, feedback.MAP_SIZE], LineMapper({}).finished(), {})


def _own_places(module: EditableModule, key: str) -> dict[str, str]:
    """Gives the symbols of `_PLACES` names that no other piece has."""
    places: dict[str, str] = {}
    for variable in filter(module.is_declaration, module.globals()):
        name, plus, offset = module.name(variable).partition("+")
        if name in _PLACES:
            own = f"{name}.{key}.{offset or 0}"
            module.rename(variable, own)
            places[own] = _PLACES[name] + plus + offset
    return places
