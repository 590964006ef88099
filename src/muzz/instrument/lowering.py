"""Turns the module that has its sites into the code of one variant."""

from muzz.analysis.line_map import LineMapper
from muzz.instrument import libc
from muzz.instrument.comparisons import Comparisons
from muzz.instrument.coverage import insert_counters
from muzz.llvm.editing import EditableModule
from muzz.llvm.kinds import Linkage

_GUARD = "__muzz_guard_"


def for_speed(module: EditableModule, lines: LineMapper) -> list[int]:
    """Adds edge counters; returns what `insert_counters` does."""
    unoptimised = [each for each in module.definitions() if module.has_attribute(each, "optnone")]
    for function in unoptimised:
        module.remove_attribute(function, "optnone")
    if unoptimised:
        # Locals move into registers. Every access that has a site stays as it is.
        module.run_passes("function(mem2reg)")
    return insert_counters(module, lines)


def for_address_sanitizer(module: EditableModule, version: int) -> None:
    """Adds AddressSanitizer's checks, and comparison tracing."""
    Comparisons(module, version).trace()
    _keep_frames(module)
    pipeline = {14: "require<asan-globals-md>,asan-module", 15: "asan-module"}.get(version, "asan")
    module.run_passes(pipeline, "-asan-use-after-scope")


def for_thread_sanitizer(module: EditableModule) -> None:
    """Adds ThreadSanitizer's checks."""
    _keep_frames(module)
    module.run_passes("tsan-module,function(tsan)")


def inline_guards(module: EditableModule, guards: bytes) -> None:
    """Replaces each call of a guard by its body from the bitcode of guards.c."""
    module.link(guards)
    for function in module.definitions():
        if module.name(function).startswith(_GUARD):
            module.api.LLVMSetLinkage(function, Linkage.INTERNAL)
    module.run_passes("always-inline")


def stub_sanitizer_interface(module: EditableModule) -> None:
    """Lets annotated code link without a sanitizer. Where there is one, its definitions win."""
    for function in module.functions():
        if (
            module.is_declaration(function)
            and module.linkage(function) == Linkage.EXTERNAL
            and libc.SANITIZER_INTERFACE.match(module.name(function))
        ):
            module.return_zero(function)
            module.api.LLVMSetLinkage(function, Linkage.WEAK)


def _keep_frames(module: EditableModule) -> None:
    for function in module.definitions():
        module.add_attribute(function, "frame-pointer", "all")
        module.add_attribute(function, "disable-tail-calls", "true")
