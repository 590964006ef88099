"""Enumerations of LLVM's C API, whose numbers are stable across releases.

They are plain integers, not `IntEnum`s, because hot loops compare them once an instruction.
"""


class Opcode:
    """`LLVMOpcode`."""

    RET, BR, SWITCH, INDIRECT_BR, INVOKE = 1, 2, 3, 4, 5
    UNREACHABLE = 7
    ADD, SUB, MUL = 8, 10, 12
    SHL, LSHR, ASHR, AND, OR, XOR = 20, 21, 22, 23, 24, 25
    ALLOCA, LOAD, STORE, GET_ELEMENT_PTR = 26, 27, 28, 29
    TRUNC, ZEXT, SEXT = 30, 31, 32
    PTR_TO_INT, INT_TO_PTR, BIT_CAST = 39, 40, 41
    ICMP, FCMP, PHI, CALL, SELECT = 42, 43, 44, 45, 46
    VA_ARG = 49
    FENCE, CMPXCHG, ATOMIC_RMW, RESUME, LANDING_PAD, ADDR_SPACE_CAST = 55, 56, 57, 58, 59, 60
    CALL_BR = 67


class ValueKind:
    """`LLVMValueKind`."""

    ARGUMENT, BLOCK = 0, 1
    FUNCTION, ALIAS, IFUNC, GLOBAL, BLOCK_ADDRESS, CONSTANT_EXPR = 5, 6, 7, 8, 9, 10
    CONSTANT_ARRAY, CONSTANT_STRUCT, CONSTANT_VECTOR = 11, 12, 13
    CONSTANT_INT = 18
    METADATA, INLINE_ASM, INSTRUCTION = 22, 23, 24


class TypeKind:
    """`LLVMTypeKind`."""

    VOID = 0
    INTEGER, FUNCTION, STRUCT, ARRAY, POINTER, VECTOR = 8, 9, 10, 11, 12, 13


class Linkage:
    """`LLVMLinkage`."""

    EXTERNAL, AVAILABLE_EXTERNALLY = 0, 1
    LINK_ONCE, LINK_ONCE_ODR = 2, 3
    WEAK, WEAK_ODR, APPENDING, INTERNAL, PRIVATE = 5, 6, 7, 8, 9


class Ordering:
    """`LLVMAtomicOrdering`."""

    NOT_ATOMIC, UNORDERED, MONOTONIC = 0, 1, 2
    ACQUIRE, RELEASE, ACQUIRE_RELEASE, SEQUENTIAL = 4, 5, 6, 7
