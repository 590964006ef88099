"""Chooses the deputies: the instructions whose transitions are the paper's coverage feedback."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from muzz.analysis.externals import is_memory_function
from muzz.analysis.pointers import CALLS
from muzz.instrument.paper.configuration import Configuration
from muzz.llvm.ir import Block, Module, Value
from muzz.llvm.kinds import Opcode
from muzz.llvm.places import Places

_MEMORY_OPCODES = (Opcode.LOAD, Opcode.STORE, Opcode.CMPXCHG, Opcode.ATOMIC_RMW)
# These must stay at the head of their block.
_HEADS = (Opcode.PHI, Opcode.LANDING_PAD)
# McCabe's upper bound on a function's complexity.
_COMPLEXITY_BOUND = 10


class Step(NamedTuple):
    """What Algorithm 2 needs to know of an instruction."""

    instruction: Value
    is_memory_operation: bool
    in_scope: bool


def base_probability(edges: int, blocks: int) -> float:
    """Pe(f), from the function's cyclomatic complexity."""
    return min((edges - blocks + 2) / _COMPLEXITY_BOUND, 1.0)


def outside_probability(base: float, ps0: float) -> float:
    """Ps(f): that a block with nothing in scope gets a deputy."""
    return min(base, ps0)


def inside_probability(base: float, block: Sequence[Step], pm0: float) -> float:
    """Pm(f, b): that a further instruction in scope becomes a deputy."""
    return min(base * sum(step.is_memory_operation for step in block) / len(block), pm0)


def choose(
    blocks: Sequence[Sequence[Step]], edges: int, ps0: float, pm0: float, draw: Callable[[], float]
) -> Iterator[Step]:
    """M-Ins, the paper's Algorithm 2, for one function. `draw` is uniform in [0, 1)."""
    base = base_probability(edges, len(blocks))
    for block in blocks:
        if any(step.in_scope for step in block):
            yield block[0]
            probability = inside_probability(base, block, pm0)
            yield from (step for step in block[1:] if step.in_scope and draw() < probability)
        elif draw() < outside_probability(base, ps0):
            yield block[0]


class Deputies:
    """Reads a module's functions as Algorithm 2 sees them."""

    def __init__(self, module: Module, configuration: Configuration) -> None:
        self._module, self._configuration = module, configuration
        self._places = Places(module)
        self._name = cache(module.name)
        self._lines_of = cache(self._find_lines)
        self._listed: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
        for file, line in configuration.scope:
            parts = PurePosixPath(file).parts
            self._listed[tuple(part for part in parts if part != "..")].add(line)

    def blocks(self, function: Value) -> list[list[Step]]:
        """A function's blocks, without the calls that only carry debug information."""
        return [list(self._steps(block)) for block in self._module.blocks(function)]

    def stratified(self, function: Value, blocks: list[list[Step]]) -> list[Step]:
        """M-Ins. The function's name seeds the choice, so builds repeat."""
        module, configuration = self._module, self._configuration
        edges = sum(len(module.successors(block)) for block in module.blocks(function))
        draw = random.Random(self._name(function).encode(errors="surrogateescape")).random
        return list(choose(blocks, edges, configuration.ps0, configuration.pm0, draw))

    def _steps(self, block: Block) -> Iterable[Step]:
        module = self._module
        for instruction in module.instructions(block):
            opcode = module.opcode(instruction)
            callee = self._name(module.callee(instruction)) if opcode in CALLS else ""
            if not callee.startswith("llvm.dbg."):
                memory = opcode in _MEMORY_OPCODES or is_memory_function(callee)
                yield Step(instruction, memory, self._in_scope(instruction))

    def _in_scope(self, instruction: Value) -> bool:
        if not (self._listed and self._module.line(instruction)):
            return False
        place = self._places.of(instruction)
        return place.line in self._lines_of(place.file)

    def _find_lines(self, file: str) -> set[int]:
        """A listed file name stands for every path that ends in it."""
        parts = PurePosixPath(file).parts
        return set().union(*(self._listed.get(parts[start:], ()) for start in range(len(parts))))


def insertion_point(module: Module, instruction: Value) -> Value:
    """The instruction in front of which a deputy's code can go."""
    if module.opcode(instruction) in _HEADS:
        block = module.instructions(module.block_of(instruction))
        return next(each for each in block if module.opcode(each) not in _HEADS)
    return instruction
