"""The compiled mutators, which no bounds check protects."""

import ctypes
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run

from muzz.runtime.protocol import RUN
from muzz.search.compiled.library import MUTATORS, build_library
from muzz.search.inputs.havoc import CACHED_BYTES, Batch, Havoc, packed

CANARY = 0xA5
parents = st.binary(max_size=300) | st.from_regex(
    rb"([a-z ]{0,3}-?[0-9]{1,22}){1,5}", fullmatch=True
)
strings = st.lists(st.binary(max_size=80), max_size=4)
seeds = st.integers(0, 2**63 - 1)


def mutants(havoc, parent, capacity=256, count=4096, seed=1):
    runs, arena = np.zeros(count, RUN), np.zeros(CACHED_BYTES + capacity, np.uint8)
    batch = Batch(runs, arena, capacity)
    havoc.mutate(batch, parent, capacity, count, seed)
    places = runs[["input_offset", "input_size"]][: batch.count].tolist()
    return [arena[offset : offset + size].tobytes() for offset, size in places]


@given(parents, st.integers(1, 400), strings, strings, seeds)
def test_mutants_stay_within_their_capacity(parent, capacity, tokens, donors, seed):
    havoc = Havoc(tokens, tokens)
    for donor in donors:
        havoc.donors.append(donor)
    memory = np.full(capacity + 1024, CANARY, np.uint8)
    runs = np.zeros(1, RUN)
    batch = Batch(runs, memory[512:-512], capacity)
    for turn in range(300):
        batch.clear()
        havoc.mutate(batch, parent, capacity, 1, seed ^ turn)
        assert runs["input_size"][0] <= capacity
    assert set(memory[:512]) == set(memory[-512:]) == {CANARY}


@given(parents, st.integers(0, 40), strings, seeds)
def test_the_harness_entry_point_stays_within_its_capacity(parent, spare, tokens, seed):
    mutate = ctypes.CDLL(str(build_library(MUTATORS))).muzz_mutate
    mutate.argtypes = [*[ctypes.c_int64] * 4, ctypes.c_char_p]
    size, capacity = len(parent), len(parent) + spare + 1
    memory = np.full(capacity + 1024, CANARY, np.uint8)
    memory[512 : 512 + size] = np.frombuffer(parent, np.uint8)
    table = packed(tokens) if tokens else None
    for turn in range(300):
        size = mutate(memory.ctypes.data + 512, size, capacity, seed ^ turn, table)
        assert 0 <= size <= capacity
    assert set(memory[:512]) == set(memory[-512:]) == {CANARY}


def test_a_seed_decides_the_mutants_and_old_bytes_in_the_arena_do_not():
    havoc = Havoc([b"token"], [])
    havoc.donors.append(b"another input, 12 bytes and more")
    outputs = []
    for stale, seed in ((0, 5), (255, 5), (0, 6)):
        runs, arena = np.zeros(4096, RUN), np.full(1 << 20, stale, np.uint8)
        havoc.mutate(Batch(runs, arena, 200), b"\x09 size=100; and a tail", 200, 4096, seed)
        outputs.append(arena[: runs["input_size"].sum()].tobytes())
    assert outputs[0] == outputs[1] != outputs[2]


@pytest.mark.parametrize(
    "wanted",
    [
        lambda data: b"DICTIONARY" in data,
        lambda data: b"\xef\xbe\xad\xde" in data,
        lambda data: b"\xde\xad\xbe\xef" in data,
        lambda data: data.startswith(b"\x04abcd") and data.endswith(b"DONOR"),
        lambda data: data == b"\x04abcd n=998;",
        lambda data: data.count(b"cd") > 8,
        lambda data: data[:1] == b"\x07" and data[1:5] == b"abcd" and data[8:] == b" n=499;",
    ],
    ids=["token", "constant", "other byte order", "splice", "number", "repeat", "record"],
)
def test_havoc_reaches(wanted):
    havoc = Havoc([b"DICTIONARY"], [b"\xef\xbe\xad\xde"])
    havoc.donors.append(b"the tail is of the DONOR")
    made = (mutants(havoc, b"\x04abcd n=499;", seed=seed) for seed in range(30))
    assert any(wanted(data) for batch in made for data in batch)


def test_few_mutants_equal_their_parent():
    parent = bytes(range(40))
    assert mutants(Havoc([], []), parent).count(parent) < 4096 // 100


def test_a_batch_of_long_inputs_ends_when_the_cache_is_full():
    made = mutants(Havoc([], []), bytes(100_000), capacity=200_000)
    assert sum(map(len, made[:-1])) <= CACHED_BYTES < sum(map(len, made))


def test_a_cached_library_needs_neither_numba_nor_clang():
    build_library(MUTATORS)
    script = (
        "import sys; from muzz.search.inputs.search import Havoc; Havoc([], []); "
        "print('numba' in sys.modules)"
    )
    done = run(sys.executable, "-c", script, env={"PATH": "", "MUZZ_CLANG": "absent"})
    assert done.stdout == "False\n"
