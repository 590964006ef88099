"""Finds the lines at which a helper only aborts, allocates, frees, locks or waits for its caller.

Unrelated bugs pass through one `die`, `xfree` or `Mutex::Lock`, so a finding is named after the
caller of such a line. A helper is known by what it does, whatever it is called: it is short, it
makes one such call, and it decides nothing from the program's state. An inlined copy counts like
the function itself.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache

from muzz.analysis.copies import READS, Copies, Frame
from muzz.analysis.externals import model_of
from muzz.analysis.pointers import CALLS
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Block, Value
from muzz.llvm.kinds import Opcode, ValueKind

# Lines that lead only to an abort do not count. This leaves room to check a result and to keep
# statistics.
_MAX_LINES = 8
# A function that always aborts may first print and clean up, but a thread's main loop is larger.
_MAX_FATAL_BLOCKS = 16
# Examining a large function once for each of its calls would take quadratic time.
_MAX_INSTRUCTIONS = 500
# Enough to get from a branch to the load behind it, even in unoptimised code.
_CONDITION_DEPTH = 8
_DECLARATIONS = "int LLVMGetICmpPredicate(LLVMValueRef);"
_EQUAL, _NOT_EQUAL = 32, 33
_FATAL = re.compile(r"raise|llvm\.(debug)?trap")


class _Job(Enum):
    FATAL = auto()
    MEMORY = auto()
    THREADING = auto()


def helper_lines(copies: Copies) -> list[tuple[str, int]]:
    """The (file, line) of each call that a helper makes for its caller."""
    return _Helpers(copies).find()


def _ends_in(module: EditableModule, block: Block, opcode: int) -> bool:
    return module.opcode(module.terminator(block)) == opcode


class _Helpers:
    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._module = module = copies.module
        self._predicate = module.bind(_DECLARATIONS).LLVMGetICmpPredicate
        self._exits = cache(self._read_exits)
        self._entries = cache(self._read_entries)
        self._job = cache(self._read_job)
        self._calls_of = cache(self._read_calls)
        # Without optimisation, LLVM does not work out that a function never returns.
        self._fatal_blocks = {
            module.block_of(call)
            for function in module.definitions()
            if not any(_ends_in(module, each, Opcode.RET) for each in module.blocks(function)[::-1])
            for call in self._calls_of(function)
        }

    def find(self) -> list[tuple[str, int]]:
        """Starts at the calls of library functions, and goes outwards for as long as helpers do."""
        module = self._module
        verdicts: dict[tuple[str, int], bool] = {}
        pending = [(each, job) for each in module.functions() if (job := self._job(each))]
        seen = set(pending)
        while pending:
            callee, job = pending.pop()
            for call in self._calls_of(callee):
                function = module.function_of(module.block_of(call))
                frames = self._copies.frames(call)
                for frame, caller in zip(frames, (*frames[1:], None), strict=False):
                    if job is _Job.FATAL and not caller and not self._calls_of(function):
                        break  # This copy is only pointed to. Any that are inlined decide.
                    if not frame.system:
                        helps = self._helps(function, call, job, frame, caller)
                        verdicts[frame.line] = helps and verdicts.get(frame.line, True)
                        if not helps:
                            break
                else:
                    if (function, job) not in seen:
                        seen.add((function, job))
                        pending.append((function, job))
        return sorted(line for line, helps in verdicts.items() if helps and line[1])

    def _helps(
        self, function: Value, call: Value, job: _Job, frame: Frame, caller: Frame | None
    ) -> bool:
        module = self._module
        if job is _Job.MEMORY and frame.name.rpartition("::")[2].startswith("~"):
            return True  # Whoever destroys an object decides when its parts are freed.
        # The caller of a callback is a thread pool or the like, which knows nothing of the bug.
        # But a function that aborts is often both called and installed as a handler.
        if caller.system if caller else not (job is _Job.FATAL or self._is_only_called(function)):
            return False
        own = self._copies.within(function)[frame.copy]
        if len(own) > _MAX_INSTRUCTIONS:
            return False
        exits = self._exits(function)
        blocks = set(map(module.block_of, own))
        if job is _Job.FATAL and all(exits[each] == {module.block_of(call)} for each in blocks):
            return len(blocks) <= _MAX_FATAL_BLOCKS
        passing = {each for each in own if 0 in exits[module.block_of(each)]} or set(own)
        if job is _Job.THREADING:
            failing = self._failing_blocks(function, call)
            passing = {each for each in passing if module.block_of(each) not in failing}
        if len(set(map(module.line, passing))) > _MAX_LINES:
            return False
        work = [each for each in passing if self._is_work(each, job)]
        if job is _Job.FATAL and not work and any(map(self._copies.touches_memory, passing)):
            return False
        if job is _Job.MEMORY and self._frees_from_shared_state(call, passing):
            return False
        conditions = [
            each for each in passing if module.opcode(each) in (Opcode.ICMP, Opcode.SWITCH)
        ]
        conditions += (module.operand(e, 0) for e in passing if module.opcode(e) == Opcode.BR)
        if job is _Job.FATAL and call in passing:
            conditions += filter(module.bits, module.arguments(call))
        return len(work) <= 1 and not any(
            self._is_own_decision(each, passing, _CONDITION_DEPTH) for each in conditions
        )

    def _failing_blocks(self, function: Value, call: Value) -> set[Block]:
        """The blocks that run only if a call returns an error. A wrapper may do anything there."""
        module = self._module
        if not module.is_declaration(module.callee(call)):
            return set()  # Only the C library is known to return 0 for success.
        failing: set[Block] = set()
        for test in self._zero_tests(call, _CONDITION_DEPTH):
            is_equal = self._predicate(test) == _EQUAL
            for branch in (each for each in module.users(test) if module.opcode(each) == Opcode.BR):
                failing.add(module.successors(module.block_of(branch))[is_equal])
        entries = self._entries(function)
        failing = {each for each in failing if len(entries[each]) == 1}
        pending = list(failing)
        for block in pending:
            for each in module.successors(block):
                if each not in failing and entries[each] <= failing:
                    failing.add(each)
                    pending.append(each)
        return failing

    def _zero_tests(self, value: Value, depth: int) -> Iterator[Value]:
        """The comparisons of a value with 0, also after unoptimised code has stored it."""
        module = self._module
        for user in module.users(value) if depth else ():
            opcode, last = module.opcode(user), module.operands(user)[-1]
            if opcode == Opcode.ICMP and self._predicate(user) in (_EQUAL, _NOT_EQUAL):
                if module.kind(last) == ValueKind.CONSTANT_INT and not module.integer(last):
                    yield user
            elif opcode == Opcode.STORE and last != value and not self._copies.touches_memory(user):
                yield from self._zero_tests(last, depth - 1)
            elif opcode == Opcode.LOAD:
                yield from self._zero_tests(user, depth - 1)

    def _is_work(self, instruction: Value, job: _Job) -> bool:
        """Whether this is a call that a helper makes only one of."""
        module = self._module
        if module.opcode(instruction) not in CALLS:
            return False
        callee = module.callee(instruction)
        if module.kind(callee) != ValueKind.FUNCTION or not module.is_declaration(callee):
            return True
        # An allocator may take a lock of its own.
        return self._job(callee) in (job, _Job.MEMORY) or (
            job is _Job.FATAL and self._job(callee) is _Job.THREADING
        )

    def _frees_from_shared_state(self, call: Value, own: set[Value]) -> bool:
        """Whether a function takes a lock to fetch what it frees, rather than being handed it."""
        module = self._module
        calls = (each for each in own if module.opcode(each) in CALLS)
        if not any(self._job(module.callee(each)) is _Job.THREADING for each in calls):
            return False
        values = [each for each in module.arguments(call)[:1] if module.is_address(each)]
        while values and values[0] in own and module.opcode(values[0]) == Opcode.BIT_CAST:
            values = module.operands(values[0])
        return any(each in own and self._copies.touches_memory(each) for each in values)

    def _is_own_decision(self, value: Value, own: set[Value], depth: int) -> bool:
        """Whether a condition is more than a test of arguments, or of a wrapped call's result."""
        module = self._module
        if value not in own or not depth:
            return False
        opcode, operands = module.opcode(value), module.operands(value)
        if opcode in CALLS:
            return not self._job(module.callee(value))
        if opcode == Opcode.LOAD and not self._copies.touches_memory(value):
            operands = self._copies.stored_in(operands[0])
        elif opcode in (*READS, Opcode.SWITCH):
            return True
        elif opcode == Opcode.ICMP:
            constants = (each for each in operands if module.kind(each) == ValueKind.CONSTANT_INT)
            # Calls report failure by 0 or -1, and the optimiser writes `<= 0` as `< 1`.
            if any(abs(module.integer(each)) > 1 for each in constants):
                return True
        return any(self._is_own_decision(each, own, depth - 1) for each in operands)

    def _read_calls(self, function: Value) -> list[Value]:
        module = self._module
        users = module.users(function)
        return [e for e in users if module.opcode(e) in CALLS and module.callee(e) == function]

    def _is_only_called(self, function: Value) -> bool:
        return 0 < len(self._calls_of(function)) == len(self._module.users(function))

    def _read_job(self, function: Value) -> _Job | None:
        module = self._module
        if module.kind(function) != ValueKind.FUNCTION or not module.is_declaration(function):
            return None
        name = module.name(function)
        model = model_of(name)
        if module.has_attribute(function, "noreturn") or _FATAL.fullmatch(name):
            return _Job.FATAL
        if model and model.role:
            return _Job.THREADING
        frees_or_allocates = model and ("f" in model.arguments or "allocate" in model.flow)
        return _Job.MEMORY if frees_or_allocates and name != "__errno_location" else None

    def _read_entries(self, function: Value) -> dict[Block, set[Block]]:
        """For each block, those that lead straight to it."""
        entries = defaultdict(set)
        for block in self._module.blocks(function):
            for each in self._module.successors(block):
                entries[each].add(block)
        return entries

    def _read_exits(self, function: Value) -> dict[Block, set[Block]]:
        """For each block, up to two of the blocks in which the program can stop after it.

        0 stands for returning, and for a loop from which there is no way out.
        """
        module = self._module
        blocks = module.blocks(function)
        exits: dict[Block, set[Block]] = {}
        # Blocks that lead to an abort come after their predecessors, and have no loops among them.
        for block in reversed(blocks):
            if block in self._fatal_blocks or _ends_in(module, block, Opcode.UNREACHABLE):
                exits[block] = {block}
            else:
                found = [exits.get(each, {0}) for each in module.successors(block)]
                exits[block] = set(sorted(set().union(*found))[:2]) or {0}
        return exits
