"""Optimises each translation unit as the user's own build did."""

import re
from functools import partial
from pathlib import Path
from typing import cast

from muzz.build import store
from muzz.build.binary.records import Record
from muzz.build.compiler.sanitizers import ATTRIBUTES
from muzz.build.prepare.origins import Unit, labelled
from muzz.build.reuse import reusing, unused_key
from muzz.build.tools import run
from muzz.instrument.marking.atomics import mark_barriers, strengthen_inner_unlocks
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.places import Places
from muzz.llvm.toolchain import Toolchain

# Merging the identical instructions of two branches would leave them with no line to report.
_KEEP_LINES = ("-mllvm", "-simplifycfg-sink-common=0", "-mllvm", "-simplifycfg-hoist-common=0")
# This way to follow variables for a debugger would slow every later step, and changes no code.
_NO_ASSIGNMENT_TRACKING = ("-Xclang", "-fexperimental-assignment-tracking=disabled")
# Inlines and simplifies the system's functions among themselves, to see their true size.
_SIMPLIFY = "cgscc(inline,function(sroa,early-cse,instsimplify,simplifycfg))"
# Thin wrappers such as `std::lock_guard` are far below this size. Inlining whole containers into
# each caller would only make the program larger.
_SMALL_INSTRUCTIONS = 100
_CONTAINER_HEADER = re.compile(r"string|stream|vector|tree|stl_(map|set|algo)")


def optimised(
    toolchain: Toolchain, records: list[tuple[Record, list[str]]], framework: str
) -> list[Unit]:
    """The unit of each record. Each comes with the symbols of its image's `--wrap`.

    `framework` is the namespace of the program's test framework, if it has one.
    """
    jobs: dict[str, partial[Unit]] = {}
    for record, wrapped in records:
        settings = (store.builder_digest(), toolchain.version, record.fields, wrapped, framework)
        key = unused_key(jobs, ascii(settings).encode(), record.payload)
        jobs[key] = partial(
            _optimise, toolchain, bytes(record.payload), record.fields, wrapped, framework, key
        )
    return list(reusing("unit", jobs).values())


def _optimise(
    toolchain: Toolchain,
    bitcode: bytes,
    fields: dict[str, object],
    wrapped: list[str],
    framework: str,
    key: str,
) -> Unit:
    level = cast(str, fields["level"])
    module = EditableModule(toolchain.libllvm, bitcode)
    # A unit without this field comes from a release whose front end added the attributes.
    if "exempt" in fields:
        _mark_for_checks(module, cast(dict[str, list[str]], fields["exempt"]))
    mark_barriers(module, bool(fields.get("barriers")))
    strengthen_inner_unlocks(module)
    if level == "-O0":
        _inline_system_functions(module, framework)
        module.run_passes("default<O0>")  # This does the inlining, and splits coroutines.
    else:
        with module:
            bitcode = module.bitcode()
        tracking = _NO_ASSIGNMENT_TRACKING if toolchain.version >= 17 else ()
        options = (level, *_KEEP_LINES, *tracking, "-w", "-emit-llvm", "-c", "-o", "-")
        bitcode = run(toolchain.clang, *options, "-x", "ir", "-", stdin=bitcode)
        module = EditableModule(toolchain.libllvm, bitcode)
    with module:
        _wrap(module, wrapped)
        return labelled(module, key)


def _mark_for_checks(module: EditableModule, exempt: dict[str, list[str]]) -> None:
    """Does what the front end would have done for the sanitizers."""
    # The loader calls a resolver before there is any shadow memory.
    resolvers = module.resolvers()
    functions = [
        each
        for each in module.definitions()
        if each not in resolvers
        and not module.has_attribute(each, "disable_sanitizer_instrumentation")
    ]
    for attribute in ATTRIBUTES:
        skipped = set(map(module.function, exempt.get(attribute, ())))
        for function in functions:
            if function not in skipped:
                module.add_attribute(function, attribute)


def _inline_system_functions(module: EditableModule, framework: str) -> None:
    """Gives each use of `std::mutex` or `std::atomic` a site of its own, at the user's line.

    The user's functions stay unoptimised: function passes skip what is marked `optnone`.
    """
    places = Places(module)
    system = list(filter(places.is_system_function, module.definitions()))
    for function in system:
        module.remove_attribute(function, "optnone")
        module.remove_attribute(function, "noinline")
    if framework:
        _keep_out_of_framework(module, places, system, framework)
    if system:
        module.run_passes(_SIMPLIFY)
    for function in filter(places.is_system_function, module.definitions()):
        if len(module.body(function)) <= _SMALL_INSTRUCTIONS:
            module.add_attribute(function, "alwaysinline")


def _keep_out_of_framework(
    module: EditableModule, places: Places, system: list[Value], framework: str
) -> None:
    """Strings and containers would make a framework several times larger, for no one's gain."""
    own = {each for each in module.definitions() if places.lies_in(each, framework)}
    for function in set(system) - own if own else ():
        header, _ = places.file_of(places.metadata.api.LLVMGetSubprogram(function))
        if _CONTAINER_HEADER.search(Path(header).name):
            for call in module.calls_of(function):
                if module.function_of(module.block_of(call)) in own:
                    module.forbid_inlining(call)


def _wrap(module: EditableModule, wrapped: list[str]) -> None:
    """Applies the linker's `--wrap` to one unit.

    The linker itself redirects only undefined symbols, and merging leaves few of those.
    """
    for name in wrapped:
        for old, new in ((name, f"__wrap_{name}"), (f"__real_{name}", name)):
            function = module.function(old)
            if function and module.is_declaration(function):
                module.redirect(function, new)
