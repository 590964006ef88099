"""Sorts optimised code by the source function that it came from, inlined or not."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode
from muzz.llvm.metadata import Node
from muzz.llvm.places import Places

READS = (Opcode.LOAD, Opcode.ATOMIC_RMW, Opcode.CMPXCHG)
ACCESSES = (*READS, Opcode.STORE)

Copy = tuple[Node, Node]
"""A function's description, and the location at which it was inlined, if it was."""


class Frame(NamedTuple):
    """One copy of a source function, and a line in it."""

    copy: Copy
    line: tuple[str, int]
    name: str
    system: bool


class Copies:
    """Finds the copies in a module's functions, and remembers them."""

    def __init__(self, module: EditableModule) -> None:
        self.module = module
        self._places = Places(module)
        self._api = self._places.metadata.api
        self._frames = cache(self._read_frames)
        self._copies_at = cache(self._read_copies_at)
        self._own_line = cache(self._read_own_line)
        self._location_of = self._api.LLVMInstructionGetDebugLoc
        self.body = cache(module.body)
        self._name = cache(module.name)
        self.within = cache(self._read_copies)

    def frames(self, instruction: Value) -> tuple[Frame, ...]:
        """An instruction's frames, innermost first."""
        return self._frames(self._location_of(instruction))

    def line_in(self, copy: Copy, instruction: Value) -> tuple[str, int] | None:
        """An instruction's line in one of its copies, if that is a line of the user's."""
        location = self._location_of(instruction)
        for _ in range(self._copies_at(location).index(copy)):
            location = self._api.LLVMDILocationGetInlinedAt(location)
        return self._own_line(location)

    def is_system(self, copy: Copy) -> bool:
        """Whether it is a copy of a function of a system header."""
        return self._places.in_system_header(copy[0])

    def callee_name(self, call: Value) -> str:
        """The symbol that a call names, or nothing."""
        return self._name(self.module.callee(call))

    def touches_memory(self, instruction: Value) -> bool:
        """Whether this is an access to anything but a local variable."""
        module = self.module
        opcode = module.opcode(instruction)
        if opcode not in ACCESSES:
            return False
        return module.opcode(module.operand(instruction, opcode == Opcode.STORE)) != Opcode.ALLOCA

    def stored_in(self, local: Value) -> list[Value]:
        """The values that unoptimised code keeps in a local variable."""
        module = self.module
        stores = (each for each in module.users(local) if module.opcode(each) == Opcode.STORE)
        return [module.operand(store, 0) for store in stores]

    def _read_frames(self, location: Node) -> tuple[Frame, ...]:
        if not location:
            return ()
        api, places = self._api, self._places
        scope, outer = (
            api.LLVMDILocationGetScope(location),
            api.LLVMDILocationGetInlinedAt(location),
        )
        file, system = places.file_of(scope)
        line = file, api.LLVMDILocationGetLine(location)
        name = places.start_of(scope).function
        return (Frame((places.subprogram(scope), outer), line, name, system), *self._frames(outer))

    def _read_own_line(self, location: Node) -> tuple[str, int] | None:
        file, system = self._places.file_of(self._api.LLVMDILocationGetScope(location))
        line = self._api.LLVMDILocationGetLine(location)
        return (file, line) if line and not system else None

    def _read_copies(self, function: Value) -> dict[Copy, list[Value]]:
        """The instructions of a function and of each copy inlined into it, nested ones included."""
        copies = defaultdict(list)
        body = self.body(function)
        for instruction, location in zip(body, map(self._location_of, body), strict=True):
            for copy in self._copies_at(location):
                copies[copy].append(instruction)
        return copies

    def _read_copies_at(self, location: Node) -> tuple[Copy, ...]:
        """As in its frames, which take several times longer to read."""
        if not location:
            return ()
        api = self._api
        outer = api.LLVMDILocationGetInlinedAt(location)
        subprogram = self._places.subprogram(api.LLVMDILocationGetScope(location))
        return (subprogram, outer), *self._copies_at(outer)
