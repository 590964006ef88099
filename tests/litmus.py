"""Small programs of atomic operations: classic ones, generated ones, and their form as an input.

One C program interprets them all, since preparing a program costs far more than running it.
"""

from pathlib import Path

import rc11
from rc11 import LOCATIONS, ORDERS, Op
from support import build

UNLISTED = 255
"""The exit status for an outcome that the input does not list."""

_THREADS, _STEPS, _STEP_BYTES = 4, 6, 6
_ORDER_NUMBERS = {"relaxed": 0, "acquire": 2, "release": 3, "acq_rel": 4, "seq_cst": 5}
_LETTERS = {"R": "load", "W": "store", "U": "exchange", "C": "compare", "F": "fence"}
_SUFFIXES = {"": "relaxed", "acq": "acquire", "rel": "release", "ar": "acq_rel", "sc": "seq_cst"}


def interpreter():
    """The built program. It exits with the index of its outcome in the input's list."""
    return build(Path(__file__).with_suffix(".c"))


def encode(program, outcomes):
    """The interpreter's input for a program, and a list of its outcomes as `rc11` gives them."""
    assert len(outcomes) <= UNLISTED
    data, reads = b"", 0
    for thread in program:
        steps = b""
        for op in thread:
            kind, order = 1 + list(ORDERS).index(op.kind), _ORDER_NUMBERS[op.order]
            steps += bytes([kind, order, op.location, op.value, op.expected, reads])
            reads += op.kind not in ("store", "fence")
        data += steps.ljust(_STEPS * _STEP_BYTES, b"\0")
    data = data.ljust(_THREADS * _STEPS * _STEP_BYTES, b"\0")
    rows = (bytes(each[-LOCATIONS:] + each[:-LOCATIONS]) for each in outcomes)
    return data + b"".join(row.ljust(_THREADS * _STEPS + LOCATIONS, b"\0") for row in rows)


def parse(text):
    """Reads a program such as "Wx Wy.rel | Ry.acq Rx". Each location's stores write 1, 2, 3..."""
    written = [0] * LOCATIONS

    def op(word):
        name, _, suffix = word.partition(".")
        kind, location = _LETTERS[name[0]], "xyzw".find(name[1:])
        written[location] += kind not in ("load", "fence")
        return Op(kind, _SUFFIXES[suffix], location, written[location])

    return [list(map(op, thread.split())) for thread in text.split("|")]


def generate(rng):
    """A program of 2 to 4 threads, from a `random.Random`.

    Operations drawn at random seldom do anything that an interleaving cannot. So each thread leads
    from one location to the next, round a ring, and further operations are scattered among those.
    """
    count = rng.randint(2, 4)
    places = rng.randint(2, count)
    # One program mostly keeps to one strength, or nearly all would have some relaxed link.
    strength = rng.choice([0.2, 0.5, 0.9])
    written = [0] * LOCATIONS

    def op(location, kinds=("load",) * 4 + ("store",) * 5 + ("exchange", "compare")):
        kind, expected = rng.choice(kinds), rng.randint(0, 1)
        written[location] += kind not in ("load", "fence")
        order = rc11.SEQ_CST if rng.random() < strength / 1.5 else rng.choice(ORDERS[kind])
        order = order if kind == "fence" or rng.random() < strength + 0.2 else rc11.RELAXED
        return Op(kind, order, location, written[location], expected)

    threads = [[op(i % places), op((i + 1) % places)] for i in range(count)]
    if count > 2 and rng.random() < 0.5:
        threads[rng.randrange(count)].pop()
    for _ in range(rng.randint(0, 4 - count)):
        thread = rng.choice(threads)
        thread.insert(rng.randint(0, len(thread)), op(rng.randrange(places)))
    for thread in threads:
        if len(thread) > 1 and rng.random() < 0.4:
            thread.insert(rng.randint(1, len(thread) - 1), op(0, ["fence"]))
    return threads
