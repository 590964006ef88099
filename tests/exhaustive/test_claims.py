"""No program with a bug is called exhausted, nor one that does what the search cannot follow."""

import re
from pathlib import Path

import pytest
from support import build

from benchmarks.suite.programs import SUITE, programs_in
from exhaustive.exhausting import search
from muzz.search.exhaustive.layout import Escape

CASES = Path(__file__).with_name("cases.c")
OBSTACLES = {
    "spins_through_a_long_sleep": Escape.STALL,
    "sends_a_signal": Escape.SIGNAL,
    "sets_a_timer": Escape.SIGNAL,
    "forks": Escape.PROCESS,
    "cancels": Escape.CANCEL,
    "annotates": Escape.ANNOTATION,
    "starts_many_threads": Escape.THREADS,
    "runs_long": Escape.LENGTH,
}


def cases(sort):
    return re.findall(rf"^{sort}\((\w+)\)", CASES.read_text(), re.MULTILINE)


@pytest.mark.parametrize("case", cases("BUG"))
def test_a_rare_failure_is_reached(case):
    proof, _ = search(build(CASES), case)
    # Of two threads that both end the process, the search runs only one to its end.
    assert proof.escapes & (Escape.FAILED | Escape.ENDING * (case == "exits_first"))


@pytest.mark.parametrize("case", cases("ESCAPE"))
def test_what_escapes_withholds_the_claim(case):
    proof, _ = search(build(CASES), case)
    assert proof.escapes == OBSTACLES[case]


@pytest.mark.parametrize("case", cases("PROOF"))
def test_a_correct_program_is_exhausted(case):
    proof, is_suspect = search(build(CASES), case)
    assert (proof.is_finished, proof.escapes, is_suspect) == (True, 0, False)


@pytest.mark.parametrize("program", programs_in(SUITE), ids=lambda each: each.name)
def test_no_program_of_the_suite_is_exhausted(program):
    built = build(program.source, *program.flags)
    proof, is_suspect = search(built, data=program.trigger or b"")
    assert proof.is_open or proof.escapes or (is_suspect and program.kind == "race")
