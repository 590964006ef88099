"""No program with a bug is called exhausted, nor one that does what the search cannot follow."""

import re
from pathlib import Path

import pytest
from support import build, build_text, run

from benchmarks.suite.programs import SUITE, programs_in
from exhaustive.exhausting import search
from muzz.llvm.toolchain import find_toolchain
from muzz.search.exhaustive.layout import Escape

CASES = Path(__file__).with_name("cases.c")
OBSTACLES = {
    "spins_through_a_long_sleep": Escape.STALL,
    "buffers_a_volatile_store": Escape.UNTRIED_LOAD,
    "buffers_a_store_in_assembly": Escape.UNTRIED_LOAD,
    "sends_a_signal": Escape.SIGNAL,
    "sets_a_timer": Escape.SIGNAL,
    "forks": Escape.PROCESS,
    "cancels": Escape.CANCEL,
    "reads_a_name": Escape.NAME,
    "sets_a_priority": Escape.PRIORITY,
    "deletes_an_unused_key": Escape.KEY,
    "leaves_main_first": Escape.MAIN_LEAVES,
    "annotates": Escape.ANNOTATION,
    "starts_before_main": Escape.START_UP,
    "starts_many_threads": Escape.THREADS,
    "runs_long": Escape.LENGTH,
}
RACES_WITH_CALLS = ("sets_up_late",)


def cases(sort):
    return re.findall(rf"^{sort}\((\w+)\)", CASES.read_text(), re.MULTILINE)


@pytest.mark.parametrize("case", cases("BUG"))
def test_a_rare_failure_is_reached(case):
    proof, _ = search(build(CASES), case)
    # Of two threads that both end the process, the search runs only one to its end.
    # A race with a call is for the search for a witness to report.
    expected = Escape.RACE if case in RACES_WITH_CALLS else Escape.FAILED
    assert proof.escapes & (expected | Escape.ENDING * (case == "exits_first"))


@pytest.mark.parametrize("case", cases("ESCAPE"))
def test_what_escapes_withholds_the_claim(case):
    proof, _ = search(build(CASES), case)
    assert proof.escapes == OBSTACLES[case]


@pytest.mark.parametrize("case", cases("PROOF"))
def test_a_correct_program_is_exhausted(case):
    proof, is_suspect = search(build(CASES), case)
    assert (proof.is_finished, proof.escapes, is_suspect) == (True, 0, False)


CALLED_BACK = """
#include <pthread.h>
#include <stdlib.h>
void call(void (*)(void));
static int compare(const void *one, const void *other) { return *(int *)one - *(int *)other; }
static void *sort(void *none) { return qsort((int[]){2, 1}, 2, sizeof(int), compare), none; }
static pthread_t thread;
static void start(void) { pthread_create(&thread, NULL, sort, NULL); }
static void start_and_join(void) { start(), pthread_join(thread, NULL); }
int main(int count, char **arguments) { call(count > 1 ? start : start_and_join); }
"""


def test_only_a_library_that_runs_beside_threads_withholds_the_claim(tmp_path):
    source, library = tmp_path / "call.c", tmp_path / "libcall.so"
    source.write_text("void call(void (*back)(void)) { back(); }")
    run(find_toolchain().clang, "-shared", "-fPIC", source, "-o", library)
    program = build_text(CALLED_BACK, library)
    assert search(program)[0].escapes == 0
    assert search(program, "returns to the library")[0].escapes == Escape.LIBRARY


@pytest.mark.parametrize("program", programs_in(SUITE), ids=lambda each: each.name)
def test_no_program_of_the_suite_is_exhausted(program):
    built = build(program.source, *program.flags)
    proof, is_suspect = search(built, data=program.trigger or b"")
    assert proof.is_open or proof.escapes or (is_suspect and program.kind == "race")
