"""Finds a function's loops, and how much work a turn of each is.

The runtime counts that work, so that it takes virtual time and can be preempted.
"""

from collections.abc import Iterator

from muzz.llvm.ir import Block, Module, Value
from muzz.llvm.kinds import Opcode

# Each of these takes as long as several plain instructions, whatever a callee does besides.
_SLOW = (Opcode.CALL, Opcode.INVOKE, Opcode.ATOMIC_RMW, Opcode.CMPXCHG)
_SLOW_WORK = 16
RECURSION_WORK = 2 * _SLOW_WORK
"""That of a function's call of itself, which is how a program can work long with no loop."""


def loop_work(module: Module, function: Value) -> dict[Block, int]:
    """For the first block of each loop, about how many instructions a turn takes at least.

    Only a loop's first and last blocks are counted, since a turn may skip any of the others.
    """
    work: dict[Block, int] = {}
    for last, first in _back_edges(module, function):
        turn = sum(_work_of(module, block) for block in {first, last})
        work[first] = min(turn, work.get(first, turn))
    return work


def _back_edges(module: Module, function: Value) -> Iterator[tuple[Block, Block]]:
    """The edges that a depth-first search finds leading back. Every cycle has one."""
    entry = module.blocks(function)[0]
    path = [(entry, iter(module.successors(entry)))]
    is_on_path = {entry: True}
    while path:
        block, successors = path[-1]
        successor = next(successors, None)
        if successor is None:
            is_on_path[path.pop()[0]] = False
        elif successor not in is_on_path:
            is_on_path[successor] = True
            path.append((successor, iter(module.successors(successor))))
        elif is_on_path[successor]:
            yield block, successor


def _work_of(module: Module, block: Block) -> int:
    return sum(_instruction_work(module, each) for each in module.instructions(block))


def _instruction_work(module: Module, instruction: Value) -> int:
    opcode = module.opcode(instruction)
    if opcode == Opcode.CALL and (name := module.name(module.callee(instruction))).startswith(
        "llvm."
    ):
        return int(not name.startswith(("llvm.dbg.", "llvm.lifetime.")))
    return _SLOW_WORK if opcode in _SLOW else int(opcode != Opcode.PHI)
