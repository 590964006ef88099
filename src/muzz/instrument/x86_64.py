"""What the instrumentation knows of x86's inline assembly and intrinsics.

It tells which of them are scheduling points, and it sends cpuid, rdtsc and rdrand to the runtime,
which gives every run the same answers.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value

# Instructions in inline assembly.
ATOMIC = re.compile(rb"(?i)\b(lock|xchg[bwlq]?)\b")
FENCE = re.compile(rb"(?i)\b(lock|mfence)\b")
# These do not keep a load from going ahead of an earlier store.
PARTIAL_FENCE = re.compile(rb"(?i)\b[ls]fence\b")
PAUSE = re.compile(rb"(?i)\b(pause|rep[; ]*nop)\b")
RAW_BYTES = re.compile(rb"\.byte\b")
SYSTEM_CALL = re.compile(rb"syscall")
# Intrinsics.
PAUSES = ("llvm.x86.sse2.pause",)
FULL_FENCE_INTRINSIC = "llvm.x86.sse2.mfence"
PARTIAL_FENCE_INTRINSICS = ("llvm.x86.sse2.lfence", "llvm.x86.sse.sfence")

_DECLARATIONS = """
LLVMValueRef LLVMGetInlineAsm(LLVMTypeRef, const char *, size_t, const char *, size_t, LLVMBool,
                              LLVMBool, int, LLVMBool);
LLVMTypeRef LLVMGetCalledFunctionType(LLVMValueRef);
void LLVMSetOperand(LLVMValueRef, unsigned, LLVMValueRef);
"""
_INSTRUCTION = re.compile(rb"(?i)(?<![\w.%$])(cpuid|rdtscp?)(?![\w.:])")
_TICKS = ("llvm.x86.rdtsc", "llvm.readcyclecounter")
_RANDOM = ("llvm.x86.rdrand.", "llvm.x86.rdseed.")
# An instruction on integers, after any label: its name, its suffixes for sizes, and its operands.
_STATEMENT = re.compile(
    rb"(?i)\s*(?:\w+:\s*)?(?P<name>mov(?:nti|[sz](?=[bwl][wlq]))?|cmp|test|bt[src]?|add|sub"
    rb"|and|or|xor|inc|dec|neg|not|xadd|cmpxchg)(?P<size>[bwlq]?)[wlq]?\s+(?P<operands>.*)"
)
# Operand N is written $N or ${N:modifier}. In brackets, it is a register that holds an address.
_OPERAND = re.compile(rb"(?P<bracket>\()?\$\{?(?P<number>\d+)(:\w)?\}?\)?")
_SIZES = {b"b": 1, b"w": 2, b"l": 4, b"q": 8}
# Longer assembly is a computation, such as a codec's, and no way to reach a shared variable.
_MOST_STATEMENTS = 4


class Access(NamedTuple):
    """What one instruction does to memory."""

    pointer: Value
    size: int
    reads: bool
    writes: bool


class Assembly:
    """A call of inline assembly. Before LLVM 18 the C API shows its parts only as text."""

    def __init__(self, module: EditableModule, call: Value) -> None:
        self._module = module
        self._call = call
        description = module.describe(module.callee(call))
        *_, self._keywords, code, _, constraints, _ = description.split('"')
        self.code, self._constraints = _unescaped(code), _unescaped(constraints)

    def has(self, instruction: re.Pattern[bytes]) -> bool:
        return bool(instruction.search(self.code))

    def accesses(self) -> Iterator[Access]:
        """The accesses of a short piece of volatile assembly, as lock-free libraries write it."""
        statements = [each for each in re.split(rb"[;\n]", self.code) if each.strip()]
        if "sideeffect" not in self._keywords or len(statements) > _MOST_STATEMENTS:
            return
        for statement in filter(None, map(_STATEMENT.fullmatch, statements)):
            name, operands = statement["name"].lower(), statement["operands"].split(b",")
            if "inteldialect" in self._keywords:
                operands.reverse()
            for operand in operands:
                if pointer := self._address_in(operand.strip()):
                    writes = operand is operands[-1] and name not in (b"cmp", b"test", b"bt")
                    reads = not writes or not name.startswith(b"mov")
                    yield Access(pointer, self._size(statement["size"]), reads, writes)

    def _address_in(self, operand: bytes) -> Value:
        """The pointer through which an operand reaches memory, or 0."""
        found = _OPERAND.fullmatch(operand)
        arguments = iter(self._module.arguments(self._call))
        for number, constraint in enumerate(self._constraints.split(b",") if found else ()):
            # An output in a register is the call's result, and has no argument.
            is_indirect = b"*" in constraint
            argument = next(arguments, 0) if is_indirect or constraint[:1] != b"=" else 0
            if found and number == int(found["number"]) and is_indirect != bool(found["bracket"]):
                return argument if argument and self._module.is_address(argument) else 0
        return 0

    def _size(self, suffix: bytes) -> int:
        module = self._module
        widest = max(map(module.bits, (self._call, *module.arguments(self._call))))
        return _SIZES.get(suffix.lower()) or widest // 8 or 8

    def route_instructions(self) -> None:
        """Puts a call in the place of each instruction that the runtime answers."""
        code, count = _INSTRUCTION.subn(lambda found: b"call __muzz_" + found[1].lower(), self.code)
        if not count:
            return
        module, constraints = self._module, self._constraints
        api = module.bind(_DECLARATIONS)
        # The call pushes onto the stack, where a function that makes no call may keep its locals.
        module.add_attribute(module.function_of(module.block_of(self._call)), "noredzone")
        flags = (word in self._keywords for word in ("alignstack", "inteldialect", "unwind"))
        signature = api.LLVMGetCalledFunctionType(self._call)
        parts = (code, len(code), constraints, len(constraints))
        _set_callee(module, self._call, api.LLVMGetInlineAsm(signature, *parts, True, *flags))


def route_intrinsic(module: EditableModule, call: Value, name: str) -> None:
    """Redirects a call of an intrinsic, if it is one that the runtime answers."""
    if name.startswith(_TICKS + _RANDOM):
        # The intrinsics' results come back in the same registers as the hooks' one struct.
        hook = module.declare("__muzz_ticks" if name.startswith(_TICKS) else "__muzz_random")
        _set_callee(
            module, call, module.api.LLVMConstBitCast(hook, module.type_of(module.callee(call)))
        )


def _set_callee(module: EditableModule, call: Value, callee: Value) -> None:
    module.bind(_DECLARATIONS).LLVMSetOperand(call, module.operand_count(call) - 1, callee)


def _unescaped(text: str) -> bytes:
    return re.sub(rb"\\(\\|..)", _escaped_byte, text.encode())


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])
