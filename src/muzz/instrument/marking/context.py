"""What the code around an access says about it, so that the races of one bug can be grouped.

A wrong answer here only joins or splits findings, so the analysis is a single pass over a
function's blocks in the order of their layout, which ignores back edges.
"""

from collections import defaultdict
from typing import NamedTuple

from muzz.instrument.marking.pointers import Pointers
from muzz.instrument.sites import Context
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Block, Value
from muzz.llvm.kinds import Opcode, ValueKind

# An access that is nested under more tests than this has little to do with the outer ones.
_MAX_TESTS = 4
# Enough to get from a branch to the load in a condition such as `!(flags & READY) || done`.
_CONDITION_DEPTH = 5
_CONDITION_OPCODES = frozenset(
    (Opcode.ICMP, Opcode.AND, Opcode.OR, Opcode.XOR, Opcode.LSHR, Opcode.SELECT, Opcode.PHI)
) | {Opcode.TRUNC, Opcode.ZEXT, Opcode.SEXT}


class _Access(NamedTuple):
    site: int
    writes: bool
    variable: tuple[Value, int]
    """The base of its address, and the offset from that."""
    section: int
    may_race: bool


# A branch is known by the variable that it tests and by its target. A rotated loop tests its
# variable in two places, and both then count as the same branch.
_Branch = tuple[tuple[Value, int], Block]
# The branches that must be taken to reach a block, each with the site of the load that it tests.
_Branches = dict[_Branch, int]
# A section, and the branches that lead to a part of it.
_Region = tuple[int, tuple[tuple[_Branch, int], ...]]


class Contexts:
    """Collects the plain accesses of one function, and gives each its `Context`."""

    def __init__(
        self, module: EditableModule, pointers: Pointers, contexts: dict[int, Context]
    ) -> None:
        self._module = module
        self._pointers = pointers
        self._contexts = contexts
        self._by_block: dict[Block, list[_Access]] = defaultdict(list)
        self._loads: dict[Value, _Access] = {}
        self._section = 0

    def add(
        self, site: int, instruction: Value, pointer: Value, *, writes: bool, may_race: bool
    ) -> None:
        """Notes a plain access. Accesses must come in the order of their sites."""
        self._section = self._section or site
        origin = self._pointers.origin(pointer)
        access = _Access(site, writes, (origin.base, origin.offset), self._section, may_race)
        self._by_block[self._module.block_of(instruction)].append(access)
        if not writes:
            self._loads[instruction] = access

    def synchronise(self) -> None:
        """Notes a threading call or an atomic operation, which ends a section."""
        self._section = 0

    def finish(self, function: Value) -> None:
        """Stores the contexts of the function's accesses in the site table."""
        if not self._by_block:
            return
        reaching: dict[Block, _Branches] = {}
        regions: dict[_Region, list[_Access]] = defaultdict(list)
        tested: set[int] = set()
        is_exempt = not self._module.has_attribute(function, "sanitize_thread")
        for block in self._module.blocks(function):
            branches = reaching.get(block, {})
            for access in self._by_block.get(block, ()):
                regions[access.section, tuple(branches.items())].append(access)
            loads = self._tested_loads(block)
            tested.update(load.site for load in loads)
            for target in self._module.successors(block):
                taken = branches | {(load.variable, target): load.site for load in loads}
                if target in reaching:
                    taken = {key: site for key, site in reaching[target].items() if key in taken}
                reaching[target] = dict(list(taken.items())[-_MAX_TESTS:])
        for (_, tests), accesses in regions.items():
            self._store(dict(tests), accesses, tested, is_exempt)

    def _store(
        self, branches: _Branches, accesses: list[_Access], tested: set[int], is_exempt: bool
    ) -> None:
        """Stores the contexts of the accesses of one section that depend on the same branches."""
        writes = [access for access in accesses if access.writes]
        # Stores to the fields of one object lack the same lock, so they are one update too.
        by_object: dict[Value, list[_Access]] = defaultdict(list)
        for write in writes:
            by_object[write.variable[0]].append(write)
        checked = {variable for variable, _ in branches}
        # As in `if (!ready) { data = 1; ready = 1; }`, where the test should guard every write.
        checks_then_acts = any(write.variable in checked for write in writes)
        for access in accesses:
            together = writes if checks_then_acts else by_object[access.variable[0]]
            update = together[0].site if access.writes else 0
            tests = tuple(branches.values())
            may_race = is_exempt or access.may_race
            context = Context(access.section, update, access.site in tested, tests, may_race)
            self._contexts[access.site] = context

    def _tested_loads(self, block: Block) -> list[_Access]:
        """The loads on whose values it depends where a block goes next."""
        module = self._module
        end = module.terminator(block)
        if not self._loads or module.opcode(end) not in (Opcode.BR, Opcode.SWITCH):
            return []
        loads = []
        values = [module.operand(end, 0)]
        for _ in range(_CONDITION_DEPTH):
            loads += [self._loads[value] for value in values if value in self._loads]
            values = [
                operand
                for value in dict.fromkeys(values)
                if module.kind(value) == ValueKind.INSTRUCTION
                and module.opcode(value) in _CONDITION_OPCODES
                for operand in module.operands(value)
            ]
        return loads
