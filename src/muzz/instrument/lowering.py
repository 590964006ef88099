"""Turns the module that has its sites into the code of one variant."""

from muzz.analysis.line_map import LineMapper
from muzz.instrument import libc
from muzz.instrument.checks import free_arithmetic, fuse_checks
from muzz.instrument.cold_code import check_without_frames, skip_optimisation
from muzz.instrument.comparisons import Comparisons
from muzz.instrument.coverage import insert_counters
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage, Opcode

_GUARD = "__muzz_guard_"
_FOR_OUR_RUNTIME = (
    # The runtime lets the program go on where poison is stale, or the run is lenient.
    "-asan-recover",
    # Every check is a call, which `fuse_checks` then replaces.
    "-asan-instrumentation-with-call-threshold=0",
    # Every frame asks the runtime whether to go on the fake stack.
    "-asan-use-after-return=always",
    # Globals are registered by one call, with an array.
    "-asan-globals-live-support=0",
)


def for_speed(module: EditableModule, lines: LineMapper, cold: list[Value]) -> list[int]:
    """Adds edge counters to all but the `cold` functions; returns what `insert_counters` does."""
    unoptimised = [each for each in module.definitions() if module.has_attribute(each, "optnone")]
    for function in unoptimised:
        module.remove_attribute(function, "optnone")
    if unoptimised:
        # This removes the blocks that nothing leads to, as clang leaves after `assert`. One of them
        # would get a counter in place of the live block beside it.
        module.run_passes("function(sccp)")
        _move_locals_to_registers(module, unoptimised)
    for function in cold:
        module.add_attribute(function, "nosanitize_coverage")
    skip_optimisation(module, cold)
    return insert_counters(module, lines)


def check_memory(module: EditableModule, version: int, cold: list[Value]) -> None:
    """Adds AddressSanitizer's checks, in the form that runtime/detect/memory serves."""
    _keep_callers(module)
    check_without_frames(module, cold)
    _run_address_pass(module, version, *_FOR_OUR_RUNTIME)
    fuse_checks(module)
    free_arithmetic(module)


def for_comparisons(module: EditableModule, version: int) -> None:
    """Has each comparison report its operands."""
    Comparisons(module, version).trace()


def for_address_sanitizer(module: EditableModule, version: int) -> None:
    """Adds AddressSanitizer's checks, for its own runtime."""
    _keep_frames(module)
    _run_address_pass(module, version)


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
            module.is_prebuilt(function)
            and module.linkage(function) == Linkage.EXTERNAL
            and libc.SANITIZER_INTERFACE.match(module.name(function))
        ):
            module.return_zero(function)
            module.api.LLVMSetLinkage(function, Linkage.WEAK)


def _move_locals_to_registers(module: EditableModule, functions: list[Value]) -> None:
    """A pointer to a local stays in memory, or a use out of its scope would go unchecked."""
    hold = module.declare("__muzz_hold", module.pointer)
    for function in functions:
        for local in module.instructions(module.blocks(function)[0]):
            for user in module.users(local) if module.opcode(local) == Opcode.ALLOCA else ():
                if module.opcode(user) == Opcode.STORE and module.operand(user, 0) == local:
                    module.before(user)
                    module.call(hold, [module.as_pointer(module.operand(user, 1))])
    module.run_passes("function(mem2reg)")
    for call in module.users(hold):
        module.api.LLVMInstructionEraseFromParent(call)


def _run_address_pass(module: EditableModule, version: int, *options: str) -> None:
    pipeline = {14: "require<asan-globals-md>,asan-module", 15: "asan-module"}.get(version, "asan")
    # Splitting a large module gives each private alias a name, which would hide the variable's own.
    module.run_passes(pipeline, "-asan-use-after-scope", "-asan-use-private-alias=0", *options)


def _keep_callers(module: EditableModule) -> None:
    """Keeps direct calls from becoming jumps, which would leave their callers out of a stack.

    A call of a function of the program with the caller's own type stays as it is, because mutual
    recursion may count on the jump.
    """
    api = module.bind(
        "LLVMBool LLVMIsTailCall(LLVMValueRef); void LLVMSetTailCall(LLVMValueRef, LLVMBool);"
    )
    for function in module.functions():
        if module.name(function).startswith(("llvm.", "__muzz_")):
            continue
        for call in module.calls_of(function):
            if module.opcode(call) != Opcode.CALL or not api.LLVMIsTailCall(call):
                continue
            caller = module.function_of(module.block_of(call))
            if module.value_type(caller) != module.value_type(function) or (
                module.is_prebuilt(function) and "musttail " not in module.describe(call)
            ):
                api.LLVMSetTailCall(call, False)


def _keep_frames(module: EditableModule) -> None:
    for function in module.definitions():
        module.add_attribute(function, "frame-pointer", "all")
        module.add_attribute(function, "disable-tail-calls", "true")
