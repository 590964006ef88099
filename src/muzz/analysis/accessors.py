"""Finds the short functions whose accesses are their callers' business.

An *accessor* only touches memory that its caller hands it. A `read_fully` or a `load_le32` cannot
know how large a buffer is, so overflows that different lines cause through it are different bugs. A
`push` that takes the buffer and the index from a struct can know, and so can a function that loops
over the memory itself.

A *primitive*, such as `list_add` or a getter, only reads and writes, and leaves locking to its
caller. So the races of different lines that call it are different bugs. A home-made atomic is one
too, as a barrier around a single access protects nothing.
"""

from collections.abc import Iterator

from muzz.analysis.copies import ACCESSES, Copies
from muzz.analysis.pointers import CALLS
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode, ValueKind

Line = tuple[str, int]

# These leave room for a loop that repeats a short read, and reports an error.
_MAX_LINES = 16
_MAX_INSTRUCTIONS = 100
# Enough to unlink a node and mend both ends of its list. Anything longer has a job of its own.
_MAX_PRIMITIVE_LINES = 10
# Where nothing is inlined, `list_move` calls `list_add`, which calls what does the work.
_MAX_PRIMITIVE_DEPTH = 3
_SYNCHRONISING = {Opcode.FENCE, Opcode.CMPXCHG, Opcode.ATOMIC_RMW}


def short_function_lines(copies: Copies) -> list[list[Line]]:
    """The lines of the accesses and calls in accessors, in primitives, and in those that write."""
    verdicts: list[dict[Line, bool]] = [{}, {}, {}]
    for body, frames in _short_bodies(copies):
        is_small = len({*frames.values()} - {None}) <= _MAX_PRIMITIVE_LINES
        lines = set(filter(None, map(frames.get, (*body.accesses, *body.calls))))
        if not any(known.get(line, True) for known in verdicts for line in lines):
            continue  # Other copies have settled it.
        parts = body.plain_parts() if is_small else []
        own = body.is_accessor(), bool(parts), any(part.writes() for part in parts)
        for line in lines:
            for known, verdict in zip(verdicts, own, strict=True):
                known[line] = verdict and known.get(line, True)
    return [sorted(filter(each.get, each)) for each in verdicts]


def _short_bodies(copies: Copies) -> Iterator[tuple["_Body", dict[Value, Line | None]]]:
    """Each copy of a short function, with the line in it of each of its instructions."""
    for function in copies.module.definitions():
        for copy, own in copies.within(function).items():
            if len(own) <= _MAX_INSTRUCTIONS and not copies.is_system(copy):
                frames = {each: copies.line_in(copy, each) for each in own}
                if 0 < len({*frames.values()} - {None}) <= _MAX_LINES:
                    yield _Body(copies, own, is_inlined=bool(copy[1])), frames


class _Body:
    """The instructions of one copy of a function."""

    def __init__(self, copies: Copies, own: list[Value], *, is_inlined: bool) -> None:
        self._copies, self._module = copies, copies.module
        self._own, self._is_inlined = set(own), is_inlined
        self._opcodes = opcodes = dict(zip(own, map(self._module.opcode, own), strict=True))
        self._names = {each: copies.callee_name(each) for each in own if opcodes[each] in CALLS}
        self.calls = [
            call
            for call, name in self._names.items()
            if name.startswith("llvm.mem") or not name.startswith(("llvm.", "__errno_location"))
        ]
        self.accesses = [
            each
            for each in own
            if opcodes[each] in ACCESSES
            and copies.touches_memory(each)
            and self._names.get(self._address(each)) != "__errno_location"
        ]

    def is_accessor(self) -> bool:
        module = self._module
        if any(name.startswith("llvm.lifetime") for name in self._names.values()):
            return False  # It has a buffer of its own.
        branches = (each for each in self._own if self._opcodes[each] in (Opcode.BR, Opcode.SWITCH))
        if self.accesses and any(len(module.operands(each)) > 1 for each in branches):
            return False
        pending = [*map(self._address, self.accesses)]
        pending += (argument for call in self.calls for argument in module.arguments(call))
        seen = set(pending)
        while pending:
            sources = self._sources(pending.pop())
            if sources is None:
                return False
            pending += set(sources) - seen
            seen.update(sources)
        return True

    def plain_parts(self, depth: int = _MAX_PRIMITIVE_DEPTH) -> list["_Body"]:
        """This body and the short ones that it calls, unless they do more than access memory."""
        module, parts = self._module, [self]
        barriers = set(filter(self._synchronises, self._own))
        if barriers and len({*self.accesses, *(set(self.calls) - barriers)}) > 1:
            return []
        for call in self.calls:
            if not self._names[call].startswith("llvm.") and call not in barriers:
                callee = module.callee(call)
                is_known = depth and module.kind(callee) == ValueKind.FUNCTION
                body = self._copies.body(callee) if is_known else []
                if not 0 < len(body) <= _MAX_INSTRUCTIONS:
                    return []
                if not (
                    inner := _Body(self._copies, body, is_inlined=False).plain_parts(depth - 1)
                ):
                    return []
                parts += inner
        return parts

    def writes(self) -> bool:
        return any(self._module.opcode(each) == Opcode.STORE for each in self.accesses)

    def _synchronises(self, instruction: Value) -> bool:
        module = self._module
        if instruction not in self._names:
            return self._opcodes[instruction] in _SYNCHRONISING
        is_assembly = module.kind(module.callee(instruction)) == ValueKind.INLINE_ASM
        return is_assembly and not module.arguments(instruction)

    def _address(self, access: Value) -> Value:
        return self._module.operand(access, self._module.opcode(access) == Opcode.STORE)

    def _sources(self, value: Value) -> list[Value] | None:
        """What a value is computed from, or None if the function has found it out for itself."""
        module = self._module
        if module.kind(value) == ValueKind.GLOBAL:
            return [] if module.is_constant(value) else None
        if module.kind(value) == ValueKind.CONSTANT_EXPR:
            return module.operands(value)
        if module.opcode(value) == Opcode.ALLOCA:
            return [] if self._is_inlined else None
        if value not in self._own:
            return []
        if value in self.calls:
            return None if module.is_address(value) else []
        if self._copies.touches_memory(value):
            # Such as `errno` or `stderr`, for a message about a call that failed.
            address = self._address(value)
            is_libcs = module.kind(address) == ValueKind.GLOBAL and module.is_declaration(address)
            return [] if is_libcs or value not in self.accesses else None
        if module.opcode(value) == Opcode.LOAD:
            return self._copies.stored_in(self._address(value))
        return module.operands(value)
