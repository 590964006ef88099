"""Makes code that seldom runs cheap to compile. Its accesses are checked all the same."""

from collections.abc import Iterable

from muzz.instrument.marking.pointers import Pointers
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode

# For each instruction that stores: the operands that are its pointer and its value.
_STORES = {Opcode.STORE: (1, 0), Opcode.ATOMIC_RMW: (0, 1), Opcode.CMPXCHG: (0, 1)}


def skip_optimisation(module: EditableModule, functions: Iterable[Value]) -> None:
    """Has functions skip most of the passes that generate code."""
    for function in functions:
        for attribute in ("alwaysinline", "optsize", "minsize"):
            module.remove_attribute(function, attribute)
        module.add_attribute(function, "noinline")
        module.add_attribute(function, "optnone")


def check_without_frames(module: EditableModule, functions: list[Value]) -> None:
    """Does for these functions what AddressSanitizer's pass would, but leaves their locals alone.

    A large frame with redzones is what makes the register allocator slow.
    """
    pointers, cast = Pointers(module), module.api.LLVMBuildPointerCast
    hooks = {
        verb: module.declare(f"__asan_{verb}N_noabort", module.i64, module.i64)
        for verb in ("load", "store")
    }
    for function in functions:
        if not module.has_attribute(function, "sanitize_address"):
            continue
        module.remove_attribute(function, "sanitize_address")
        for instruction in module.body(function):
            for verb, pointer, size in _accesses(module, instruction):
                is_local = module.opcode(pointers.origin(pointer).base) == Opcode.ALLOCA
                if not is_local and module.is_address(pointer):
                    module.before(instruction)
                    address = cast(module.builder, pointer, module.i64, b"")
                    module.call(hooks[verb], [address, module.as_i64(size)])


def _accesses(module: EditableModule, instruction: Value) -> list[tuple[str, Value, Value]]:
    """Whether an instruction loads or stores, where, and how many bytes."""
    opcode, operand = module.opcode(instruction), module.operand
    if opcode == Opcode.LOAD:
        return [("load", operand(instruction, 0), _size_of(module, instruction))]
    if opcode in _STORES:
        pointer, value = (operand(instruction, index) for index in _STORES[opcode])
        return [("store", pointer, _size_of(module, value))]
    name = module.name(module.callee(instruction)) if opcode == Opcode.CALL else ""
    if not name.startswith("llvm.mem"):
        return []
    target, source, size = module.arguments(instruction)[:3]
    reading = [] if name.startswith("llvm.memset") else [("load", source, size)]
    return [*reading, ("store", target, size)]


def _size_of(module: EditableModule, value: Value) -> Value:
    return module.constant(module.store_size(module.type_of(value)), module.i64)
