"""Threads are switched wherever they can meet: in libc, the kernel, libraries and assembly."""

import re
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from support import build, fuzz, run

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.findings.store import load
from muzz.llvm.toolchain import find_toolchain
from muzz.runtime.protocol import Outcome, Threading
from muzz.schedule.plan import random_plans
from muzz.schedule.record import Schedule

SOURCE = Path(__file__).with_name("calls.c")
NAMES = re.findall(r"^CASE\((\w+)\)", SOURCE.read_text(), re.MULTILINE)
BY_INPUT = NAMES[:-2]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prebuilt")
    source, library = SOURCE.with_name("prebuilt.c"), folder / "libprebuilt.so"
    run(find_toolchain().clang, "-O1", "-shared", "-fPIC", source, "-o", library)
    return lambda *flags: build(SOURCE, library, f"-Wl,-rpath,{folder}", *flags)


def search(program, folder, runs):
    (folder / "seeds").mkdir()
    for number, name in enumerate(BY_INPUT):
        (folder / "seeds" / name).write_bytes(bytes([number]))
    report = fuzz(program, folder / "out", "-i", folder / "seeds", runs=runs)
    assert not report["unconfirmed_failures"]
    return report


def test_each_bug_is_found(program, tmp_path):
    # `closes_twice` needs two preemptions, and about 7,000 runs among so many inputs.
    report = search(program(), tmp_path, runs=50_000)
    findings = [load(Path(each["path"])) for each in report["findings"]]
    found = {(each.kind, BY_INPUT[each.input[0]]) for each in findings}
    assert found == set(re.findall(r"// (\w+)\nCASE\((\w+)\)", SOURCE.read_text()))
    [deadlock] = (each for each in findings if each.kind == "deadlock")
    assert "calls malloc in a signal handler" in deadlock.summary
    assert "calls strtok" in {step.action for each in findings for step in each.steps}


def test_the_twins_are_clean_and_the_library_is_named(program, tmp_path):
    report = search(program("-DFIXED"), tmp_path, runs=6000)
    assert (report["verdict"], report["prebuilt_libraries"]) == ("clean", ["libprebuilt.so"])


@pytest.mark.parametrize("case", ["spins_in_a_library", "counts_its_spins", "computes"])
def test_a_loop_in_a_library_is_preempted_only_if_it_spins_and_the_run_repeats(program, case):
    target = Target(arguments=(str(NAMES.index(case)),), timeout_ms=10_000)
    with Executor(prepare(program()), "fast", target) as fibers:
        first = fibers.observe(b"")
    with Executor(prepare(program()), "fast", target, Threading.REAL) as threads:
        again = threads.observe(b"", first.schedule)
    assert (first.outcome, again.outcome, again.diverged) == (Outcome.OK, Outcome.OK, False)
    assert first.result["order"] == again.result["order"]


def test_a_spin_that_earlier_runs_have_shown_yields_as_it_does_in_a_recorded_run(program):
    target = Target(arguments=(str(NAMES.index("spins_in_a_library")),), timeout_ms=10_000)
    plans = random_plans(np.random.default_rng(1), 40)
    with Executor(prepare(program()), "fast", target) as executor:
        executor.runs["plan"][: len(plans)] = plans
        assert executor.run_batch(len(plans)) == len(plans)
        orders = executor.results["order"][: len(plans)].tolist()
        assert orders == [executor.observe(b"", plan=plan).result["order"] for plan in plans]


@pytest.mark.parametrize("case", ["splits_words", "closes_twice", "locks_in_assembly"])
def test_a_schedule_of_format_1_has_none_of_these_points(program, case):
    with Executor(prepare(program()), "fast", Target()) as executor:

        def outcomes(schedule):
            data = bytes([NAMES.index(case)])
            plans = random_plans(np.random.default_rng(1), 200)
            runs = (executor.observe(data, schedule, plan=plan, follow_steps=0) for plan in plans)
            return {(seen.outcome, seen.schedule.format) for seen in runs}

        assert outcomes(Schedule()) == {(Outcome.OK, 2), (Outcome.CRASH, 2)}
        assert outcomes(replace(Schedule(), format=1)) == {(Outcome.OK, 1)}
