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
        self.body = cache(module.body)
        self.within = cache(self._read_copies)

    def frames(self, instruction: Value) -> tuple[Frame, ...]:
        """An instruction's frames, innermost first."""
        return self._frames(self._api.LLVMInstructionGetDebugLoc(instruction))

    def touches_memory(self, instruction: Value) -> bool:
        """Whether this is an access to anything but a local variable."""
        module = self.module
        opcode = module.opcode(instruction)
        if opcode not in (*READS, Opcode.STORE):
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

    def _read_copies(self, function: Value) -> dict[Copy, list[Value]]:
        """The instructions of a function and of each copy inlined into it, nested ones included."""
        copies = defaultdict(list)
        for instruction in self.body(function):
            for frame in self.frames(instruction):
                copies[frame.copy].append(instruction)
        return copies
