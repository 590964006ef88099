"""Gives each short access one inline test, for races and memory errors together.

AddressSanitizer's pass has chosen the accesses that need a memory check, and put a call before
each. An access that may race has the call of its site's guard just before that.
"""

import re
from collections.abc import Iterator
from functools import cache

from muzz.analysis.cold import unwinding_blocks
from muzz.instrument.marking.pointers import Pointers
from muzz.instrument.marking.points import FIRST_SITE
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Block, Value
from muzz.llvm.kinds import Opcode, ValueKind
from muzz.runtime.hooks import AccessField

_DECLARATIONS = """
unsigned LLVMGetAlignment(LLVMValueRef), LLVMGetEnumAttributeKindForName(const char *, size_t);
void LLVMRemoveCallSiteEnumAttribute(LLVMValueRef, int, unsigned),
    LLVMSetFunctionCallConv(LLVMValueRef, unsigned),
    LLVMSetInstructionCallConv(LLVMValueRef, unsigned);
LLVMBool LLVMHasPersonalityFn(LLVMValueRef);
"""
_GRANULE = 8
# The test reads 1, 2 or 4 granules from the access's first on, and that of its last byte.
_SIZES = frozenset((*range(1, 2 * _GRANULE + 1), *range(3 * _GRANULE + 1, 4 * _GRANULE + 1)))
_WRITES, _MEMORY = int(AccessField.WRITES), int(AccessField.MEMORY)
_RACE, _ALIGNED = int(AccessField.RACE), int(AccessField.ALIGNED)
_ARITHMETIC = re.compile(r"(sqrt|fabs|copysign|fmin|fmax|floor|ceil|trunc|rint|nearbyint|round)f?$")
_UNIT = int(AccessField.UNIT)
_PRESERVE_MOST = 14  # LLVMPreserveMostCallConv
_ON_FUNCTION = -1  # LLVMAttributeFunctionIndex


def fuse_checks(module: EditableModule) -> None:
    """Replaces both kinds of call by calls of the guard that guards.c has for short accesses."""
    api = module.bind(_DECLARATIONS)
    i32, i64 = module.i32, module.i64
    guard = module.declare("__muzz_guard_access", i32, i32, i64, i32)
    no_site = module.constant(0)

    hooks = [module.declare(f"__muzz_{verb}", i32, i64) for verb in ("load", "store")]
    for hook in hooks:
        api.LLVMSetFunctionCallConv(hook, _PRESERVE_MOST)
    pointers, cold = Pointers(module), _cold_blocks(module)

    @cache
    def first(fields: int) -> Value:
        return module.declare_array(f"{FIRST_SITE}+{fields * _UNIT}", module.i8)

    def replace(call: Value, site: Value, fields: int, address: Value) -> None:
        access = module.constant(fields * _UNIT)
        if fields & _RACE:
            # The linker adds site and fields, as LLVM would do that ahead, in the hot path.
            access = module.relative(first(fields), pointers.origin(module.operand(site, 0)).offset)
        module.before(call)
        if module.block_of(call) in cold:
            checking = module.call(hooks[bool(fields & _WRITES)], [access, address])
            api.LLVMSetInstructionCallConv(checking, _PRESERVE_MOST)
        else:
            module.call(guard, [site, module.constant(fields), address, access])
        module.api.LLVMInstructionEraseFromParent(call)

    memory_checks = dict(_memory_checks(module))
    for call, fields in _race_checks(module):
        site, pointer = module.operand(call, 0), module.operand(call, 1)
        following = module.following(call)
        if module.opcode(following) == Opcode.PTR_TO_INT:
            following = module.following(following)
        if memory_checks.get(following, 0) & ~(_MEMORY | _ALIGNED) == fields and (
            _is_same_address(module, pointer, address := module.operand(following, 0))
        ):
            module.api.LLVMInstructionEraseFromParent(call)
            replace(following, site, memory_checks.pop(following) | _RACE, address)
            continue
        size = fields & ~_WRITES
        is_plain = module.opcode(following) in (Opcode.LOAD, Opcode.STORE)
        if size == 1 or (
            size in (2, 4, 8) and is_plain and api.LLVMGetAlignment(following) >= size
        ):
            fields |= _ALIGNED
        module.before(call)
        address = module.api.LLVMBuildPointerCast(module.builder, pointer, module.i64, b"")
        replace(call, site, fields | _RACE, address)
    for call, fields in memory_checks.items():
        replace(call, no_site, fields, module.operand(call, 0))


def _cold_blocks(module: EditableModule) -> set[Block]:
    """Those whose accesses just call the runtime, which takes a fifth of the time to compile."""
    api, cold = module.bind(_DECLARATIONS), set[Block]()
    for function in module.definitions():
        if module.has_attribute(function, "optnone"):
            cold.update(module.blocks(function))
        elif api.LLVMHasPersonalityFn(function):
            cold |= unwinding_blocks(module, function)
    return cold


def _is_same_address(module: EditableModule, pointer: Value, integer: Value) -> bool:
    """Until LLVM 15, a guard is given a cast of the pointer that the access uses."""
    if module.kind(integer) not in (ValueKind.INSTRUCTION, ValueKind.CONSTANT_EXPR):
        return False
    original = module.operand(integer, 0)
    is_derived = module.kind(pointer) in (ValueKind.INSTRUCTION, ValueKind.CONSTANT_EXPR)
    return pointer == original or (is_derived and module.operands(pointer) == [original])


def _calls_of(module: EditableModule, name: str) -> list[Value]:
    """Nothing but calls uses the hooks and the guards."""
    function = module.function(name)
    return module.users(function) if function else []


def _short_size(module: EditableModule, size: Value) -> int:
    """0 unless the size is a constant that the test can deal with."""
    known = module.integer(size) if module.kind(size) == ValueKind.CONSTANT_INT else 0
    return known if known in _SIZES else 0


def _memory_checks(module: EditableModule) -> Iterator[tuple[Value, int]]:
    for verb, flags in (("load", _MEMORY), ("store", _MEMORY | _WRITES)):
        for size in (1, 2, 4, 8, 16):
            for call in _calls_of(module, f"__asan_{verb}{size}_noabort"):
                yield call, flags | size | _ALIGNED * (size <= _GRANULE)
        for call in _calls_of(module, f"__asan_{verb}N_noabort"):
            if size := _short_size(module, module.operand(call, 1)):
                yield call, flags | size


def _race_checks(module: EditableModule) -> Iterator[tuple[Value, int]]:
    """Leaves out the resolvers, which the loader calls before there are any cells to read."""
    resolvers = module.resolvers()
    for verb, flags in (("read", 0), ("write", _WRITES)):
        for call in _calls_of(module, f"__muzz_guard_{verb}"):
            if resolvers and module.function_of(module.block_of(call)) in resolvers:
                continue
            if size := _short_size(module, module.operand(call, 2)):
                yield call, flags | size


def free_arithmetic(module: EditableModule) -> None:
    """Lets calls such as `sqrt` become instructions again.

    The pass forbids that for every function of libc, as it cannot know which ones access memory.
    """
    api = module.bind(_DECLARATIONS)
    no_builtin = api.LLVMGetEnumAttributeKindForName(b"nobuiltin", len("nobuiltin"))
    for function in module.functions():
        if module.is_declaration(function) and _ARITHMETIC.match(module.name(function)):
            for call in module.calls_of(function):
                api.LLVMRemoveCallSiteEnumAttribute(call, _ON_FUNCTION, no_builtin)
