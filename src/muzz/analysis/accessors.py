"""Finds the lines at which a short function only touches memory that its caller hands it.

A `read_fully` or a `load_le32` cannot know how large a buffer is, so overflows that different lines
cause through it are different bugs. A `push` that takes the buffer and the index from a struct can
know, and so can a function that loops over the memory itself. Neither is an accessor.
"""

from muzz.analysis.copies import Copies, Copy
from muzz.analysis.pointers import CALLS
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode, ValueKind

# These leave room for a loop that repeats a short read, and reports an error.
_MAX_LINES = 16
_MAX_INSTRUCTIONS = 100


def accessor_lines(copies: Copies) -> list[tuple[str, int]]:
    """The (file, line) of each access or call that an accessor makes for its caller."""
    verdicts: dict[tuple[str, int], bool] = {}
    for function in copies.module.definitions():
        for copy, own in copies.within(function).items():
            if len(own) > _MAX_INSTRUCTIONS:
                continue
            frames = {each: _frame(copies, each, copy) for each in own}
            lines = {frames[each] for each in own} - {None}
            if not lines or len(lines) > _MAX_LINES:
                continue
            body = _Body(copies, own, is_inlined=bool(copy[1]))
            is_accessor = body.is_accessor()
            for line in filter(None, map(frames.get, (*body.accesses, *body.calls))):
                verdicts[line] = is_accessor and verdicts.get(line, True)
    return sorted(line for line, is_accessor in verdicts.items() if is_accessor)


def _frame(copies: Copies, instruction: Value, copy: Copy) -> tuple[str, int] | None:
    """An instruction's line in one copy, if that is a line of the user's."""
    frame = next(each for each in copies.frames(instruction) if each.copy == copy)
    return frame.line if frame.line[1] and not frame.system else None


class _Body:
    """The instructions of one copy of a function."""

    def __init__(self, copies: Copies, own: list[Value], *, is_inlined: bool) -> None:
        self._copies, self._module = copies, copies.module
        self._own, self._is_inlined = set(own), is_inlined
        self._names = {
            each: self._module.name(self._module.callee(each))
            for each in own
            if self._module.opcode(each) in CALLS
        }
        self.calls = [
            call
            for call, name in self._names.items()
            if name.startswith("llvm.mem") or not name.startswith(("llvm.", "__errno_location"))
        ]
        self.accesses = [
            each
            for each in own
            if copies.touches_memory(each)
            and self._names.get(self._address(each)) != "__errno_location"
        ]

    def is_accessor(self) -> bool:
        module = self._module
        if any(name.startswith("llvm.lifetime") for name in self._names.values()):
            return False  # It has a buffer of its own.
        branches = (each for each in self._own if module.opcode(each) in (Opcode.BR, Opcode.SWITCH))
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
