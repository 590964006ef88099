"""The library's entry points. An `address` is that of a `TREE`."""

import numpy as np

from muzz.search.compiled.machine import array_at, compiled, move_bytes, signed
from muzz.search.exhaustive.layout import EVENT, GOES_ON, NODE, PATH, REQUEST, TRACE, TREE, Escape
from muzz.search.exhaustive.native.branching import (
    branch_on_races,
    branch_within_bound,
    follow_sleepers,
)
from muzz.search.exhaustive.native.ordering import order_steps, read_trace
from muzz.search.exhaustive.native.state import (
    LANES,
    ROOT_KEY,
    TOO_LONG,
    Tree,
    branch_to_each,
    cover,
    covered_at,
    mix,
    paths_of,
    slot_of,
)

_DIVERGED, _FAILED = int(Escape.DIVERGED), int(Escape.FAILED)
_EVENT_BYTES = EVENT.itemsize


@compiled
def _analyse(tree: Tree, index: int, paths: int, moves: int, has_failed: bool) -> None:
    path = array_at(paths, index + 1, PATH)[index]
    forced, expected = signed(path.forced), array_at(moves + path.start, path.length, np.uint8)
    follows = forced <= tree.length and (forced == 0 or tree.check[forced - 1] == path.check)
    for position in range(forced if follows else 0):
        follows &= tree.move[position] == expected[position]
    if not follows:
        tree.escapes |= _DIVERGED
        return
    tree.floor, tree.longest = path.floor, max(tree.longest, tree.length)
    if tree.bound >= 0:
        branch_within_bound(tree, forced)
        return
    start = max(tree.step_of[tree.event_of_move[forced - 1]], 0) if forced else 0
    order_steps(tree, start)
    horizon = follow_sleepers(tree, start, path.asleep)
    branch_on_races(tree, forced, start, horizon)
    if horizon == tree.taken_steps:
        tree.executions += 1
        if has_failed and horizon:  # What the other threads would have done next is not known.
            branch_to_each(tree, horizon - 1, -1, LANES)


def muzz_analyse(
    address: int, count: int, paths: int, moves: int, traces: int, events: int, made: int
) -> int:
    """Replaces the last `count` paths with their branches, if they are among the `made` ones.

    The other arguments are the arrays of a `muzz_exploration` that has copies of those paths.
    """
    tree = array_at(address, 1, TREE)[0]
    first = tree.path_count - count
    for index in range(made, count):
        paths_of(tree)[first + index - made] = paths_of(tree)[first + index]
    tree.path_count -= made
    tree.orders = tree.most_shuffles = 0
    for index in range(made):
        trace = array_at(traces, made, TRACE)[index]
        tree.escapes |= trace.escapes
        tree.met |= trace.met
        if not trace.escapes & ~GOES_ON:
            tree.events, tree.is_estimating = events + trace.start * _EVENT_BYTES, index == 0
            read_trace(tree, trace.count)
            _analyse(tree, index, paths, moves, trace.escapes & _FAILED != 0)
    return 0


@compiled
def _copy_paths(paths: int, count: int, source: int, destination: int) -> int:
    used = 0
    for path in array_at(paths, count, PATH):
        move_bytes(destination + used, source + path.start, signed(path.length))
        path.start = used
        used += path.length
    return used


def muzz_copy_paths(paths: int, count: int, source: int, destination: int) -> int:
    """Packs the moves of some paths into another array, and returns how many they are."""
    return _copy_paths(paths, count, source, destination)


def muzz_pack_moves(address: int, spare: int) -> int:
    """Drops the moves of the paths that have been run, and returns how many are left."""
    tree = array_at(address, 1, TREE)[0]
    tree.move_count = _copy_paths(tree.paths, tree.path_count, tree.moves, spare)
    move_bytes(tree.moves, spare, tree.move_count)
    return signed(tree.move_count)


def muzz_drop_held(address: int, holder: int) -> int:
    """Drops the paths that were lent to a worker."""
    tree = array_at(address, 1, TREE)[0]
    paths, count, tree.path_count = paths_of(tree), tree.path_count, 0
    for index in range(count):
        paths[tree.path_count] = paths[index]
        tree.path_count += paths[index].holder != holder
    return 0


def muzz_keep_nodes(address: int, new_nodes: int, new_room: int) -> int:
    """Moves to a new table, with those nodes that the tree's paths pass through."""
    tree = array_at(address, 1, TREE)[0]
    nodes, room, table = tree.nodes, tree.node_room, array_at(tree.nodes, tree.node_room, NODE)
    tree.nodes, tree.node_room, tree.node_count = new_nodes, new_room, 0
    for path in paths_of(tree)[: tree.path_count]:
        key = ROOT_KEY
        for move in array_at(tree.moves + path.start, path.forced, np.uint8):
            covered = table[slot_of(nodes, room, key)].covered
            if covered:
                cover(tree, key, covered)
            key = mix(key, move)
    return 0


def muzz_absorb(address: int, paths: int, count: int, moves: int, nodes: int, listed: int) -> int:
    """Adds some paths, less the requests that are covered already, and then some nodes."""
    tree = array_at(address, 1, TREE)[0]
    for path in array_at(paths, count, PATH):
        if path.holder == REQUEST:
            key, route = ROOT_KEY, array_at(moves + path.start, path.length, np.uint8)
            for position in range(path.forced - 1):
                key = mix(key, route[position])
            covered, lane = covered_at(tree, key), signed(route[path.forced - 1])
            if covered >> lane & 1:
                continue
            path.asleep |= covered
            cover(tree, key, path.asleep | 1 << lane)
        if tree.path_count == tree.path_room or tree.move_count + path.length > tree.move_room:
            tree.escapes |= TOO_LONG
            break
        move_bytes(tree.moves + tree.move_count, moves + path.start, signed(path.length))
        path.start, path.holder = tree.move_count, 0
        paths_of(tree)[tree.path_count] = path
        tree.path_count += 1
        tree.move_count += path.length
    for node in array_at(nodes, listed, NODE):
        cover(tree, node.key, node.covered)
    return 0


EXPORTS = (
    muzz_analyse,
    muzz_copy_paths,
    muzz_pack_moves,
    muzz_drop_held,
    muzz_keep_nodes,
    muzz_absorb,
)
