"""The inputs worth keeping, and which of them to mutate next."""

import heapq
import math
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from muzz.search.cost import is_costly

Edges = npt.NDArray[np.uint32]

_NO_EDGES: Edges = np.zeros(0, np.uint32)
_PATH_SLOTS = 1 << 16
"""Paths are counted by their low 16 bits. A collision only makes one look more common."""


@dataclass(slots=True, eq=False)
class Entry:
    """An input, and what its first run showed. Costs are in about nanoseconds."""

    data: bytes
    edges: Edges = field(default_factory=_NO_EDGES.copy)
    """The edges taken. The corpus empties this once every one of them has a cheaper entry."""
    cost: int = 0
    steps: int = 0
    threaded: bool = False
    path: int = 0
    plan: Any = None
    """The `muzz_plan` under which it was found."""
    depth: int = 0
    """Generations since a starting input."""
    new_pairs: int = 0
    """How many pairs of sites it was the first to make communicate."""

    index: int = -1
    """Its place in `Corpus.entries`."""
    costly: bool = False
    """Its run takes far longer than the usual one, so its mutants and schedules wait longer."""
    covering: bool = False
    """It belongs to the cheap set of entries that takes every edge."""
    trimmed: bytes | None = None
    """A shorter input that takes the same path."""
    compared: bool = False
    """It has had its comparison stage."""
    colourings: int = 0
    """How often that stage was repeated with colouring."""
    turns: int = 0
    """How often it was selected for mutation."""
    runs: int = 0
    """How many of its mutants have been run."""
    spent: int = 0
    """What those runs cost."""
    children: int = 0
    """How many of its mutants were kept."""

    @property
    def favoured(self) -> bool:
        """Whether the search would lose an edge or a pair of sites without it."""
        return self.covering or self.new_pairs > 0

    @property
    def mutant_cost(self) -> int:
        """What making and running one more mutant is likely to cost."""
        # The mean cost so far, plus copying the input at 16 bytes a nanosecond, plus havoc.
        return (self.spent + self.cost) // (self.runs + 1) + len(self.data) // 16 + 200


class Selection(Protocol):
    """A policy for spending mutations on a corpus."""

    def next_turn(self, corpus: "Corpus") -> tuple[Entry, int]:
        """An entry of the corpus, which is not empty, and how many mutants to make of it."""


class Corpus:
    """The entries, in order of arrival."""

    def __init__(self, selection: Selection | None = None) -> None:
        self.entries: list[Entry] = []
        self.selection: Selection = selection or FairShare()
        self.mean_edges = 0.0
        self._mean_log_cost = 0.0
        self._edge_counts: list[int] = []
        self._path_hits = np.zeros(_PATH_SLOTS, np.int64)
        # Code that runs both with and without threads needs an entry that starts them.
        self._cheapest = (_CheapestEntries(), _CheapestEntries())
        # For each entry that is the cheapest for some edges: how many.
        self._edges_held: dict[int, int] = {}
        self._changes = 0

    def __len__(self) -> int:
        return len(self.entries)

    def add(self, entry: Entry, parent: Entry | None = None) -> Entry:
        """Keeps `entry`, with its own copies of `edges` and `plan`, and returns it."""
        entry.index = len(self.entries)
        entry.edges = np.array(entry.edges, np.uint32)
        entry.plan = None if entry.plan is None else entry.plan.copy()
        if parent is not None:
            entry.depth = parent.depth + 1
            parent.children += 1
        self.entries.append(entry)
        entry.costly = entry.index > 0 and is_costly(entry.cost, math.exp(self._mean_log_cost))
        self._mean_log_cost += (math.log1p(entry.cost) - self._mean_log_cost) / len(self.entries)
        self._edge_counts.append(len(entry.edges))
        self.mean_edges += (len(entry.edges) - self.mean_edges) / len(self.entries)
        self._compete(entry)
        return entry

    def select(self) -> tuple[Entry, int]:
        """The entry whose turn it is, and how many mutants it gets."""
        # Finding the cover visits every holder of an edge, so wait until a 16th have changed.
        if self._changes * 16 > len(self._edges_held):
            self.cover()
        entry, energy = self.selection.next_turn(self)
        entry.turns += 1
        return entry, energy

    def cover(self) -> list[Entry]:
        """Cheap entries that take every edge, and with threads every edge that was taken so."""
        self._changes = 0
        for index in self._edges_held:
            self.entries[index].covering = False
        plain, threaded = self._cheapest
        taken = np.zeros(len(plain.holder), np.bool_)
        chosen = []
        for cheapest in (threaded, plain):
            for edge, index in cheapest.rarest_first():
                if not taken[edge]:
                    entry = self.entries[index]
                    entry.covering = True
                    taken[entry.edges] = True
                    chosen.append(entry)
        return chosen

    def count_paths(self, paths: npt.NDArray[np.uint64]) -> None:
        """Notes the paths that mutants took. Of a large batch a sample is enough."""
        stride = len(paths) // 256 + 1
        np.add.at(self._path_hits, paths[::stride].astype(np.uint16), stride)

    def path_hits(self, entry: Entry) -> int:
        """About how many mutants, of any entry, have taken this entry's path."""
        return int(self._path_hits[entry.path % _PATH_SLOTS])

    def reach(self, entry: Entry) -> float:
        """How many edges it takes, against the average entry."""
        return (self._edge_counts[entry.index] + 1) / (self.mean_edges + 1)

    def relative_speed(self, entry: Entry) -> float:
        """How many of its mutants run in the time of the usual entry."""
        return math.exp(self._mean_log_cost) / entry.mutant_cost

    def _compete(self, entry: Entry) -> None:
        # The constants keep a few bytes or nanoseconds from deciding between small entries.
        price = float(entry.cost + 1000) * (len(entry.data) + 16)
        self._edges_held[entry.index] = 0
        losers = [entry.index]
        for cheapest in self._cheapest[: 1 + entry.threaded]:
            beaten = cheapest.challenge(entry, price)
            self._edges_held[entry.index] += len(beaten)
            for index, count in zip(*np.unique(beaten, return_counts=True), strict=True):
                if index < 0:
                    entry.covering = True
                else:
                    self._edges_held[int(index)] -= int(count)
                    losers.append(int(index))
        self._changes += self._edges_held[entry.index] > 0
        for index in losers:
            if self._edges_held.get(index) == 0:
                del self._edges_held[index]
                loser = self.entries[index]
                entry.covering |= loser.covering
                loser.covering = False
                loser.edges = _NO_EDGES


class _CheapestEntries:
    """For each edge, the cheapest entry that takes it."""

    def __init__(self) -> None:
        self.holder = np.zeros(0, np.int32)
        self._price = np.zeros(0, np.float64)
        self._takers = np.zeros(0, np.int32)

    def challenge(self, entry: Entry, price: float) -> npt.NDArray[np.int32]:
        """Gives `entry` the edges that it wins. Returns each one's last holder, or -1."""
        needed = int(entry.edges.max(initial=0)) + 1
        if needed > len(self.holder):
            extra = (0, max(needed, 2 * len(self.holder)) - len(self.holder))
            self.holder = np.pad(self.holder, extra, constant_values=-1)
            self._price = np.pad(self._price, extra, constant_values=np.inf)
            self._takers = np.pad(self._takers, extra)
        self._takers[entry.edges] += 1
        won = entry.edges[self._price[entry.edges] > price]
        beaten = self.holder[won]
        self.holder[won] = entry.index
        self._price[won] = price
        return beaten

    def rarest_first(self) -> list[tuple[int, int]]:
        """Edges and their holders. The entry that a rare edge needs brings many common ones."""
        edges = np.flatnonzero(self._takers)
        edges = edges[np.argsort(self._takers[edges], kind="stable")]
        return list(zip(edges.tolist(), self.holder[edges].tolist(), strict=True))


class FairShare:
    """Gives each entry a share of the cost in proportion to its weight, by stride scheduling.

    A turn takes O(log n). An entry's weight is read when it goes back into the queue, so a change
    in one needs no rebuilding.
    """

    TURN_COST = 4_000_000
    """Several times `BATCH_OVERHEAD`, and yet hundreds of entries get a turn in each second."""
    MOST_RUNS = 1024
    """A quarter of a full batch, so that a batch of quick runs draws on several entries."""

    def __init__(self) -> None:
        self._queue: list[tuple[float, int]] = []
        self._now = 0.0

    def next_turn(self, corpus: Corpus) -> tuple[Entry, int]:
        """See `Selection`."""
        for entry in corpus.entries[len(self._queue) :]:
            wait = 0 if entry.favoured else self._stride(corpus, entry) / 2
            wait += entry.costly * entry.cost / self.weight(corpus, entry)
            heapq.heappush(self._queue, (self._now + wait, entry.index))
        self._now, index = self._queue[0]
        entry = corpus.entries[index]
        heapq.heapreplace(self._queue, (self._now + self._stride(corpus, entry), index))
        return entry, self._energy(entry)

    def _energy(self, entry: Entry) -> int:
        # An entry's first turns are short, so that every entry of a new corpus soon has one.
        most = min(self.MOST_RUNS, 128 * (1 + entry.turns))
        return max(1, min(most, self.TURN_COST // entry.mutant_cost))

    def _stride(self, corpus: Corpus, entry: Entry) -> float:
        return self._energy(entry) * entry.mutant_cost / self.weight(corpus, entry)

    @staticmethod
    def weight(corpus: Corpus, entry: Entry) -> float:
        """The power schedule: the share of the search's time that an entry deserves."""
        weight = 8.0 if entry.favoured else 1.0
        weight *= (1 + entry.threaded) * (1 + min(entry.new_pairs, 4) / 2)
        weight *= min(3.0, max(0.25, corpus.reach(entry)))
        weight *= min(1.0 + entry.threaded, max(0.5, corpus.relative_speed(entry)))
        # Prefer entries whose mutants get kept, and whose path few other mutants take.
        weight *= ((1 + entry.children) / (1 + entry.turns)) ** 0.5
        return float(weight / (1 + corpus.path_hits(entry) / 64) ** 0.5)
