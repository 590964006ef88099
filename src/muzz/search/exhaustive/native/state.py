"""The tree of paths: the branches that wait, and what is covered at each state on their way."""

from typing import Annotated, Any

from muzz.search.compiled.machine import (
    array_at,
    compiled,
    fold_product,
    inlined,
    move_bytes,
    signed,
)
from muzz.search.exhaustive.layout import EVENT, NODE, PATH, REQUEST, TREE, Bound, Escape, Flag

Tree = Annotated[Any, TREE]

# Numba is much quicker with plain numbers than with enums.
LANES, TIMER, VALUE_MOVE = int(Bound.LANES), int(Bound.TIMER_LANE), int(Bound.VALUE_MOVE)
WRITES, MIGHT_WRITE, UNFORESEEN = int(Flag.WRITES), int(Flag.MIGHT_WRITE), int(Flag.UNFORESEEN)
WAITS, LOCKS, UNLOCKS = int(Flag.WAITS), int(Flag.LOCKS), int(Flag.UNLOCKS)
GLOBAL, PENDING = int(Flag.GLOBAL), int(Flag.PENDING)
TOO_LONG = int(Escape.LENGTH)
TIMED = 256
"""Beside the flags of a step and of its touches: it touches the clock."""

ROOT_KEY = 1
_MAX_EVENTS = int(Bound.MAX_EVENTS)


@inlined
def events_of(tree: Tree) -> Any:
    """Those of the trace in hand."""
    return array_at(tree.events, _MAX_EVENTS, EVENT)


@inlined
def paths_of(tree: Tree) -> Any:
    """With the room that is left for more."""
    return array_at(tree.paths, tree.path_room, PATH)


@compiled
def mix(key: int, value: int) -> int:
    """A hash that is never 0."""
    mixed = fold_product(key ^ 0x2D358DCCAA6C78A5, 0x1E3779B97F4A7C15) ^ value
    return fold_product(mixed, 0x20761D6478BD642F) | 1 << 62  # type: ignore[no-any-return]


@compiled
def slot_of(nodes: int, room: int, key: int) -> int:
    """Where a table of nodes has this key, or else would put it."""
    table, slot = array_at(nodes, room, NODE), key & (room - 1)
    while table[slot].key != 0 and table[slot].key != key:
        slot = (slot + 1) & (room - 1)
    return slot


@compiled
def covered_at(tree: Tree, key: int) -> int:
    """The lanes that the tree's table lists for a state."""
    nodes = array_at(tree.nodes, tree.node_room, NODE)
    return signed(nodes[slot_of(tree.nodes, tree.node_room, key)].covered)


@compiled
def cover(tree: Tree, key: int, lanes: int) -> None:
    """Adds to them."""
    if tree.node_count + 1 >= tree.node_room:
        tree.escapes |= TOO_LONG
        return
    node = array_at(tree.nodes, tree.node_room, NODE)[slot_of(tree.nodes, tree.node_room, key)]
    tree.node_count += node.key == 0
    node.key = key
    node.covered |= lanes


@compiled
def add_path(tree: Tree, position: int, guided: int, asleep: int) -> None:
    """Adds a path that leaves the trace in hand at a move, for so many moves of `tree.guide`."""
    length = position + guided
    if tree.path_count == tree.path_room or tree.move_count + length > tree.move_room:
        tree.escapes |= TOO_LONG
        return
    move_bytes(tree.moves + tree.move_count, tree.move.ctypes.data, position)
    move_bytes(tree.moves + tree.move_count + position, tree.guide.ctypes.data, guided)
    path = paths_of(tree)[tree.path_count]
    path.asleep, path.check, path.floor = asleep, tree.check[position], tree.floor
    path.start, path.forced, path.length = tree.move_count, position + 1, length
    path.holder = REQUEST if position < tree.floor else 0
    tree.path_count += 1
    tree.move_count += length


@compiled
def covered_before(tree: Tree, step: int) -> int:
    """The lanes that need no new branch in place of a step of the trace in hand."""
    return covered_at(tree, tree.key[tree.first_move[step]]) | 1 << signed(tree.lane[step])


@compiled
def enabled_before(tree: Tree, step: int) -> int:
    """The lanes that could have moved in place of it."""
    return signed(events_of(tree)[tree.first_event[step]].word)


@compiled
def branch(tree: Tree, step: int, guided: int, covered: int) -> None:
    """Adds a path that follows `tree.guide` in place of a step. What is `covered` is asleep."""
    position = tree.first_move[step]
    cover(tree, tree.key[position], covered | 1 << signed(tree.guide[0]))
    add_path(tree, position, guided, covered)


@compiled
def branch_to_each(tree: Tree, step: int, lanes: int, most: int) -> None:
    """Branches to at most so many of these lanes. The timer comes last."""
    for turn in range(1, LANES + 1):
        lane = turn % LANES
        if most and (lanes & enabled_before(tree, step)) >> lane & 1:
            covered = covered_before(tree, step)
            if not covered >> lane & 1:
                tree.guide[0] = lane
                branch(tree, step, 1, covered)
                most -= 1
