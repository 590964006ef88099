"""`InputSearch` against targets written in Python, where a batch can be cut short at will."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muzz.runtime.protocol import COMPARISON, RESULT, RUN
from muzz.search.corpus import Corpus, Entry
from muzz.search.inputs.comparisons import Solver
from muzz.search.inputs.search import MOST_BATCH_COST, InputSearch


def log_of(comparisons):
    log = np.zeros(len(comparisons), COMPARISON)
    for index, (kind, left, right) in enumerate(comparisons):
        sides = [list(side.ljust(32, b"\0")) for side in (left, right)]
        log[index] = (index, kind, len(left), len(right), 0, *sides)
    return log


class Loop:
    """`target(data)` returns an edge, a number of threads and a list of comparisons."""

    def __init__(self, target, start, cost=2000, seed=1, **options):
        self.target, self.cost = target, cost
        self.corpus = Corpus()
        rng = np.random.default_rng(seed)
        self.search = InputSearch(self.corpus, rng, trace=self.trace, **options)
        self.runs, self.arena = np.zeros(4096, RUN), np.zeros(17 << 20, np.uint8)
        self.kept = {}
        self.made = []
        self.keep(start)

    def trace(self, data, _plan):
        return log_of(self.target(data)[2])

    def keep(self, data):
        edge, threads, _ = self.target(data)
        if edge not in self.kept:
            entry = Entry(data, np.array([edge], np.uint32), self.cost, 0, threads > 0, edge)
            self.kept[edge] = self.corpus.add(entry)

    def batch(self, most=4096):
        count = self.search.fill(self.runs, self.arena, 4096)
        results = np.zeros(min(count, most), RESULT)
        for result, run in zip(results, self.runs, strict=False):
            data = self.arena[run["input_offset"] :][: run["input_size"]].tobytes()
            result["path"], result["threads"], _ = self.target(data)
            result["cost"] = self.cost
            self.made.append(data)
            self.keep(data)
        self.search.observe(results)
        return count


def needles(data):
    return int(b"NEEDLE" in data), int(b"THREAD" in data), []


def checksum(data):
    if len(data) < 64:
        return 0, 0, []
    stored, computed = data[50:54], zlib.crc32(data[:8]).to_bytes(4, "big")
    return 1 + (stored == computed), 0, [(0, stored[::-1], computed[::-1])]


@pytest.mark.parametrize("most", [1, 3, 4096])
def test_trimming_keeps_path_and_threads_however_batches_are_cut(most):
    start = bytes(200) + b"NEEDLE" + bytes(300) + b"THREAD" + bytes(100)
    loop = Loop(needles, start)
    while len(loop.made) < 1000:
        loop.batch(most)
    entry = loop.corpus.entries[0]
    assert (entry.data, entry.trimmed) == (start, b"NEEDLETHREAD")


@pytest.mark.parametrize("most", [2, 4096])
def test_colouring_finds_a_field_among_equal_bytes(most):
    loop = Loop(checksum, bytes(4000))
    while len(loop.made) < 8000 and 2 not in loop.kept:
        loop.batch(most)
    assert 2 in loop.kept


def test_a_study_waits_until_a_run_can_be_traced():
    class Building(Loop):
        def trace(self, data, plan):
            return super().trace(data, plan) if len(self.made) > 300 else None

    loop = Building(checksum, bytes(range(64)))
    while len(loop.made) < 1000:
        loop.batch()
    assert 2 in loop.kept


def test_a_seed_decides_the_whole_search():
    made = []
    for seed in (1, 1, 2):
        loop = Loop(checksum, b"", seed=seed)
        while len(loop.made) < 3000:
            loop.batch()
        made.append(loop.made)
    assert made[0] == made[1] != made[2]


def test_lengths_grow_when_nothing_is_found_but_not_past_the_limit():
    loop = Loop(lambda _: (0, 0, []), b"", max_length=100)
    while len(loop.made) < 20_000:
        loop.batch()
    assert max(map(len, loop.made[:3000])) <= 64 < max(map(len, loop.made)) <= 100


@pytest.mark.parametrize("cost", [1_000_000, 500_000_000])
def test_a_slow_target_gets_small_batches(cost):
    loop = Loop(needles, b"NEEDLE, and more", cost)
    assert all(1 <= loop.batch() <= MOST_BATCH_COST // cost + 2 for _ in range(60))


integers = st.sampled_from([1, 2, 4, 8]).flatmap(
    lambda width: st.tuples(
        st.just(0),
        *[
            st.integers(-70, 70).map(lambda n: n.to_bytes(width, "little", signed=True))
            | st.binary(min_size=width, max_size=width)
        ]
        * 2,
    )
)
buffers = st.tuples(st.sampled_from([1, 2]), st.binary(max_size=32), st.binary(max_size=32))


@given(st.binary(max_size=20), st.lists(integers | buffers, max_size=6), st.integers(1, 300))
def test_no_log_makes_an_input_too_long(start, comparisons, max_length):
    data = start + b"".join(left for _, left, _ in comparisons)
    rng, solver = np.random.default_rng(0), Solver([], max_length)
    solver.note(data, log_of(comparisons))
    for edit in solver.edits(data, log_of(comparisons), 200, rng):
        assert len(edit.apply(data, rng)) <= max(max_length, len(data))


@given(st.data(), st.sampled_from([1, 2, 3, 4, 8]), st.sampled_from(["little", "big"]))
def test_any_field_is_given_the_other_operand(draw, width, order):
    before, after = draw.draw(st.binary(max_size=5)), draw.draw(st.binary(max_size=5))
    values = st.lists(st.integers(0, 256**width - 1), min_size=2, max_size=2, unique=True)
    seen, wanted = draw.draw(values)
    data = before + seen.to_bytes(width, order) + after
    log = log_of([(0, seen.to_bytes(8, "little"), wanted.to_bytes(8, "little"))])
    rng = np.random.default_rng(0)
    edited = [edit.apply(data, rng) for edit in Solver([], 100).edits(data, log, 2000, rng)]
    assert before + wanted.to_bytes(width, order) + after in edited
