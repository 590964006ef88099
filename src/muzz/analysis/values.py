"""What each IR value may point to, as constraints for the solver, which are made on demand.

Integers and vectors of a word or more are followed like pointers: clang turns atomic operations
on pointers and small copies into integer ones, and lock-free code tags its pointers.
"""

import re
from math import gcd

from muzz.analysis.solver import WORD, Object, Pointer, Solver, Storage
from muzz.llvm.ir import Module, Type, Value
from muzz.llvm.kinds import Opcode, TypeKind, ValueKind

_DECLARATIONS = """
LLVMTypeRef LLVMGetGEPSourceElementType(LLVMValueRef), LLVMGetElementType(LLVMTypeRef),
    LLVMStructGetTypeAtIndex(LLVMTypeRef, unsigned);
unsigned long long LLVMOffsetOfElement(LLVMTargetDataRef, LLVMTypeRef, unsigned);
"""
_CARRIERS = (TypeKind.POINTER, TypeKind.INTEGER, TypeKind.VECTOR, TypeKind.STRUCT, TypeKind.ARRAY)
_AGGREGATES = (ValueKind.CONSTANT_ARRAY, ValueKind.CONSTANT_STRUCT, ValueKind.CONSTANT_VECTOR)
_ARITHMETIC = frozenset(range(Opcode.ADD, Opcode.XOR + 1))
_COMPARISONS = (Opcode.ICMP, Opcode.FCMP)
_RESULTS = (Opcode.CALL, Opcode.INVOKE, Opcode.CALL_BR)
_LOADS = (Opcode.LOAD, Opcode.CMPXCHG, Opcode.ATOMIC_RMW)
_UNSEEN = (Opcode.LANDING_PAD, Opcode.VA_ARG)
# Copies of more words than this are not followed word by word.
_MAX_WORDS = 64
# Deeper chains of operands are put off, to stay within Python's stack.
_MAX_DEPTH = 100
# The standard libraries never pass the program's pointers to other code through these variables.
_STREAMS = re.compile(r"std(in|out|err)")
_INERT = re.compile(r"_ZTVNSt6thread6_StateE|_ZTVN10__cxxabiv1.*|__libc_single_threaded")
_ONCE_SLOTS = re.compile(r"_ZSt11__once_call|_ZSt15__once_callable")


class Values:
    """Maps IR values to pointers of the solver. None means that a value points nowhere."""

    def __init__(self, module: Module, solver: Solver) -> None:
        self._module, self._solver = module, solver
        self._api = module.bind(_DECLARATIONS)
        self.known: dict[Value, Pointer | None] = {}
        self.globals: list[Object] = []
        self._words: dict[Type, int] = {}
        self._deferred: list[tuple[Value, int]] = []
        self._uninitialized: list[tuple[Object, int, Value]] = []
        self._merges: set[int] = set()
        self.outside = Pointer(solver.outside)
        # All constants without pointers are one object, or string literals would flood the sets.
        self.plain_constant = solver.address(Object(Storage.CONSTANT)).anywhere()

    def words(self, value: Value) -> int:
        """How many pointers a value has room for."""
        of = self._module.type_of(value)
        count = self._words.get(of)
        if count is None:
            carrier = self._module.type_kind(of) in _CARRIERS
            size = self._module.store_size(of) if carrier else 0
            count = self._words[of] = -(-size // WORD) if size >= WORD else 0
        return count

    def pointer(self, value: Value, depth: int = 0) -> Pointer | None:
        """What a value may point to. Complete once `finish` has been called."""
        if value in self.known:
            return self.known[value]
        if not self.words(value):
            return None
        if depth > _MAX_DEPTH:
            return self._defer(value)
        result = self.known[value] = self._evaluate(value, depth + 1)
        return result

    def finish(self) -> bool:
        """Make the constraints that were put off. Says whether there were any."""
        any_left = bool(self._deferred or self._uninitialized)
        while self._deferred or self._uninitialized:
            if self._uninitialized:
                self._initialize(*self._uninitialized.pop())
                continue
            value, node = self._deferred.pop()
            if not self._is(value, Opcode.PHI):
                self._solver.assign(node, self._evaluate(value, 0))
                continue
            for incoming in map(self.pointer, self._module.operands(value)):
                if incoming and incoming.node in self._merges:
                    # This is probably a pointer that a loop advances. Turning its offset into a
                    # stride covers every iteration at once.
                    incoming = Pointer(incoming.node, 0, gcd(incoming.offset, incoming.stride))
                self._solver.assign(node, incoming)
        return any_left

    def span(self, address: Pointer, words: int | None) -> list[Pointer]:
        """The addresses of `words` words from `address`; None is any number."""
        if words is None or words > _MAX_WORDS:
            return [address.anywhere()]
        return [address.moved(index * WORD) for index in range(words)]

    def union(self, pointers: list[Pointer | None]) -> Pointer | None:
        """A pointer to whatever one of these points to."""
        distinct = [pointer for pointer in dict.fromkeys(pointers) if pointer]
        if len(distinct) < 2:
            return distinct[0] if distinct else None
        node = self._solver.node()
        for pointer in distinct:
            self._solver.assign(node, pointer)
        return Pointer(node)

    def _defer(self, value: Value) -> Pointer:
        result = self.known[value] = Pointer(self._solver.node())
        self._deferred.append((value, result.node))
        self._merges.add(result.node)
        return result

    def _is(self, value: Value, opcode: int) -> bool:
        return self._module.opcode(value) == opcode  # 0 for what is no instruction

    def _evaluate(self, value: Value, depth: int) -> Pointer | None:
        module, solver = self._module, self._solver
        kind = module.kind(value)
        if kind == ValueKind.INSTRUCTION:
            return self._operation(value, module.opcode(value), depth)
        if kind == ValueKind.CONSTANT_EXPR:
            return self._operation(value, module.constant_opcode(value), depth)
        if kind == ValueKind.ARGUMENT:
            return Pointer(solver.node())
        if kind == ValueKind.GLOBAL:
            return self._global(value)
        if kind == ValueKind.FUNCTION:
            return solver.address(Object(Storage.FUNCTION, value))
        if kind == ValueKind.IFUNC:
            solver.assign(solver.sink, self.pointer(module.operand(value, 0), depth))
            return self.outside
        if kind == ValueKind.ALIAS or kind in _AGGREGATES:
            return self.union([self.pointer(part, depth) for part in module.operands(value)])
        return None

    def _operation(self, value: Value, opcode: int, depth: int) -> Pointer | None:
        module, solver = self._module, self._solver
        if opcode == Opcode.GET_ELEMENT_PTR:
            return self._element(value, depth)
        if opcode in _LOADS:
            address = self.pointer(module.operand(value, 0), depth)
            cells = self.span(address, self.words(value)) if address else []
            return self.union([Pointer(solver.load(cell)) for cell in cells])
        if opcode == Opcode.PHI:
            return self._defer(value)
        if opcode == Opcode.ALLOCA:
            return solver.address(Object(Storage.DYNAMIC, value))
        if opcode in _RESULTS:
            return Pointer(solver.node())
        if opcode in _UNSEEN:
            return self.outside
        operands = module.operands(value)
        if opcode in _COMPARISONS or (
            opcode == Opcode.SUB and self._is(operands[1], Opcode.PTR_TO_INT)
        ):
            return None  # The distance between two pointers is only a number.
        pointers = [self.pointer(operand, depth) for operand in operands]
        if opcode in _ARITHMETIC:
            return self.union([pointer and pointer.anywhere() for pointer in pointers])
        if opcode == Opcode.INT_TO_PTR and module.kind(operands[0]) != ValueKind.CONSTANT_INT:
            return pointers[0] or self.outside
        return self.union(pointers)

    def _element(self, value: Value, depth: int) -> Pointer | None:
        module, api = self._module, self._api
        base, *indices = module.operands(value)
        pointer = self.pointer(base, depth)
        if pointer is None:  # As in `(char *)0 + address`.
            pointer = self.union([self.pointer(index, depth) for index in indices])
            return pointer and pointer.anywhere()
        offset = stride = 0
        current = api.LLVMGetGEPSourceElementType(value)
        for position, index in enumerate(indices):
            constant = module.kind(index) == ValueKind.CONSTANT_INT
            if position and module.type_kind(current) == TypeKind.STRUCT:
                if not constant:
                    return pointer.anywhere()
                member = module.integer(index)
                offset += api.LLVMOffsetOfElement(module.layout, current, member)
                current = api.LLVMStructGetTypeAtIndex(current, member)
                continue
            if position:
                current = api.LLVMGetElementType(current)
            if constant:
                offset += module.integer(index) * module.allocation_size(current)
            else:
                stride = gcd(stride, module.allocation_size(current))
        return pointer.moved(offset, stride)

    def _global(self, variable: Value) -> Pointer:
        module, solver = self._module, self._solver
        initializer = module.initializer(variable)
        name = "" if initializer else module.name(variable)
        if _INERT.fullmatch(name):
            return self.plain_constant
        if name and not (_STREAMS.fullmatch(name) or _ONCE_SLOTS.fullmatch(name)):
            return self.outside
        if initializer and module.is_constant(variable):
            if not self._mentions_address(initializer):
                return self.plain_constant
            storage = Storage.CONSTANT
        else:
            storage = Storage.DYNAMIC if module.is_thread_local(variable) else Storage.GLOBAL
        target = Object(storage, variable)
        self.globals.append(target)
        if initializer:
            self._uninitialized.append((target, 0, initializer))
        elif storage is Storage.GLOBAL:
            solver.initialize(target, 0, self.outside)
        return solver.address(target)

    def _mentions_address(self, constant: Value) -> bool:
        kind = self._module.kind(constant)
        if kind in _AGGREGATES:
            return any(map(self._mentions_address, self._module.operands(constant)))
        return ValueKind.FUNCTION <= kind <= ValueKind.CONSTANT_EXPR

    def _initialize(self, target: Object, offset: int, constant: Value) -> None:
        module = self._module
        kind = module.kind(constant)
        if kind == ValueKind.CONSTANT_EXPR and not self.words(constant):
            # A table of relative pointers holds `trunc(target - table)`.
            self._uninitialized += [(target, offset, part) for part in module.operands(constant)]
        elif kind not in _AGGREGATES:
            if pointer := self.pointer(constant):
                self._solver.initialize(target, offset, pointer)
        else:
            whole = module.type_of(constant)
            for index, part in enumerate(module.operands(constant)):
                if kind == ValueKind.CONSTANT_STRUCT:
                    start = self._api.LLVMOffsetOfElement(module.layout, whole, index)
                else:
                    start = index * module.allocation_size(module.type_of(part))
                self._initialize(target, offset + start, part)
