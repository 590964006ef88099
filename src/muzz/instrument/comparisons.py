"""What the program compares: constants for the dictionary, and hooks for the values at run time."""

from collections.abc import Iterator
from functools import cache
from itertools import count
from zlib import crc32

from muzz.instrument import libc
from muzz.instrument.marking.pointers import Pointers
from muzz.instrument.marking.points import instrumentable
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Linkage, Opcode, ValueKind
from muzz.llvm.library import ffi

_DECLARATIONS = """
LLVMValueRef LLVMIsAConstantDataArray(LLVMValueRef), LLVMGetSwitchCaseValue(LLVMValueRef, unsigned);
LLVMBool LLVMIsConstantString(LLVMValueRef);
const char *LLVMGetAsString(LLVMValueRef, size_t *);
unsigned LLVMGetNumSuccessors(LLVMValueRef);
"""
_WIDTHS = (8, 16, 32, 64)
# In a larger dictionary each entry would hardly ever be tried.
_MOST_CONSTANTS = 4096
# Longer strings are messages rather than keywords.
_LONGEST_TOKEN = 64
_NO_LIMIT = 2**64 - 1
# std::string's compare and find, which take the text to look for as a `const char *`.
_STRING_METHODS = ("7compareE", "4findEPKc", "5rfindEPKc")


class Comparisons:
    """The comparisons of one module of LLVM `version`."""

    def __init__(self, module: EditableModule, version: int) -> None:
        self._module = module
        self._version = version
        self._api = module.bind(_DECLARATIONS)
        self._pointers = Pointers(module)
        self._name = cache(module.name)
        # Each unit counts from somewhere else, so that few comparisons share a number.
        first = next(map(module.name, module.definitions()), "")
        self._ids = count(crc32(ascii(first).encode()) // 2)

    def constants(self) -> list[bytes]:
        """Compared strings, then compared numbers that mutation would hardly hit by chance."""
        module = self._module
        strings: list[bytes] = []
        numbers: list[bytes] = []
        for opcode, instruction in self._instructions():
            if opcode == Opcode.ICMP:
                numbers += map(self._number, module.operands(instruction))
            elif opcode == Opcode.SWITCH:
                numbers += map(self._number, self._cases(instruction))
            else:
                strings += self._strings(instruction)
        return list(dict.fromkeys(filter(None, strings + numbers)))[:_MOST_CONSTANTS]

    def trace(self) -> None:
        """Reports each comparison's operands to the runtime."""
        module = self._module
        i32, i64, pointer = module.i32, module.i64, module.pointer
        numbers = module.declare("__muzz_guard_compare", i32, i64, i64, i32)
        switch = module.declare("__muzz_guard_switch", i32, i64, pointer, i32, i32)
        buffers = module.declare("__muzz_guard_compare_bytes", i32, pointer, pointer, i64, i32)
        for opcode, instruction in self._instructions():
            if opcode == Opcode.ICMP:
                self._trace_numbers(instruction, numbers)
            elif opcode == Opcode.SWITCH:
                self._trace_switch(instruction, switch)
            else:
                self._trace_call(instruction, buffers)

    def _instructions(self) -> Iterator[tuple[int, Value]]:
        module = self._module
        wanted = (Opcode.ICMP, Opcode.SWITCH, Opcode.CALL, Opcode.INVOKE)
        for function in instrumentable(module):
            for block in module.blocks(function):
                for instruction in module.instructions(block):
                    if (opcode := module.opcode(instruction)) in wanted:
                        yield opcode, instruction

    def _cases(self, switch: Value) -> list[Value]:
        if self._version < 22:
            return self._module.operands(switch)[2::2]
        cases = range(1, self._api.LLVMGetNumSuccessors(switch))
        return [self._api.LLVMGetSwitchCaseValue(switch, case) for case in cases]

    def _is_constant(self, value: Value) -> bool:
        return self._module.kind(value) == ValueKind.CONSTANT_INT

    def _number(self, value: Value) -> bytes:
        if not self._is_constant(value) or (bits := self._module.bits(value)) not in _WIDTHS:
            return b""
        number = self._module.integer(value)
        size = abs(number)
        # Mutation reaches bytes, powers of two and masks by itself.
        if (
            size < 256
            or size.bit_count() == 1
            or (size + 1).bit_count() == 1
            or size.bit_count() > 56
        ):
            return b""
        # C widens what it compares, so the input holds the narrowest form.
        width = next(each for each in _WIDTHS if each == bits or 0 < number < 1 << each)
        return (number % (1 << width)).to_bytes(width // 8, "little")

    def _strings(self, call: Value) -> Iterator[bytes]:
        module = self._module
        name = self._name(module.callee(call))
        comparison = libc.COMPARISONS.get(name)
        if not (comparison or _is_string_method(name)):
            return
        arguments = module.arguments(call)
        for argument in filter(module.is_address, arguments):
            token = self._constant_text(argument)
            if comparison and comparison.limit and self._is_constant(arguments[-1]):
                token = token[: module.integer(arguments[-1])]
            if not comparison or comparison.strings or not self._is_constant(arguments[-1]):
                token = token.partition(b"\0")[0]
            if len(token) > 1:
                yield token[:_LONGEST_TOKEN]

    def _constant_text(self, pointer: Value) -> bytes:
        module, api = self._module, self._api
        base, offset, *_ = self._pointers.origin(pointer)
        content = module.kind(base) == ValueKind.GLOBAL and module.initializer(base)
        if not (content and api.LLVMIsAConstantDataArray(content)):
            return b""
        if not api.LLVMIsConstantString(content):
            return b""
        length = ffi.new("size_t *")
        return bytes(ffi.buffer(api.LLVMGetAsString(content, length), length[0]))[offset:]

    def _trace_numbers(self, comparison: Value, hook: Value) -> None:
        module = self._module
        left, right = module.operands(comparison)
        bits = module.bits(left)
        # Zero is the commonest comparand by far, and plain mutation reaches it.
        if bits in _WIDTHS and not (self._is_constant(right) and module.integer(right) == 0):
            module.before(comparison)
            operands = [module.as_i64(left), module.as_i64(right), module.constant(bits // 8)]
            module.call(hook, [module.constant(next(self._ids)), *operands])

    def _trace_switch(self, switch: Value, hook: Value) -> None:
        module, api = self._module, self._module.api
        value, cases = module.operand(switch, 0), self._cases(switch)
        bits = module.bits(value)
        if bits not in _WIDTHS or not cases:
            return
        module.before(switch)
        content = api.LLVMConstArray(module.i64, list(map(module.as_i64, cases)), len(cases))
        table = api.LLVMAddGlobal(module.handle, module.type_of(content), b"__llvm_muzz_cases")
        api.LLVMSetInitializer(table, content)
        api.LLVMSetGlobalConstant(table, True)
        api.LLVMSetLinkage(table, Linkage.PRIVATE)
        first, *_ = [next(self._ids) for _ in cases]
        shape = [module.as_pointer(table), module.constant(len(cases)), module.constant(bits // 8)]
        module.call(hook, [module.constant(first), module.as_i64(value), *shape])

    def _trace_call(self, call: Value, hook: Value) -> None:
        module = self._module
        comparison = libc.COMPARISONS.get(self._name(module.callee(call)))
        if comparison is None:
            return
        arguments = module.arguments(call)
        if len(arguments) <= (comparison.limit or comparison.other):
            return
        buffers = (arguments[0], arguments[comparison.other])
        limit = (
            arguments[comparison.limit]
            if comparison.limit
            else module.constant(_NO_LIMIT, module.i64)
        )
        if not (all(map(module.is_address, buffers)) and module.bits(limit)):
            return
        module.before(call)
        operands = [*map(module.as_pointer, buffers), module.as_i64(limit)]
        identity, strings = module.constant(next(self._ids)), module.constant(comparison.strings)
        module.call(hook, [identity, *operands, strings])


def _is_string_method(symbol: str) -> bool:
    return "basic_string" in symbol and any(method in symbol for method in _STRING_METHODS)
