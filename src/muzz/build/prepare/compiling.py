"""Turns one part of a program into the machine code of one variant."""

from collections.abc import Iterator
from typing import NamedTuple

from muzz.analysis.line_map import LineMap, LineMapper
from muzz.build import store
from muzz.build.prepare.codegen import generate
from muzz.build.prepare.parts import Part
from muzz.build.prepare.runtime import bitcode_of
from muzz.build.program import Program
from muzz.build.variants import VARIANTS
from muzz.instrument import lowering
from muzz.instrument.cold_code import skip_optimisation
from muzz.instrument.families import insert_family_hooks
from muzz.instrument.marking.points import FIRST_SITE
from muzz.llvm.editing import EditableModule
from muzz.llvm.toolchain import Toolchain

# Each part has its own of these symbols, which stand for where its share of a table begins. A name
# may go on with "+" and a number, which is added.
_PLACES = {
    FIRST_SITE: "{sites}",
    "__muzz_own_levels": "__muzz_levels + {sites}",
    "__muzz_entered": "__muzz_entered + {functions}",
    "__muzz_counters": "__muzz_counters + 4 * {edges}",
}
_SELDOM_RUN = ("compare", "asan")


class Code(NamedTuple):
    """A compiled part."""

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


def compile_part(toolchain: Toolchain, part: Part, variant: str, guards: bytes) -> Code:
    """Adds what a scheduled variant has beside the sites, and compiles the result."""
    with EditableModule(toolchain.libllvm, part.bitcode) as module:
        first_edges, lines = [0], LineMapper(part.surroundings.threading)
        if variant == "fast":
            cold = list(map(module.function, part.surroundings.cold))
            first_edges = lowering.for_speed(module, lines, cold)
            if part.surroundings.has_families:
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
        for name, new_name in part.surroundings.renamed.items():
            if symbol := module.symbol(name):
                module.rename(symbol, new_name)
        with EditableModule(toolchain.libllvm, guards) as own_guards:
            places = _own_places(module, part.key) | _own_places(own_guards, part.key)
            guards = own_guards.bitcode()
        # The search waits for `fast`, while the others are built beside it.
        code = generate(toolchain, module, guards, len(part.bitcode) if variant == "fast" else 0)
    return Code(code, first_edges, lines.finished(), places)


def placement(code: Code, sites: int, functions: int, edges: int) -> Iterator[str]:
    """Assembly that puts a part's numbers after those of the parts before it."""
    for name, template in code.places.items():
        value = template.format(sites=sites, functions=functions, edges=edges)
        yield f".globl {name}; .hidden {name}; {name} = {value}"


def compile_for_paper(program: Program, variant: str) -> Code:
    """The whole program as one part, with the paper's feedback and no sites."""
    from muzz.instrument.paper import feedback

    module = EditableModule(program.toolchain.libllvm, program.bitcode.read_bytes())
    feedback.instrument(module, variant, program.configuration, program.exported)
    lowering.stub_sanitizer_interface(module)
    code = generate(program.toolchain, module, b"")
    return Code(code, [0, feedback.MAP_SIZE], LineMapper({}).finished(), {})


def _own_places(module: EditableModule, key: str) -> dict[str, str]:
    """Gives the symbols of `_PLACES` names that no other part has."""
    places: dict[str, str] = {}
    for variable in filter(module.is_declaration, module.globals()):
        name, plus, offset = module.name(variable).partition("+")
        if name in _PLACES:
            own = f"{name}.{key}.{offset or 0}"
            module.rename(variable, own)
            places[own] = _PLACES[name] + plus + offset
    return places
