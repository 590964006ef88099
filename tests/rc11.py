"""Axiomatic memory models, which list every outcome of a small program of atomic operations.

They share nothing with the runtime's model. Each tries every choice of the store that a read sees
and every modification order, and keeps the executions that meet the axioms.

`c11` is RC11 (Lahav et al., PLDI 2017) with two changes of C++20: only updates continue a release
sequence, and seq_cst order follows sb;hb;sb whatever the locations. `x86` is TSO under the usual
compilation, and `sc` is sequential consistency. `litmus.py` makes and encodes programs.
"""

from itertools import pairwise, permutations, product
from typing import NamedTuple

RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST = "relaxed", "acquire", "release", "acq_rel", "seq_cst"
ORDERS = {
    "load": (RELAXED, ACQUIRE, SEQ_CST),
    "store": (RELAXED, RELEASE, SEQ_CST),
    "exchange": (RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST),
    "compare": (RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST),
    "fence": (ACQUIRE, RELEASE, ACQ_REL, SEQ_CST),
}
LOCATIONS = 4
_ON_FAILURE = {RELEASE: RELAXED, ACQ_REL: ACQUIRE}


class Op(NamedTuple):
    """One operation. A `compare` is a strong compare-exchange."""

    kind: str
    order: str
    location: int = 0
    value: int = 0
    """What it writes. Locations begin as 0."""
    expected: int = 0


class Relation:
    """A relation on numbered events. Row `a` has a bit for each `b` that `a` is related to."""

    def __init__(self, rows):
        self.rows = list(rows)

    @classmethod
    def of(cls, size, pairs):
        rows = [0] * size
        for a, b in pairs:
            rows[a] |= 1 << b
        return cls(rows)

    def __or__(self, other):
        return Relation(a | b for a, b in zip(self.rows, other.rows, strict=True))

    def __and__(self, other):
        return Relation(a & b for a, b in zip(self.rows, other.rows, strict=True))

    def __sub__(self, other):
        return Relation(a & ~b for a, b in zip(self.rows, other.rows, strict=True))

    def __matmul__(self, other):
        """Composition, which the papers write with a semicolon."""
        rows = []
        for row in self.rows:
            reached, rest = 0, row
            while rest:
                reached |= other.rows[(rest & -rest).bit_length() - 1]
                rest &= rest - 1
            rows.append(reached)
        return Relation(rows)

    def inverse(self):
        size = len(self.rows)
        pairs = ((b, a) for a, row in enumerate(self.rows) for b in range(size) if row >> b & 1)
        return Relation.of(size, pairs)

    def optional(self):
        return Relation(row | 1 << a for a, row in enumerate(self.rows))

    def closure(self):
        rows = self.rows
        for via in range(len(rows)):
            rows = [row | rows[via] if row >> via & 1 else row for row in rows]
        return Relation(rows)

    def is_irreflexive(self):
        return not any(row >> a & 1 for a, row in enumerate(self.rows))

    def is_acyclic(self):
        return self.closure().is_irreflexive()


class _Execution:
    """A program's events with what each reads. An update is one event, and None the first value."""

    def __init__(self, threads, ops, sources):
        self.ops, self.size = ops, len(ops)
        pairs = list(product(range(self.size), repeat=2))
        self.same_thread = self.relation((a, b) for a, b in pairs if threads[a] == threads[b])
        self.sb = self.relation((a, b) for a, b in pairs if a < b) & self.same_thread
        accesses = [each for each, op in enumerate(ops) if op.kind != "fence"]
        self.same_location = self.relation(
            (a, b) for a, b in product(accesses, repeat=2) if ops[a].location == ops[b].location
        )
        self.values = {read: 0 if w is None else ops[w].value for read, w in sources.items()}
        self.failed = {
            each
            for each, op in enumerate(ops)
            if op.kind == "compare" and self.values[each] != op.expected
        }
        self.writes = [a for a in accesses if ops[a].kind != "load" and a not in self.failed]
        self.is_possible = self.failed.isdisjoint(sources.values())
        self.rf = self.relation((w, read) for read, w in sources.items() if w is not None)
        self.reads_first = self.only(read for read, w in sources.items() if w is None)
        self.R, self.W = self.only(sources), self.only(self.writes)
        self.F = self.only(set(range(self.size)) - set(accesses))

    def relation(self, pairs):
        return Relation.of(self.size, pairs)

    def only(self, events):
        return self.relation((each, each) for each in events)

    def with_order(self, *orders):
        return self.only(
            each
            for each, op in enumerate(self.ops)
            if (_ON_FAILURE.get(op.order, op.order) if each in self.failed else op.order) in orders
        )

    def coherence_orders(self):
        """Yields the final values, mo and rb for each modification order with atomic updates."""
        choices = (
            permutations(w for w in self.writes if self.ops[w].location == location)
            for location in range(LOCATIONS)
        )
        everything, seen_by = self.only(range(self.size)), self.rf.inverse()
        after_first = self.reads_first @ self.same_location @ self.W
        for orders in product(*choices):
            mo = self.relation(pair for order in orders for pair in pairwise(order)).closure()
            rb = (seen_by @ mo | after_first) - everything
            if (rb @ mo).is_irreflexive():
                yield tuple(self.ops[order[-1]].value if order else 0 for order in orders), mo, rb


def _c11(x):
    sc = x.with_order(SEQ_CST)
    releases, acquires = (x.with_order(each, ACQ_REL, SEQ_CST) for each in (RELEASE, ACQUIRE))
    sequence = x.W @ (x.rf @ x.W).closure().optional()
    sw = releases @ (x.F @ x.sb).optional() @ sequence @ x.rf @ (x.sb @ x.F).optional() @ acquires
    hb = (x.sb | sw).closure()
    fences = sc & x.F
    ordered = x.sb | x.sb @ hb @ x.sb | hb & x.same_location

    def allows(mo, rb):
        eco = (x.rf | mo | rb).closure()
        if not (hb.optional() @ eco).is_irreflexive():
            return False
        base = (sc | fences @ hb) @ (ordered | mo | rb) @ (sc | hb @ fences)
        return (base | fences @ (hb | hb @ eco @ hb) @ fences).is_acyclic()

    return allows


def _x86(x):
    sc = x.with_order(SEQ_CST)
    locked = x.R & x.W | x.only(x.failed) | sc & x.W
    buffered = (x.W - locked) @ x.sb @ (x.R - locked) - x.sb @ (locked | sc & x.F) @ x.sb
    preserved = (x.R | x.W) @ x.sb @ (x.R | x.W) - buffered
    return lambda mo, rb: (
        (x.sb & x.same_location | x.rf | mo | rb).is_acyclic()
        and (preserved | x.rf - x.same_thread | mo | rb).is_acyclic()
    )


def _sc(x):
    return lambda mo, rb: (x.sb | x.rf | mo | rb).is_acyclic()


MODELS = {"c11": _c11, "x86": _x86, "sc": _sc}


def outcomes(program, model="c11"):
    """What a program can do. It is a list of threads, each a list of `Op`s.

    An outcome has the value that each reading operation saw, in order, and then each location's.
    """
    threads = [number for number, thread in enumerate(program) for _ in thread]
    ops = [op for thread in program for op in thread]
    reads = [each for each, op in enumerate(ops) if op.kind not in ("store", "fence")]
    stores = [each for each, op in enumerate(ops) if op.kind not in ("load", "fence")]
    candidates = ([None, *(w for w in stores if ops[w].location == ops[r].location)] for r in reads)
    found = set()
    for sources in product(*candidates):
        x = _Execution(threads, ops, dict(zip(reads, sources, strict=True)))
        if x.is_possible and (x.sb | x.rf).is_acyclic():
            allows, seen = MODELS[model](x), tuple(x.values.values())
            for final, mo, rb in x.coherence_orders():
                if seen + final not in found and allows(mo, rb):
                    found.add(seen + final)
    return found
