"""Decides which accesses may conflict, and so may need a scheduling point.

Two accesses conflict if they may touch the same bytes of an object that two threads can reach,
one of them writes or frees, and one of them may run outside the main thread.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from math import gcd
from typing import NamedTuple

from muzz.analysis.facts import Access, Facts
from muzz.analysis.pointers import analyze_pointers
from muzz.analysis.solver import Node, Object, Storage
from muzz.llvm.ir import Module, Value

# The bytes that an access touches are a bit mask. Offsets wrap around at this many bytes, so
# distant fields of a larger object may be taken for each other, but no overlap is missed.
_PERIOD = 1024
_ALL = (1 << _PERIOD) - 1


class Conflicts(NamedTuple):
    """The accesses that may conflict, and the objects of ours that they may conflict on."""

    accesses: list[Access]
    objects: set[Object]


class Candidates:
    """The instructions that may need a scheduling point: all but those shown to need none.

    This is wider than the paper's scope. It keeps locked accesses, which can race with unlocked
    ones, accesses on either side of a fork or a join, and code that seems to be unreachable.
    `exported` names the symbols that code without bitcode may use.
    """

    def __init__(self, module: Module, exported: Collection[str] = ()) -> None:
        facts = analyze_pointers(module, exported)
        self.private = {access.instruction for access in facts.accesses} - conflicting(facts)

    def __contains__(self, instruction: object) -> bool:
        return instruction not in self.private


def conflicting(facts: Facts) -> set[Value]:
    """The reachable instructions that may conflict with another thread's, at any time."""
    found = conflicts(facts, facts.accesses).accesses
    if facts.may_have_threads():
        # An address that seems to come from nowhere was made in a way that we do not follow.
        points = facts.solver.points
        found += [a for a in facts.accesses if not (a.address and points[a.address.node])]
    return {access.instruction for access in found}


def shared_objects(facts: Facts) -> set[Object]:
    """The paper's TShareVar: the globals, the arguments of threads, and all that those point to."""
    solver = facts.solver
    found = {target for target in facts.values.globals if target.storage is Storage.GLOBAL}
    found = found.union(*(solver.objects(pointer.node) for pointer in facts.handed_over))
    frontier = found
    while frontier:
        places: set[int] = set()
        for target in frontier:
            for cell in (*target.words.values(), *target.strided_writes.values()):
                places |= solver.points[cell]
        frontier = {solver.locations[place][0] for place in places} - found
        found |= frontier
    return {target for target in found if target.writable and not target.escaped}


def conflicts(facts: Facts, accesses: list[Access]) -> Conflicts:
    """Those of `accesses` that may conflict with one of them, or with unseen code."""
    if not facts.may_have_threads():
        return Conflicts([], set())
    threaded, shared = facts.reachable(facts.thread_roots()), shared_objects(facts)
    # Accesses through one pointer node are judged together. A `use` numbers the four kinds of
    # access: 0 and 1 are the main thread's reads and writes, and 2 and 3 are any other thread's.
    groups: defaultdict[Node, list[tuple[Access, int, int]]] = defaultdict(list)
    for access in accesses:
        if access.address:
            node, offset, stride = access.address
            use = 2 * (access.function in threaded) + access.writes
            groups[node].append((access, use, _moved(_extent(access.size), offset, stride)))

    found: list[Access] = []
    touched: defaultdict[Object, list[int]] = defaultdict(lambda: [0] * 4)
    undecided = []
    for node, group in groups.items():
        locations = [facts.solver.locations[place] for place in facts.solver.points[node]]
        masks = [0] * 4
        for _, use, mask in group:
            masks[use] |= mask
        visible = [location for location in locations if location[0] in shared]
        for use, mask in enumerate(masks):
            if mask:
                for target, offset, stride in visible:
                    touched[target][use] |= _moved(mask, offset, stride)
        if any(is_unseen(target) for target, _, _ in locations):
            found += [access for access, _, _ in group]
        elif visible:
            undecided.append((group, visible, [use for use in range(4) if masks[use]]))

    rivals = {target: _rivals(*masks) for target, masks in touched.items()}
    for group, visible, uses in undecided:
        against = dict.fromkeys(uses, 0)
        for use in uses:
            for target, offset, stride in visible:
                against[use] |= _moved(rivals[target][use], -offset, stride)
        found += [access for access, use, mask in group if mask & against[use]]
    contended = {
        target
        for target, masks in touched.items()
        if any(own & rival for own, rival in zip(masks, rivals[target], strict=True))
    }
    return Conflicts(found, contended)


def is_unseen(target: Object) -> bool:
    """Whether code that we cannot see may read and write it, on any thread."""
    return target.storage is Storage.OUTSIDE or (target.escaped and target.writable)


def _rivals(main_reads: int, main_writes: int, reads: int, writes: int) -> tuple[int, ...]:
    """For each of the four kinds of access, the bytes on which it would conflict with another."""
    return writes, reads | writes, main_writes | writes, main_reads | main_writes | reads | writes


def _extent(size: int) -> int:
    return (1 << size) - 1 if 0 < size < _PERIOD else _ALL


def _moved(mask: int, offset: int, stride: int) -> int:
    """`mask`, moved by `offset` plus every multiple of `stride`."""
    if mask == _ALL or not mask:
        return mask
    if offset:
        mask = _rotated(mask, offset % _PERIOD)
    return _repeated(mask, gcd(stride, _PERIOD)) if stride else mask


def _rotated(mask: int, distance: int) -> int:
    return (mask << distance | mask >> (_PERIOD - distance)) & _ALL


@cache
def _repeated(mask: int, step: int) -> int:
    while step < _PERIOD:
        mask |= _rotated(mask, step)
        step *= 2
    return mask
