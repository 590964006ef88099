"""The fast variant finds each kind of memory error by itself, and accuses no correct program."""

import re
from pathlib import Path

import pytest
from support import build

from muzz.build.program import prepare
from muzz.executor.target import Target
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Setup
from muzz.runtime.protocol import Outcome
from muzz.schedule.record import Schedule

SOURCE = Path(__file__).parent / "programs" / "errors.cpp"
CASES = dict(re.findall(r"^CASE\((\w+)\)(?:.*// (.*))?", SOURCE.read_text(), re.MULTILINE))
# The search makes some runs with a fake stack and some without. These errors need one or the other.
ONLY_WITH = {"stack-use-after-return": [True], "use-after-thread-exit": [False]}


@pytest.fixture(scope="module")
def pool():
    with ExecutorPool(prepare(build(SOURCE, "-fsized-deallocation")), Target()) as pool:
        yield pool


def trials(pool, name, fake_stacks=(False, True)):
    for setup in (FIBERS, Setup("fast")):
        for fake_stack in fake_stacks:
            yield pool.run(setup, name.encode(), Schedule(fake_stack=fake_stack))


@pytest.mark.parametrize("name", [name for name, expected in CASES.items() if expected])
def test_an_error_is_found_with_its_size_offset_and_history(pool, name):
    error, *extent = CASES[name].split()
    for trial in trials(pool, name, ONLY_WITH.get(error, (False, True))):
        assert (trial.seen.outcome, trial.seen.message) == (Outcome.MEMORY, error)
        (symptom,) = trial.symptoms
        assert symptom.place.file == str(SOURCE)
        if extent:
            size, offset = map(int, extent)
            assert re.search(rf"at offset {offset:,} of .* {size:,} bytes", symptom.summary)
        history = {trace.label: trace for trace in symptom.traces[1:]}
        if extent and error.startswith(("heap", "double", "bad")):
            assert history["allocated"].place.file == str(SOURCE)
            assert ("freed" in history) == (error in ("heap-use-after-free", "double-free"))


@pytest.mark.parametrize("name", [name for name, expected in CASES.items() if not expected])
def test_a_correct_program_passes_again_and_again(pool, name):
    for _ in range(2):
        assert [trial.seen.outcome for trial in trials(pool, name)] == [Outcome.OK] * 4


def test_a_lenient_run_lets_reads_pass_but_not_writes(pool):
    lenient = Schedule(lenient=True)
    assert pool.run(FIBERS, b"after_free", lenient).seen.outcome == Outcome.OK
    assert pool.run(FIBERS, b"heap_after", lenient).seen.outcome == Outcome.MEMORY
