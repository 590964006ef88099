"""Tells the runtime how each block is allocated and freed, so that it can see a mismatch."""

from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode
from muzz.runtime.hooks import Family

_NOTHROW = "RKSt9nothrow_t"
_ALLOCATIONS = {
    **dict.fromkeys(("malloc", "calloc", "realloc", "strdup"), Family.MALLOC),
    **dict.fromkeys(("_Znwm", f"_Znwm{_NOTHROW}"), Family.NEW),
    **dict.fromkeys(("_Znam", f"_Znam{_NOTHROW}"), Family.ARRAY),
}
_RELEASES = {
    **dict.fromkeys(("free", "realloc"), Family.MALLOC),
    **dict.fromkeys(("_ZdlPv", "_ZdlPvm"), Family.NEW),
    **dict.fromkeys(("_ZdaPv", "_ZdaPvm"), Family.ARRAY),
}
_SIZED = ("_ZdlPvm", "_ZdaPvm")


def has_families(program: EditableModule) -> bool:
    """False for C, and for a program with its own allocator, which may mix the families."""
    functions = _functions(program)
    is_cxx = any(name.startswith("_Z") for name in functions)
    return is_cxx and all(map(program.is_declaration, functions.values()))


def insert_family_hooks(module: EditableModule) -> None:
    """Adds a call after each allocation, and before each release."""
    allocated = module.declare("__muzz_allocated", module.pointer, module.i32)
    releasing = module.declare("__muzz_releasing", module.pointer, module.i32, module.i64)
    for name, function in _functions(module).items():
        for call in module.calls_of(function):
            pointer, *rest = module.arguments(call) or [call]
            if name in _RELEASES and module.is_address(pointer):
                module.before(call)
                size = rest[0] if name in _SIZED else module.constant(0, module.i64)
                family = module.constant(_RELEASES[name])
                module.call(releasing, [module.as_pointer(pointer), family, size])
            if name in _ALLOCATIONS and module.is_address(call) and (after := _after(module, call)):
                module.before(after)
                module.call(
                    allocated, [module.as_pointer(call), module.constant(_ALLOCATIONS[name])]
                )


def _functions(module: EditableModule) -> dict[str, Value]:
    return {name: found for name in _ALLOCATIONS | _RELEASES if (found := module.function(name))}


def _after(module: EditableModule, call: Value) -> Value:
    """The instruction that runs next if a call returns, unless other paths lead there too."""
    if module.opcode(call) == Opcode.CALL:
        following = module.following(call)
        # Nothing may come between a `musttail` call and its return.
        return 0 if module.opcode(following) == Opcode.RET else following
    block = module.successors(module.block_of(call))[0]
    if len(module.users(block)) > 1:
        return 0
    return next(each for each in module.instructions(block) if module.opcode(each) != Opcode.PHI)
