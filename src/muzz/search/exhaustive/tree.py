"""Python's side of the compiled search: the paths that are still to be run.

The deepest go first, and a state is forgotten once no path leads through it. So memory depends on
the length of a run and the size of a batch, and not on how many runs there have been.

A deadline may raise an exception anywhere, so each change that matters is one compiled call.
"""

import ctypes
import functools
from typing import Any, Self

import msgspec
import numpy as np

from muzz.executor.observation import Records
from muzz.search.compiled.library import EXPLORER, build_library
from muzz.search.exhaustive.layout import NODE, PATH, TREE, UNBOUNDED, Bound

# Only the pages that are used take memory. A search that fills either could never finish.
_PATH_ROOM, _MOVE_ROOM = 1 << 20, 128 << 20
# At worst, each step of a run adds a path as long as the run. This many moves may come of a batch.
_BATCH_GROWTH = 1 << 24
_LEAST_NODE_ROOM, _LEAST_GARBAGE = 1 << 12, 1 << 19


class Branches(msgspec.Struct, frozen=True):
    """A tree in the form that is stored and sent."""

    paths: bytes = np.zeros(1, PATH).tobytes()
    moves: bytes = b""
    nodes: bytes = b""
    bound: int = UNBOUNDED
    executions: int = 0
    escapes: int = 0
    met: int = 0
    longest: int = 0


_TALLIES = ("bound", "executions", "escapes", "met", "longest")


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(build_library(EXPLORER)))


def _call(name: str, *arguments: Any) -> int:
    numbers = (each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments)
    function = _library()[f"muzz_{name}"]
    function.restype = ctypes.c_int64
    return int(function(*map(ctypes.c_int64, numbers)))


class Tree:
    """With a `bound` it has every schedule with at most so many preemptions, and no reduction."""

    def __init__(self, branches: Branches) -> None:
        self._state = state = np.zeros((), TREE)
        self._paths, self._moves = np.empty(_PATH_ROOM, PATH), np.empty(_MOVE_ROOM, np.uint8)
        state["paths"], state["path_room"] = self._paths.ctypes.data, _PATH_ROOM
        state["moves"], state["move_room"] = self._moves.ctypes.data, _MOVE_ROOM
        self._tables: tuple[Records, ...] = (np.zeros(1, NODE),)
        state["nodes"], state["node_room"] = self._tables[0].ctypes.data, 1
        for name in _TALLIES:
            state[name] = getattr(branches, name)
        self._packed_moves = 0
        paths, moves = np.frombuffer(branches.paths, PATH), np.frombuffer(branches.moves, np.uint8)
        self._paths[: len(paths)], self._moves[: len(moves)] = paths, moves
        state["path_count"], state["move_count"] = len(paths), len(moves)
        if branches.nodes:
            self._absorb(Branches(paths=b"", nodes=branches.nodes))

    def __reduce__(self) -> tuple[type[Self], tuple[Branches]]:
        return type(self), (self._pack(self._listed()),)

    def __len__(self) -> int:
        """How many paths are left, with those that are lent."""
        return int(self._state["path_count"])

    def tally(self, name: str) -> int:
        """One of the numbers in `Branches`."""
        return int(self._state[name])

    @property
    def ready(self) -> int:
        """How many paths can be run here."""
        return int(np.count_nonzero(self._listed()["holder"] == 0))

    def escape(self, reasons: int) -> None:
        """Adds to the tally of `Escape`s."""
        self._state["escapes"] |= reasons

    def fill(self, exploration: Any, most: int) -> int:
        """Copies the next paths into a `muzz_exploration`, and counts them. They stay here too."""
        longest = self.tally("longest") or Bound.MAX_MOVES
        most = min(most, Bound.BATCH_PATHS, max(_BATCH_GROWTH // longest**2, 1))
        count = min(most, self._sort())
        batch = exploration["paths"][:count]
        _as_bytes(batch)[:] = _as_bytes(self._listed()[len(self) - count :])
        _call("copy_paths", batch, count, self._moves, exploration["moves"])
        exploration["event_count"] = 0
        return count

    def analyse(self, exploration: Any, count: int, made: int) -> float:
        """Takes the traces of a batch. Returns a guess at log2 of how many executions there are."""
        # A run adds at most two nodes for each of its steps.
        self._make_room(min(int(exploration["event_count"]), 2 * made * Bound.MAX_MOVES))
        arrays = (exploration[name] for name in ("paths", "moves", "traces", "events"))
        _call("analyse", self._state, count, *arrays, made)
        return float(max(self._state["orders"], self._state["most_shuffles"]))

    def lend(self, holder: int, share: int) -> "Tree | None":
        """A tree with one in `share` of the paths. They stay here too, until it is taken back."""
        ready = self._sort()
        if not ready:
            return None
        chosen = self._listed()[len(self) - ready :][::-share]
        paths = chosen.copy()
        chosen["holder"], paths["floor"] = holder, paths["forced"]
        return Tree(msgspec.structs.replace(self._pack(paths), executions=0))

    def take_back(self, holder: int, lent: "Tree | None") -> None:
        """Without a tree, the holder's work is lost, and is to be done again."""
        if lent is None:
            holders = self._listed()["holder"]
            holders[holders == holder] = 0
            return
        state, branches = self._state, lent._pack(lent._listed())
        state["escapes"] |= branches.escapes
        state["met"] |= branches.met
        state["longest"] = max(branches.longest, self.tally("longest"))
        self._absorb(branches)
        _call("drop_held", state, holder)
        state["executions"] += branches.executions

    def stored(self) -> Branches:
        """As it would be if every holder were lost."""
        paths = self._listed().copy()
        paths["holder"] = 0
        return self._pack(paths)

    def _listed(self) -> Records:
        return self._paths[: len(self)]

    def _sort(self) -> int:
        """Puts the paths that are `ready` last, and counts them. Requests stay in their order."""
        paths = self._listed()
        is_ready = paths["holder"] == 0
        order = np.argsort((paths["forced"] + 1) * is_ready, kind="stable")
        _as_bytes(paths)[:] = _as_bytes(paths).take(order)
        return int(np.count_nonzero(is_ready))

    def _pack(self, paths: Records) -> Branches:
        paths, moves = paths.copy(), np.empty(int(paths["length"].sum()), np.uint8)
        _call("copy_paths", paths, len(paths), self._moves, moves)
        self._make_room(0, collects=True)
        nodes = self._nodes()[self._nodes()["key"] != 0]
        return Branches(
            paths.tobytes(), moves.tobytes(), nodes.tobytes(), *map(self.tally, _TALLIES)
        )

    def _absorb(self, branches: Branches) -> None:
        paths, nodes = (
            np.frombuffer(branches.paths, PATH).copy(),
            np.frombuffer(branches.nodes, NODE),
        )
        paths["floor"] = 0
        self._make_room(len(paths) + len(nodes))
        moves = np.frombuffer(branches.moves, np.uint8)
        _call("absorb", self._state, paths, len(paths), moves, nodes, len(nodes))

    def _make_room(self, more: int, *, collects: bool = False) -> None:
        """Drops the nodes and moves that no path needs, if they are in the way of more nodes."""
        state = self._state
        if state["move_count"] > 2 * self._packed_moves + _LEAST_GARBAGE:
            spare = np.empty(int(state["move_count"]), np.uint8)
            self._packed_moves = _call("pack_moves", state, spare)
        needed = int(state["node_count"]) + more
        if collects or 4 * needed >= 3 * state["node_room"]:
            table = np.zeros(max(_LEAST_NODE_ROOM, 1 << (3 * needed // 2).bit_length()), NODE)
            self._tables = self._nodes(), table
            _call("keep_nodes", state, table, len(table))

    def _nodes(self) -> Records:
        return next(each for each in self._tables if each.ctypes.data == self._state["nodes"])


def _as_bytes(paths: Records) -> Records:
    """NumPy copies a struct field by field, which is many times slower."""
    return paths.view(f"V{PATH.itemsize}")
