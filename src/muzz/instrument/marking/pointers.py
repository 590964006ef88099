"""What a pointer is derived from, and whether another thread could have it."""

import os
from collections.abc import Container
from functools import cache
from typing import NamedTuple

from muzz.llvm.ir import Module, Value
from muzz.llvm.kinds import Opcode, TypeKind, ValueKind
from muzz.llvm.library import ffi

_DECLARATIONS = """
LLVMTypeRef LLVMGetGEPSourceElementType(LLVMValueRef), LLVMGetElementType(LLVMTypeRef),
    LLVMStructGetTypeAtIndex(LLVMTypeRef, unsigned);
unsigned long long LLVMOffsetOfElement(LLVMTargetDataRef, LLVMTypeRef, unsigned);
const char *LLVMGetStructName(LLVMTypeRef);
"""
_THREAD_LOCAL_ADDRESS = "llvm.threadlocal.address"
_KEEP_NO_POINTER = ("llvm.lifetime.", "llvm.mem", "llvm.va_", "llvm.assume", "llvm.prefetch")


class Origin(NamedTuple):
    """A pointer as a base and an offset, in which each variable index counts as 0."""

    base: Value
    offset: int = 0
    struct: str = ""
    """The IR name of the last struct whose field was taken."""
    offset_in_struct: int = 0


class Pointers:
    """Local reasoning about the pointers of one module."""

    def __init__(self, module: Module, shared: Container[Value] = ()) -> None:
        """`shared` are thread-locals whose address another unit passes on."""
        self._module, self._shared = module, shared
        self._api = module.bind(_DECLARATIONS)
        self.origin = cache(self._origin)
        self._is_private = cache(self._base_is_private)

    def may_be_shared(self, pointer: Value) -> bool:
        """False for constants, and for locals and thread-locals whose address goes nowhere."""
        return not self._is_private(self.origin(pointer).base)

    def _operation(self, value: Value) -> int:
        module = self._module
        kind = module.kind(value)
        if kind == ValueKind.CONSTANT_EXPR:
            return module.constant_opcode(value)
        if kind != ValueKind.INSTRUCTION:
            return 0
        opcode = module.opcode(value)
        if opcode == Opcode.CALL and self._callee(value).startswith(_THREAD_LOCAL_ADDRESS):
            return Opcode.BIT_CAST
        return opcode

    def _callee(self, call: Value) -> str:
        return self._module.name(self._module.callee(call))

    def _origin(self, pointer: Value) -> Origin:
        offset, struct, offset_in_struct = 0, "", 0
        # Unreachable code may derive a pointer from itself, so the walk is bounded.
        for _ in range(64):
            operation = self._operation(pointer)
            if operation == Opcode.GET_ELEMENT_PTR:
                step, name, step_in_struct = self._step(pointer)
                if name and not struct:
                    struct, offset_in_struct = name, offset + step_in_struct
                offset += step
            elif operation != Opcode.BIT_CAST:
                break
            pointer = self._module.operand(pointer, 0)
        return Origin(pointer, offset, struct, offset_in_struct)

    def _step(self, address: Value) -> tuple[int, str, int]:
        """The offset that a `getelementptr` adds; the struct it starts at; the offset in that."""
        module, api = self._module, self._api
        indices = [
            module.integer(index) if module.kind(index) == ValueKind.CONSTANT_INT else 0
            for index in module.operands(address)[1:]
        ]
        source = of = api.LLVMGetGEPSourceElementType(address)
        inner = 0
        for index in indices[1:]:
            if module.type_kind(of) == TypeKind.STRUCT:
                inner += api.LLVMOffsetOfElement(module.layout, of, index)
                of = api.LLVMStructGetTypeAtIndex(of, index)
            else:
                of = api.LLVMGetElementType(of)
                inner += index * module.allocation_size(of)
        name = module.type_kind(source) == TypeKind.STRUCT and api.LLVMGetStructName(source)
        outer = indices[0] * module.allocation_size(source) if indices else 0
        return (
            outer + inner,
            os.fsdecode(ffi.string(name)) if name else "",
            inner,
        )

    def _base_is_private(self, base: Value) -> bool:
        module = self._module
        if module.kind(base) != ValueKind.GLOBAL:
            return self._operation(base) == Opcode.ALLOCA and not self._escapes(base)
        if module.is_thread_local(base) and base not in self._shared and not self._escapes(base):
            return True
        return bool(module.is_constant(base))

    def _escapes(self, base: Value) -> bool:
        module = self._module
        pending, seen = [base], {base}
        while pending:
            pointer = pending.pop()
            for user in module.users(pointer):
                operation = self._operation(user)
                if operation in (
                    Opcode.GET_ELEMENT_PTR,
                    Opcode.BIT_CAST,
                    Opcode.PHI,
                    Opcode.SELECT,
                ):
                    if user not in seen:
                        seen.add(user)
                        pending.append(user)
                elif operation == Opcode.STORE:
                    if module.operand(user, 0) == pointer:
                        return True
                elif operation == Opcode.CALL:
                    if not self._callee(user).startswith(_KEEP_NO_POINTER):
                        return True
                elif operation not in (Opcode.LOAD, Opcode.ICMP):
                    return True
        return False
