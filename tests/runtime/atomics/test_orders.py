"""No stale read is made where anything at all orders the threads, and one is where nothing does."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import build, run

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.llvm.toolchain import find_toolchain
from muzz.runtime.protocol import DecisionKind, Level, Outcome, RunFlag
from muzz.schedule.plan import random_plans

SOURCE = Path(__file__).with_name("orders.cpp")
NAMES = re.findall(r"^CASE\((\w+)\)", SOURCE.read_text(), re.MULTILINE)
FAILING = re.findall(r"// fails\nCASE\((\w+)\)", SOURCE.read_text())
LIBRARY = """
void prebuilt_store(int *flag) { __atomic_store_n(flag, 1, __ATOMIC_RELEASE); }
int prebuilt_load(int *flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }
"""
RUNS = 1000


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prebuilt")
    library, clang = folder / "libflags.so", find_toolchain().clang
    run(clang, "-O1", "-shared", "-fPIC", "-x", "c", "-", "-o", library, input=LIBRARY)
    program = prepare(build(SOURCE, "-mcx16", "-w", library, f"-Wl,-rpath,{folder}"))
    with Executor(program, "fast", Target(timeout_ms=10_000)) as executor:
        executor.set_levels(program.sites.volatile(), Level.POINT)
        yield executor


def outcomes(executor, name, odds):
    """Those of the runs up to the first that fails."""
    runs = executor.runs[:RUNS]
    executor.inputs[0], runs["input_size"] = NAMES.index(name), 1
    runs["flags"] = RunFlag.CHECK | RunFlag.REUSE
    runs["plan"] = random_plans(np.random.default_rng(1), RUNS)
    runs["plan"]["odds"][:, [DecisionKind.STALE, DecisionKind.OVERTAKEN]] = odds
    found, made = set(), 0
    while made < RUNS and found <= {Outcome.OK}:
        count = executor.run_batch(RUNS - made)
        found |= set(executor.results["outcome"][:count].tolist())
        runs[:], made = np.roll(runs, -count), made + count
    return found


@pytest.mark.parametrize("name", [each for each in NAMES if each not in FAILING])
def test_ordered_threads_pass(executor, name):
    assert outcomes(executor, name, 200) == {Outcome.OK}


@pytest.mark.parametrize("name", FAILING)
def test_unordered_threads_fail_but_only_with_stale_reads(executor, name):
    assert outcomes(executor, name, 0) == {Outcome.OK}
    assert Outcome.CRASH in outcomes(executor, name, 200)
