"""The pointer analysis of a whole program: its call graph, accesses and threading calls.

A function is read when it is first found to be reachable, so dead code costs nothing.
"""

import gc
from collections.abc import Collection, Iterable
from typing import NamedTuple

from muzz.analysis.externals import is_standard, model_of
from muzz.analysis.facts import Access, Call, Facts
from muzz.analysis.flows import Flows
from muzz.analysis.solver import OUTSIDE, Object, Place, Pointer, Solver, Storage
from muzz.analysis.values import Values
from muzz.llvm.ir import Module, Value
from muzz.llvm.kinds import Linkage, Opcode, TypeKind, ValueKind

# The runtime calls these on the main thread, in this order, after the constructors.
ENTRY_POINTS = (
    "LLVMFuzzerInitialize",
    "main",
    "LLVMFuzzerTestOneInput",
    "LLVMFuzzerCustomMutator",
    "LLVMFuzzerCustomCrossOver",
)
CALLS = (Opcode.CALL, Opcode.INVOKE, Opcode.CALL_BR)
# A program that calls one of these may reach any of its public symbols by name.
_LOADERS = ("dlopen", "dlmopen", "dlsym", "dlvsym")
_LOCAL = (Linkage.INTERNAL, Linkage.PRIVATE, Linkage.APPENDING)
_DECLARATIONS = """
const char *LLVMGetSection(LLVMValueRef);
LLVMBool LLVMIsFunctionVarArg(LLVMTypeRef);
"""


class _Interface(NamedTuple):
    parameters: list[Pointer | None]
    result: int
    extra_arguments: Pointer | None


def analyze_pointers(module: Module, exported: Collection[str]) -> Facts:
    """Solve the program. `exported` names the symbols that code without bitcode may use."""
    # The solver makes millions of small sets and no garbage, so the collector is paused. It would
    # take a third of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _Analysis(module).run(exported)
    finally:
        if collecting:
            gc.enable()


class _Analysis:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._api = module.bind(_DECLARATIONS)
        self._escaping: list[Object] = []
        self._solver = Solver(self._escaping.append)
        self._values = Values(module, self._solver)
        self._facts = Facts(module, self._solver, self._values)
        self._flows = Flows(self._facts, self._call_through, self._extra_arguments)
        self._interfaces: dict[Value, _Interface] = {}
        self._unread: list[Value] = []
        self._unbound: list[tuple[Call, Value]] = []
        self._names: dict[Value, str] = {}

    def run(self, exported: Collection[str]) -> Facts:
        self._start(exported)
        while self._unread or self._unbound or self._escaping:
            while self._unread or self._unbound or self._escaping:
                if self._unread:
                    self._read(self._unread.pop())
                elif self._unbound:
                    self._bind(*self._unbound.pop())
                else:
                    self._expose(self._escaping.pop())
            self._values.finish()
            self._solver.solve()
        return self._facts

    def _start(self, exported: Collection[str]) -> None:
        module, solver, values = self._module, self._solver, self._values
        constructors = []
        for variable in module.globals():
            name, initializer = module.name(variable), module.initializer(variable)
            if name == "llvm.global_ctors":
                constructors = [module.operand(row, 1) for row in module.operands(initializer)]
            elif initializer and (name.startswith("llvm.") or self._in_section(variable)):
                # Destructors, and variables that the linker collects by section or that assembly
                # names, are used by code that we cannot see.
                solver.assign(solver.sink, values.pointer(variable))
        if any(map(module.function, _LOADERS)):
            definitions = [*module.functions(), *module.globals()]
            public = [d for d in definitions if module.linkage(d) not in _LOCAL]
            exported = [*exported, *map(module.name, public)]
        for name in sorted(set(exported) - set(ENTRY_POINTS)):
            if (value := module.symbol(name)) and not module.is_declaration(value):
                self._facts.has_unseen_callers = True
                solver.assign(solver.sink, values.pointer(value))
        # One object stands for an entry point's arguments: argv and its strings, or the input.
        arguments = solver.address(Object(Storage.DYNAMIC)).anywhere()
        solver.store(arguments, arguments)
        for entry in [*constructors, *map(module.function, ENTRY_POINTS)]:
            if entry and module.kind(entry) == ValueKind.FUNCTION and module.blocks(entry):
                self._facts.entries.append(entry)
                for value in module.parameters(entry):
                    if self._is_pointer(value) and (parameter := values.pointer(value)):
                        solver.assign(parameter.node, arguments)
                self._interface(entry)
            elif entry:
                solver.assign(solver.sink, values.pointer(entry))
        values.finish()
        solver.solve()

    def _in_section(self, variable: Value) -> bool:
        section = self._api.LLVMGetSection(variable)
        return bool(section) and section[0] != b"\0"

    def _is_pointer(self, value: Value) -> bool:
        return self._module.type_kind(self._module.type_of(value)) == TypeKind.POINTER

    def _interface(self, function: Value) -> _Interface:
        if function not in self._interfaces:
            module, solver = self._module, self._solver
            variadic = self._api.LLVMIsFunctionVarArg(module.value_type(function))
            self._interfaces[function] = _Interface(
                [self._values.pointer(value) for value in module.parameters(function)],
                solver.node(),
                solver.address(Object(Storage.DYNAMIC, function)).anywhere() if variadic else None,
            )
            self._facts.callees[function] = set()
            self._unread.append(function)
        return self._interfaces[function]

    def _extra_arguments(self, function: Value) -> Pointer | None:
        return self._interfaces[function].extra_arguments

    def _expose(self, target: Object) -> None:
        """Unseen code may call a function that has escaped, with anything, on any thread."""
        if target.storage is not Storage.FUNCTION or self._module.is_declaration(target.origin):
            return
        self._facts.called_from_outside.add(target.origin)
        parameters, result, extra = self._interface(target.origin)
        for parameter in filter(None, parameters):
            self._solver.assign(parameter.node, self._values.outside)
        if extra:
            self._solver.store(extra, self._values.outside)
        self._solver.assign(self._solver.sink, Pointer(result))

    def _read(self, function: Value) -> None:
        module, values = self._module, self._values
        opcode_of, operand, accesses = module.opcode, module.operand, self._facts.accesses
        for block in module.blocks(function):
            for instruction in module.instructions(block):
                opcode = opcode_of(instruction)
                if opcode == Opcode.LOAD:
                    address = values.pointer(operand(instruction, 0))
                    size = module.store_size(module.type_of(instruction))
                    accesses.append(Access(instruction, function, address, size, False))
                elif opcode == Opcode.STORE:
                    self._write(instruction, function, 1, 0)
                elif opcode in CALLS:
                    self._read_call(instruction, function)
                elif opcode == Opcode.CMPXCHG:
                    self._write(instruction, function, 0, 2)
                elif opcode == Opcode.ATOMIC_RMW:
                    self._write(instruction, function, 0, 1)
                    if (address := accesses[-1].address) and (old := values.pointer(instruction)):
                        self._solver.store(address, old.anywhere())
                elif opcode == Opcode.RET and module.operand_count(instruction):
                    returned = values.pointer(operand(instruction, 0))
                    self._solver.assign(self._interfaces[function].result, returned)

    def _write(self, instruction: Value, function: Value, address_at: int, value_at: int) -> None:
        module, values = self._module, self._values
        address = values.pointer(module.operand(instruction, address_at))
        value = module.operand(instruction, value_at)
        size = module.store_size(module.type_of(value))
        self._facts.accesses.append(Access(instruction, function, address, size, True))
        stored = values.pointer(value)
        # A loop that copies bytes copies the pointers among them.
        if size == 1 and module.opcode(value) == Opcode.LOAD:
            source = values.pointer(module.operand(value, 0))
            stored = source and Pointer(self._solver.load(source))
        if address and stored:
            for cell in values.span(address, values.words(value) or 1):
                self._solver.store(cell, stored)

    def _read_call(self, instruction: Value, function: Value) -> None:
        module, pointer = self._module, self._values.pointer
        callee = module.callee(instruction)
        direct = module.kind(callee) == ValueKind.FUNCTION
        if direct and self._name(callee).startswith(("llvm.dbg.", "llvm.lifetime.")):
            return
        operands = module.arguments(instruction)
        call = Call(
            instruction, function, [*map(pointer, operands)], pointer(instruction), operands
        )
        if direct:
            self._bind(call, callee)
        elif module.kind(callee) == ValueKind.INLINE_ASM:
            # Assembly that touches memory has to say so in its constraints.
            constraints = module.describe(callee).rpartition(', "')[2]
            if "*" in constraints or "~{memory}" in constraints:
                self._flows.escape_all(call)
                self._note_unknown_accesses(call, call.arguments)
            else:
                self._flows.combine(call)
        else:
            self._call_through(call, pointer(callee))

    def _name(self, function: Value) -> str:
        if function not in self._names:
            self._names[function] = self._module.name(function)
        return self._names[function]

    def _call_through(self, call: Call, target: Pointer | None) -> None:
        """Bind `call` to each function that `target` is found to point to."""
        if target is None:
            return
        bound: set[Value] = set()

        def rule(places: Iterable[Place]) -> None:
            for place in places:
                found = self._solver.locations[place][0]
                callable_ = place == OUTSIDE or found.storage is Storage.FUNCTION
                if callable_ and found.origin not in bound:
                    bound.add(found.origin)
                    self._unbound.append((call, found.origin))

        self._solver.watch(target.node, rule)

    def _bind(self, call: Call, callee: Value) -> None:
        """Connect a call to one function; 0 is a function in unseen code."""
        if not callee:
            self._facts.note_callee(call, 0)
            self._call_unseen(call, standard=False)
            return
        name = self._name(callee)
        declared = self._module.is_declaration(callee)
        # Unoptimised, libstdc++'s own wrappers seem to lock on only one of their paths.
        model = model_of(name) if declared or "__gthread_" in name else None
        if model:
            self._flows.apply(model, call)
        elif declared:
            self._call_unseen(call, is_standard(name))
        else:
            parameters, result, extra = self._interface(callee)
            self._facts.note_callee(call, callee)
            for parameter, argument in zip(parameters, call.arguments, strict=False):
                if parameter:
                    self._solver.assign(parameter.node, argument)
            if extra:
                for argument in filter(None, call.arguments[len(parameters) :]):
                    # A structure that is passed by value arrives as its contents.
                    self._solver.store(extra, argument)
                    self._solver.store(extra, Pointer(self._solver.load(argument.anywhere())))
            if call.result:
                self._solver.assign(call.result.node, Pointer(result))

    def _call_unseen(self, call: Call, standard: bool) -> None:
        module, solver = self._module, self._solver

        def may_be_pointer(value: Value) -> bool:
            integer = module.type_kind(module.type_of(value)) == TypeKind.INTEGER
            return not (standard and integer)

        passed = [
            argument
            for index, argument in enumerate(call.arguments)
            if not call.operands or may_be_pointer(call.operands[index])
        ]
        for argument in passed:
            solver.assign(solver.sink, argument)
        self._note_unknown_accesses(call, passed)
        if call.result and may_be_pointer(call.instruction):
            solver.assign(call.result.node, self._values.outside)
        if not standard:
            self._facts.unseen_calls[call.instruction] = call.caller

    def _note_unknown_accesses(self, call: Call, addresses: list[Pointer | None]) -> None:
        for address in filter(None, addresses):
            self._facts.accesses.append(Access(call.instruction, call.caller, address, 0, True))
