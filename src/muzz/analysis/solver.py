"""An inclusion-based (Andersen) points-to solver, field-sensitive by byte offset.

A *location* is a set of places in one object: `offset + k * stride` for every integer k, so
stride 0 is one field and stride 1 is anywhere in the object. A *node* holds a set of locations.

Everything that unseen code may reach has *escaped*, and the one location OUTSIDE stands for all
of it. A set that outgrows a limit is made to escape too. That loses precision, never a target,
and it keeps time and memory in proportion to the program.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from math import gcd
from typing import NamedTuple, TypeAlias

Node: TypeAlias = int
Place: TypeAlias = int  # The number of a location.

OUTSIDE: Place = 0
WORD = 8
# Offsets could grow for ever in a cycle such as `p = p + 1`. Past these, a location is "anywhere".
_MAX_SHIFTS = 3
_MAX_PLACES_IN_OBJECT = 32
# A set that holds more fields of one object than this holds "anywhere in the object" instead.
# Small sets are cheap, so they keep their precision.
_MAX_FIELDS_IN_SET = 4
_SMALL_SET = 8
# The limit on a set's size starts high and halves each time this many constraints have been
# applied. Small programs thus keep their precision, and large ones still finish.
_LARGEST_SET = 512
_WORK_PER_HALVING = 600_000


class Storage(Enum):
    """What an object is."""

    OUTSIDE = auto()
    GLOBAL = auto()
    # Stack, heap and thread-local objects: shared only if a pointer to them is.
    DYNAMIC = auto()
    CONSTANT = auto()
    FUNCTION = auto()
    # What a thread handle points to, which ties a join to its fork.
    THREAD = auto()


@dataclass(eq=False, slots=True)
class Object:
    """All the memory that one definition or one allocating instruction makes."""

    storage: Storage
    origin: int = 0
    escaped: bool = False
    places: dict[tuple[int, int], Place] = field(default_factory=dict)
    words: dict[int, Node] = field(default_factory=dict)
    strided_reads: dict[tuple[int, int], Node] = field(default_factory=dict)
    strided_writes: dict[tuple[int, int], Node] = field(default_factory=dict)

    @property
    def writable(self) -> bool:
        return self.storage is Storage.GLOBAL or self.storage is Storage.DYNAMIC


class Pointer(NamedTuple):
    """A node's locations, moved by `offset` plus any multiple of `stride`."""

    node: Node
    offset: int = 0
    stride: int = 0

    def moved(self, offset: int, stride: int = 0) -> "Pointer":
        return Pointer(self.node, self.offset + offset, gcd(self.stride, stride))

    def anywhere(self) -> "Pointer":
        return Pointer(self.node, 0, 1)


Rule: TypeAlias = Callable[[Iterable[Place]], None]


class Solver:
    """Solves the constraints. They may be added at any time, even by rules during solving."""

    def __init__(self, on_escape: Callable[[Object], None]) -> None:
        self._on_escape = on_escape
        self.locations: list[tuple[Object, int, int]] = [(Object(Storage.OUTSIDE, 0, True), 0, 1)]
        self._shifts_taken = [0]
        self.points: list[set[Place]] = []
        self._copies: defaultdict[Node, set[Node]] = defaultdict(set)
        self._rules: defaultdict[Node, list[Rule]] = defaultdict(list)
        self._pending: dict[Node, set[Place]] = {}
        self._loaded: dict[Pointer, Node] = {}
        self._stored: dict[Pointer, Node] = {}
        self._shifted: dict[Pointer, Node] = {}
        self._saturated: set[Node] = set()
        self._large: set[Node] = set()
        self._absorbed: set[Place] = set()
        self._work = 0
        self.outside = self.node()
        self._add(self.outside, {OUTSIDE})
        self.sink = self.node()  # What flows here escapes.
        self.watch(self.sink, self._escape)

    def node(self) -> Node:
        """A new, empty node."""
        self.points.append(set())
        return len(self.points) - 1

    def address(self, target: Object) -> Pointer:
        """A pointer to the start of an object."""
        node = self.node()
        self._add(node, {self._place(target, 0, 0, 0)})
        return Pointer(node)

    def assign(self, target: Node, source: Pointer | None) -> None:
        """target = source"""
        if source is not None:
            self._copy(self.materialize(source), target)

    def load(self, address: Pointer) -> Node:
        """The node of the word at `address`."""
        result = self._loaded.get(address)
        if result is None:
            result = self._loaded[address] = self.node()
            _, offset, stride = address

            def rule(places: Iterable[Place]) -> None:
                for place in places:
                    self._copy(self._cell(place, offset, stride, False), result)

            self.watch(address.node, rule)
        return result

    def store(self, address: Pointer, value: Pointer) -> None:
        """*address = value"""
        source = self._stored.get(address)
        if source is None:
            source = self._stored[address] = self.node()
            _, offset, stride = address

            def rule(places: Iterable[Place]) -> None:
                for place in places:
                    if place == OUTSIDE or self.locations[place][0].writable:
                        self._copy(source, self._cell(place, offset, stride, True))

            self.watch(address.node, rule)
        self.assign(source, value)

    def initialize(self, target: Object, offset: int, value: Pointer) -> None:
        """Put a pointer in an object before the program starts, even in a constant one."""
        self.assign(self._cell(self._place(target, 0, 0, 0), offset, 0, True), value)

    def materialize(self, pointer: Pointer) -> Node:
        """A node that holds the moved locations themselves."""
        node, offset, stride = pointer
        if not (offset or stride):
            return node
        result = self._shifted.get(pointer)
        if result is None:
            result = self._shifted[pointer] = self.node()
            self.watch(
                node,
                lambda places: self._add(result, {self._shift(p, offset, stride) for p in places}),
            )
        return result

    def watch(self, node: Node, rule: Rule) -> None:
        """Call `rule` with every location that is in the node, or comes to be."""
        self._rules[node].append(rule)
        if known := self.points[node].difference(self._pending.get(node, ())):
            rule(known)

    def objects(self, node: Node) -> set[Object]:
        """The objects that a node points into."""
        return {self.locations[place][0] for place in self.points[node]}

    def solve(self) -> None:
        """Propagate until nothing changes."""
        pending, add = self._pending, self._add
        while pending:
            # Nodes are made roughly in the order in which values flow.
            for node in sorted(pending):
                new = self._compact(node, pending.pop(node))
                if not new:
                    continue
                targets, rules = self._copies.get(node, ()), self._rules.get(node, ())
                self._work += len(targets) + len(rules) * len(new)
                for target in targets:
                    add(target, new)
                for rule in tuple(rules):
                    rule(new)

    def _add(self, node: Node, places: set[Place]) -> None:
        if node in self._saturated:
            node = self.sink
        points = self.points[node]
        new = places - points
        if not new:
            return
        points |= new
        if node in self._pending:
            self._pending[node] |= new
        else:
            self._pending[node] = new

    def _compact(self, node: Node, new: set[Place]) -> set[Place]:
        """Merges a node's locations into fewer, and returns those still to be propagated."""
        points = self.points[node]
        if node == self.sink:
            return new
        old = points - new
        if not points.isdisjoint(self._absorbed):
            points = points - self._absorbed | {OUTSIDE}
        if len(points) > _SMALL_SET or node in self._large:
            # The node stays large, or a cycle could bring back the fields that are merged here.
            self._large.add(node)
            counts = Counter(self.locations[place][0] for place in points)
            for target, count in counts.items():
                blurred = count > _MAX_FIELDS_IN_SET or target.places.get((0, 1)) in points
                if count > 1 and blurred and target.writable:
                    points = points.difference(target.places.values())
                    points.add(self._place(target, 0, 1, 0))
            if len(points) > max(_LARGEST_SET >> self._work // _WORK_PER_HALVING, _SMALL_SET):
                self._saturated.add(node)
                self._add(self.sink, points)
                points = {OUTSIDE}
        self.points[node] = points
        return points - old

    def _copy(self, source: Node, target: Node) -> None:
        targets = self._copies[source]
        if target not in targets:
            targets.add(target)
            if self.points[source]:
                self._add(target, self.points[source])

    def _escape(self, places: Iterable[Place]) -> None:
        for place in places:
            target = self.locations[place][0]
            if target.escaped:
                continue
            target.escaped = True
            self._copy(self._strided_cell(target, 0, WORD, False), self.sink)
            if target.writable:
                self._copy(self.outside, self._strided_cell(target, 0, WORD, True))
                self._absorbed.update(target.places.values())
            self._on_escape(target)

    def _place(self, target: Object, offset: int, stride: int, shifts: int) -> Place:
        place = target.places.get((offset, stride))
        if place is None:
            if stride != 1 and (shifts > _MAX_SHIFTS or len(target.places) > _MAX_PLACES_IN_OBJECT):
                return self._place(target, 0, 1, 0)
            place = target.places[offset, stride] = len(self.locations)
            self.locations.append((target, offset, stride))
            self._shifts_taken.append(shifts)
        return place

    def _shift(self, place: Place, offset: int, stride: int) -> Place:
        target, start, step = self.locations[place]
        if step == 1 or target.storage is Storage.FUNCTION or target.storage is Storage.THREAD:
            return place
        if target.escaped and target.writable:
            return OUTSIDE
        step = gcd(step, stride)
        start = (start + offset) % step if step else start + offset
        return self._place(target, start, step, self._shifts_taken[place] + 1)

    def _cell(self, place: Place, offset: int, stride: int, writing: bool) -> Node:
        """The node through which a word at a moved location is read or written."""
        target, start, step = self.locations[place]
        if target.escaped and (target.writable or place == OUTSIDE):
            return self.sink if writing else self.outside
        start += offset
        if step or stride:
            step = gcd(step, stride)
            if step % WORD:
                step = WORD
            return self._strided_cell(target, start % step // WORD * WORD, step, writing)
        start -= start % WORD
        cell = target.words.get(start)
        if cell is None:
            cell = target.words[start] = self.node()
            for (first, step), writer in target.strided_writes.items():
                if start % step == first:
                    self._copy(writer, cell)
            for (first, step), reader in target.strided_reads.items():
                if start % step == first:
                    self._copy(cell, reader)
        return cell

    def _strided_cell(self, target: Object, start: int, step: int, writing: bool) -> Node:
        # Readers and writers are kept apart, so that one indexed access does not merge all fields.
        own, opposite = target.strided_reads, target.strided_writes
        if writing:
            own, opposite = opposite, own
        cell = own.get((start, step))
        if cell is None:
            cell = own[start, step] = self.node()
            met = [node for word, node in target.words.items() if word % step == start]
            met += [n for (first, s), n in opposite.items() if (first - start) % gcd(s, step) == 0]
            for other in met:
                self._copy(*((cell, other) if writing else (other, cell)))
        return cell
