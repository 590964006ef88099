"""A bug that needs weak memory is explained, shrunk, replayed and checked like any other."""

import pytest
from support import PROGRAMS, build, fuzz, kinds, muzz, require

DEQUE = PROGRAMS / "crash" / "deque_take_unfenced.c"
QUEUE = PROGRAMS / "crash" / "queue_link_overtaken.c"


def line_of(source, text):
    lines = source.read_text().splitlines()
    return f"{source.name}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


@pytest.fixture(scope="module")
def deque(tmp_path_factory):
    [finding] = fuzz(build(DEQUE), tmp_path_factory.mktemp("out"), runs=500)["findings"]
    return finding


def test_a_missing_fence_is_named(deque):
    load, steal = line_of(DEQUE, "int first = "), line_of(DEQUE, "if (first < end")
    needs = deque["weak_memory"]
    assert needs["reorderings"] == [
        f"main's load of top at {load} sees its old value, 0, "
        f"and misses T1's store of 1 at {steal}."
    ]
    assert needs["changes"] == [f"a seq_cst fence before the load of top at {load}"]
    assert needs["on_x86"] and needs["clean_runs"] > 1000
    told = " ".join(muzz("replay", deque["path"], status=1).stdout.split())
    assert "atomically reads top (0), though T1 has already stored 1" in told
    assert "It can happen on x86 too" in told
    assert f"To forbid it, use {needs['changes'][0]}." in told


def test_the_fence_is_accepted_as_a_fix(deque):
    muzz("replay", deque["path"], "--", build(DEQUE, "-DFIXED"), status=0)


def test_gdb_stops_at_the_failure(deque):
    require("gdb")
    text = muzz("replay", deque["path"], "--gdb", input="quit\n", status=1).stdout
    assert "assert(earlier == 0)" in text.partition("muzz: stopped at the failure")[2]


def test_a_missing_order_is_named_and_x86_does_not_need_it(tmp_path):
    [finding] = fuzz(build(QUEUE), tmp_path / "c11", runs=500)["findings"]
    swap, needs = line_of(QUEUE, "atomic_exchange"), finding["weak_memory"]
    [sentence] = needs["reorderings"]
    assert "is overwritten by" in sentence
    assert needs["changes"] == [f"acq_rel order on the update of tail at {swap}"]
    assert needs["on_x86"] is False
    assert kinds(fuzz(build(QUEUE), tmp_path / "x86", "--memory-model", "X86", runs=2000)) == []


def test_sequential_consistency_has_no_store_buffering(tmp_path):
    assert kinds(fuzz(build(DEQUE), tmp_path, "--memory-model", "sc", runs=2000)) == []
    refused = muzz("fuzz", "-o", tmp_path, "--memory-model", "arm", "--", build(DEQUE), status=2)
    assert "choose from c11, x86, sc" in refused.stderr
