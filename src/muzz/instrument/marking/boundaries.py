"""Marks where a thread passes into code that may synchronise in ways that the runtime cannot see.

That is any prebuilt library but for the C and C++ libraries, whose synchronisation the runtime
replaces or models. The race detector needs this to tell an atomic that is too weak from one that is
merely near a library's lock.
"""

import re

from muzz.instrument import libc
from muzz.instrument.marking.names import cxx_library
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode, ValueKind

_DECLARATIONS = "LLVMBool LLVMIsTailCall(LLVMValueRef); int LLVMGetTailCallKind(LLVMValueRef);"
_MUST_TAIL = 2
# The C and C++ libraries do keep atomics of their own in streams' locks and in exceptions.
_SYNCHRONISES = re.compile(r"f(try|un)?lockfile$|__cxa_(throw|rethrow|\w+_catch)$|.*exception_ptr")
# These come from the compiler, or from the static part of glibc.
_BUILT_IN = re.compile(
    r"llvm\.|__muzz_|__atomic_|(atexit|at_quick_exit|pthread_atfork)$|LLVMFuzzer"
)
_CALLS = (Opcode.CALL, Opcode.INVOKE)


def callbacks_of(program: EditableModule) -> set[Value] | None:
    """The functions of a whole program that a foreign library may call.

    None means that it has no such library, so every pointer to a function leads to known code.
    """
    declared = [program.name(each) for each in program.functions() if program.is_declaration(each)]
    if not any(map(is_foreign, declared)) and "dlsym" not in declared:
        return None
    return {each for each in program.definitions() if _may_be_called_from_outside(program, each)}


def mark_boundaries(
    module: EditableModule, functions: list[Value], version: int, callbacks: list[str] | None
) -> None:
    """Adds the guards of guards.c to `functions`, at each call, entry and return that needs one."""
    names = {each: module.name(each) for each in filter(module.is_prebuilt, module.functions())}
    unseen = {each for each, name in names.items() if is_foreign(name) or _SYNCHRONISES.match(name)}
    by_pointer = callbacks is not None
    called_back = set(map(module.function, callbacks or ()))
    if not unseen and not by_pointer:
        return
    enter = module.declare("__muzz_guard_unseen")
    jump = module.declare("__muzz_guard_jump", module.pointer)
    callback = module.declare("__muzz_guard_callback")
    for function in functions:
        is_callback = function in called_back
        blocks = module.blocks(function)
        for block in blocks:
            instructions = module.instructions(block)
            if is_callback and block == blocks[0]:
                module.before(next(i for i in instructions if module.opcode(i) != Opcode.ALLOCA))
                module.call(callback, [])
            for call in (each for each in instructions if module.opcode(each) in _CALLS):
                callee = module.callee(call)
                if callee in unseen:
                    module.before(call)
                    module.call(enter, [])
                elif by_pointer and module.kind(callee) in (
                    ValueKind.INSTRUCTION,
                    ValueKind.ARGUMENT,
                ):
                    module.before(call)
                    module.call(jump, [module.as_pointer(callee)])
            if is_callback and module.opcode(instructions[-1]) == Opcode.RET:
                module.before(_last_place(module, instructions, version))
                module.call(callback, [])


def is_foreign(name: str) -> bool:
    """Whether an undefined function belongs neither to the compiler nor to glibc or libstdc++."""
    if _BUILT_IN.match(name) or libc.SANITIZER_INTERFACE.match(name):
        return False
    # A look-up in the C++ library goes on to the C library, which it depends on.
    return not (name.isascii() and _is_defined(name))


def _is_defined(name: str) -> bool:
    try:
        cxx_library()[name]
    except AttributeError:
        return False
    return True


def _may_be_called_from_outside(module: EditableModule, function: Value) -> bool:
    """Whether a foreign library may call it. Only libstdc++ calls the body of a std::thread."""
    if "thread11_State_impl" in module.name(function):
        return False
    users = module.users(function)
    return not users or any(
        module.kind(user) != ValueKind.INSTRUCTION
        or module.opcode(user) not in _CALLS
        or module.callee(user) != function
        for user in users
    )


def _last_place(module: EditableModule, instructions: list[Value], version: int) -> Value:
    """A block's return, or else the call before it, if nothing may come between the two."""
    calls = [each for each in instructions[-3:] if module.opcode(each) == Opcode.CALL]
    if not calls:
        return instructions[-1]
    api = module.bind(_DECLARATIONS)
    # Before LLVM 18, the C API cannot tell a call that must be a tail call from one that may be.
    if version < 18:
        return calls[-1] if api.LLVMIsTailCall(calls[-1]) else instructions[-1]
    return calls[-1] if api.LLVMGetTailCallKind(calls[-1]) == _MUST_TAIL else instructions[-1]
