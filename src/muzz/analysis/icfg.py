"""The interprocedural control-flow graph, and bit-set dataflow along it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from muzz.analysis.facts import Facts
from muzz.llvm.ir import Value
from muzz.llvm.kinds import Opcode


class _Body(NamedTuple):
    instructions: list[list[Value]]
    successors: list[list[int]]
    predecessors: list[list[int]]


class Icfg:
    """The control-flow graphs of the reachable functions, joined by the resolved calls."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._bodies: dict[Value, _Body] = {}
        self._callers: defaultdict[Value, list[Value]] = defaultdict(list)
        for caller, callees in facts.callees.items():
            for callee in callees:
                self._callers[callee].append(caller)

    def instructions(self, function: Value) -> list[Value]:
        """All of a function's instructions."""
        return [each for block in self._body(function).instructions for each in block]

    def targets(self, call: Value) -> Iterable[Value]:
        """The functions that an instruction may call on its own thread."""
        return self._facts.targets.get(call, ())

    def inherited(self, own: Iterable[tuple[Value, int]]) -> dict[Value, int]:
        """Propagates bits up the call graph: a function gets its own and those of its callees."""
        result: dict[Value, int] = {}
        work = list(own)
        while work:
            function, bits = work.pop()
            if bits & ~result.get(function, 0):
                result[function] = result.get(function, 0) | bits
                work += [(caller, bits) for caller in self._callers[function]]
        return result

    def callees_first(self, functions: Iterable[Value]) -> list[Value]:
        """These functions, each after those it calls, as far as recursion allows."""
        wanted = set(functions)
        order: list[Value] = []
        seen: set[Value] = set()
        stack = [(function, False) for function in self._facts.callees if function in wanted]
        while stack:
            function, finished = stack.pop()
            if finished:
                order.append(function)
            elif function not in seen:
                seen.add(function)
                stack.append((function, True))
                stack += [(callee, False) for callee in self._facts.callees[function] & wanted]
        return order

    def flow(
        self,
        function: Value,
        start: int,
        step: Callable[[Value, int], int],
        backward: bool = False,
    ) -> dict[Value, int]:
        """Solves a dataflow problem in one function, and returns the bits before each instruction.

        Paths are merged by union. `step` is the transfer function of one instruction.
        """
        blocks, successors, predecessors = self._body(function)
        edges = predecessors if backward else successors
        arriving = dict.fromkeys(range(len(blocks)) if backward else [0], start)
        states: dict[Value, int] = {}
        work = set(arriving)
        while work:
            for index in sorted(work, reverse=backward):
                work.remove(index)
                state = arriving[index]
                for instruction in reversed(blocks[index]) if backward else blocks[index]:
                    states[instruction] = state
                    state = step(instruction, state)
                for other in edges[index]:
                    if other not in arriving or state & ~arriving[other]:
                        arriving[other] = arriving.get(other, 0) | state
                        work.add(other)
        return states

    def returns(self, function: Value) -> list[Value]:
        """The instructions by which a function returns."""
        ends = (block[-1] for block in self._body(function).instructions)
        return [end for end in ends if self._facts.module.opcode(end) == Opcode.RET]

    def _body(self, function: Value) -> _Body:
        if function not in self._bodies:
            module = self._facts.module
            numbers = {block: number for number, block in enumerate(module.blocks(function))}
            successors = [[numbers[to] for to in module.successors(block)] for block in numbers]
            predecessors: list[list[int]] = [[] for _ in numbers]
            for source, targets in enumerate(successors):
                for target in targets:
                    predecessors[target].append(source)
            instructions = [module.instructions(block) for block in numbers]
            self._bodies[function] = _Body(instructions, successors, predecessors)
        return self._bodies[function]
