"""Optimises each translation unit as the user's own build did."""

from functools import partial
from typing import cast

from muzz.build import store
from muzz.build.binary.records import Record
from muzz.build.compiler.sanitizers import ATTRIBUTES
from muzz.build.prepare.origins import Unit, labelled
from muzz.build.reuse import reusing
from muzz.build.tools import run
from muzz.cache import digest_of
from muzz.instrument.marking.atomics import mark_barriers
from muzz.llvm.editing import EditableModule
from muzz.llvm.places import Places
from muzz.llvm.toolchain import Toolchain

# Merging the identical instructions of two branches would leave them with no line to report.
_KEEP_LINES = ("-mllvm", "-simplifycfg-sink-common=0", "-mllvm", "-simplifycfg-hoist-common=0")
# Inlines and simplifies the system's functions among themselves, to see their true size.
_SIMPLIFY = "cgscc(inline,function(sroa,early-cse,instsimplify,simplifycfg))"
# Thin wrappers such as `std::lock_guard` are far below this size. Inlining whole containers into
# each caller would only make the program larger.
_SMALL_INSTRUCTIONS = 100


def optimised(toolchain: Toolchain, records: list[tuple[Record, list[str]]]) -> list[Unit]:
    """The unit of each record. Each comes with the symbols of its image's `--wrap`."""
    jobs: dict[str, partial[Unit]] = {}
    for record, wrapped in records:
        settings = (store.builder_digest(), toolchain.version, record.fields, wrapped)
        key = digest_of([ascii(settings).encode(), record.payload])
        while key in jobs:  # An object may be in the executable and in a library too.
            key = digest_of([key.encode()])
        jobs[key] = partial(
            _optimise, toolchain, bytes(record.payload), record.fields, wrapped, key
        )
    return list(reusing("unit", jobs).values())


def _optimise(
    toolchain: Toolchain, bitcode: bytes, fields: dict[str, object], wrapped: list[str], key: str
) -> Unit:
    level = cast(str, fields["level"])
    module = EditableModule(toolchain.libllvm, bitcode)
    # A unit without this field comes from a release whose front end added the attributes.
    if "exempt" in fields:
        _mark_for_checks(module, cast(dict[str, list[str]], fields["exempt"]))
    mark_barriers(module, bool(fields.get("barriers")))
    if level == "-O0":
        _inline_system_functions(module)
        module.run_passes("default<O0>")  # This does the inlining, and splits coroutines.
    else:
        with module:
            bitcode = module.bitcode()
        options = (level, *_KEEP_LINES, "-w", "-emit-llvm", "-c", "-o", "-")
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


def _inline_system_functions(module: EditableModule) -> None:
    """Gives each use of `std::mutex` or `std::atomic` a site of its own, at the user's line.

    The user's functions stay unoptimised: function passes skip what is marked `optnone`.
    """
    places = Places(module)
    system = list(filter(places.is_system_function, module.definitions()))
    for function in system:
        module.remove_attribute(function, "optnone")
        module.remove_attribute(function, "noinline")
    if system:
        module.run_passes(_SIMPLIFY)
    for function in filter(places.is_system_function, module.definitions()):
        if len(module.body(function)) <= _SMALL_INSTRUCTIONS:
            module.add_attribute(function, "alwaysinline")


def _wrap(module: EditableModule, wrapped: list[str]) -> None:
    """Applies the linker's `--wrap` to one unit.

    The linker itself redirects only undefined symbols, and merging leaves few of those.
    """
    for name in wrapped:
        for old, new in ((name, f"__wrap_{name}"), (f"__real_{name}", name)):
            function = module.function(old)
            if function and module.is_declaration(function):
                module.redirect(function, new)
