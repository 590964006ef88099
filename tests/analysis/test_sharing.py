"""No access that threads really share is missing from the scheduling-point candidates."""

from pathlib import Path

import pytest
from marks import header, marked_lines
from support import build

from benchmarks.paper import sharing
from muzz.analysis import solver
from muzz.analysis.sharing import Candidates
from muzz.build.program import prepare
from muzz.llvm.ir import Module
from muzz.llvm.kinds import Opcode

HERE = Path(__file__).parent
SOURCES = sorted((HERE / "sharing").iterdir())


def observe(source, level, folder):
    program = prepare(build(source, level, *header(source, "flags")))
    return sharing.observe_sharing(program, [[]], folder)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_what_threads_share_is_a_candidate(source, level, tmp_path):
    seen, missed = observe(source, level, tmp_path)
    assert {f"{source}:{line}" for line in marked_lines(source, "shared")} <= set(seen)
    assert missed == []


def test_giving_up_on_large_sets_misses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(solver, "_LARGEST_SET", 1)
    monkeypatch.setattr(solver, "_SMALL_SET", 1)
    assert observe(HERE / "sharing" / "disguises.c", "-O0", tmp_path).missed == []


def test_the_check_notices_an_analysis_that_forgets_thread_results(tmp_path, monkeypatch):
    monkeypatch.setattr("muzz.analysis.flows.Flows.thread_exit", lambda self, call: None)
    assert observe(HERE / "sharing" / "disguises.c", "-O0", tmp_path).missed


def candidate_lines(name):
    program = prepare(build(HERE / "scope" / name, "-O0"))
    with Module(program.toolchain.libllvm, program.bitcode.read_bytes()) as module:
        candidates = Candidates(module)
        lines = (HERE / "scope" / name).read_text().splitlines()
        return {
            lines[module.line(at) - 1].partition("//")[0].strip()
            for function in module.functions()
            for block in module.blocks(function)
            for at in module.instructions(block)
            if module.opcode(at) in (Opcode.LOAD, Opcode.STORE) and at in candidates
        }


def test_locked_accesses_are_candidates():
    assert "guarded++;" in candidate_lines("locks.c")


def test_private_accesses_are_not():
    assert candidate_lines("read_only_and_private.c") == {
        "step = state.limit = 4;",
        "*scratch = step;",
        "mine = state.limit;",
        "state.count++;",
        "int copy = state.count;",
    }
