"""What the explanation of a finding needs of a program's IR. It is stored with the program."""

import os
from collections import defaultdict

import msgspec

from muzz.llvm.editing import EditableModule
from muzz.llvm.places import Places
from muzz.llvm.shapes import ShapeReader, Shapes

# The operand of a variable's debug information that is its file.
_FILE = 2


class DebugFacts(msgspec.Struct):
    """It is read only when there is a finding."""

    shapes: Shapes
    variables: dict[str, int]
    """The shape of each writable global that has parts; 0 if another of its name differs."""
    homes: dict[str, list[bytes]]
    """The files that define a writable global of each name."""
    helper_lines: list[tuple[bytes, int]]
    """As `analysis.helpers` finds them."""
    accessor_lines: list[tuple[bytes, int]]
    primitive_lines: list[tuple[bytes, int]]
    writing_primitive_lines: list[tuple[bytes, int]]
    """As `analysis.accessors` finds them."""


def debug_facts(module: EditableModule, version: int) -> DebugFacts:
    """Reads a module of LLVM `version`, which must not have been instrumented."""
    # Every command imports this module, and the models of library calls are slow to load.
    from muzz.analysis.accessors import short_function_lines
    from muzz.analysis.copies import Copies
    from muzz.analysis.helpers import helper_lines

    places = Places(module)
    reader, found, homes = ShapeReader(module, places, version), defaultdict(set), defaultdict(set)
    for variable in module.globals():
        if not module.is_constant(variable) and (described := reader.variable(variable)):
            found[described[0]].add(described[1])
            file = places.metadata.operand(places.metadata.variable(variable), _FILE)
            homes[described[0]].add(os.fsencode(places.file_of(file)[0] if file else ""))
    copies = Copies(module)
    helpers, accessors, primitives, writers = (
        [(os.fsencode(file), line) for file, line in lines]
        for lines in (helper_lines(copies), *short_function_lines(copies))
    )
    return DebugFacts(
        reader.shapes,
        {name: max(each) * (len(each) == 1) for name, each in found.items() if max(each)},
        {name: sorted(files) for name, files in homes.items()},
        helpers,
        accessors,
        primitives,
        writers,
    )
