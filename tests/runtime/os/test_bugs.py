"""A bug in each way of waiting, and in each thing that programs do, is found; its twin is clean."""

import re

import pytest
from cases import PROGRAMS, build_cases, furnish, snapshot
from repeating import assert_repeats
from support import build, fuzz, kinds, muzz

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.findings.store import load
from muzz.runtime.protocol import Outcome, Threading

RUNS = {"bugs_waiting.c": 30_000, "bugs_programs.c": 3000}


def fuzz_cases(source, folder, *flags):
    """One campaign with a starting input for each case. Returns the report and the names."""
    program, cases = build_cases(source, flags=flags)
    (folder / "seeds").mkdir()
    for name, data in cases.items():
        (folder / "seeds" / name).write_bytes(data)
    user = furnish(folder / "user")
    before = snapshot(user)
    report = fuzz(
        program, folder / "out", "-i", folder / "seeds", runs=RUNS[source], cwd=user, timeout=400
    )
    assert snapshot(user) == before
    assert not report["unconfirmed_failures"]
    return report, list(cases)


@pytest.mark.parametrize("source", RUNS)
def test_each_bug_is_found(source, tmp_path):
    report, names = fuzz_cases(source, tmp_path)
    found = {
        (finding["kind"], names[load(tmp_path / finding["path"]).input[0] % len(names)])
        for finding in report["findings"]
    }
    expected = re.findall(r"// (\w+)\nCASE\((\w+)\)", (PROGRAMS / source).read_text())
    assert len(expected) == len(names)
    assert set(expected) - found == set()
    assert {finding["replay"] for finding in report["findings"]} == {"exact"}


@pytest.mark.parametrize("source", RUNS)
def test_no_twin_has_a_finding(source, tmp_path):
    assert fuzz_cases(source, tmp_path, "-DFIXED")[0]["findings"] == []


@pytest.mark.parametrize(("flags", "expected"), [((), ["race"]), (("-DFIXED",), [])])
def test_an_uncontrolled_call_is_named_and_the_search_goes_on(flags, expected, tmp_path):
    program = build(PROGRAMS / "uncontrolled.c", *flags)
    done = muzz("fuzz", "-o", tmp_path, "-s", 1, "-E", 60, "--", program, status=len(expected))
    assert "cannot control semtimedop" in done.stdout + done.stderr
    assert kinds(fuzz(program, tmp_path, runs=1)) == expected


@pytest.mark.parametrize(("flags", "expected"), [((), ["race"]), (("-DFIXED",), [])])
def test_openmp(flags, expected, tmp_path):
    report = fuzz(build(PROGRAMS / "openmp.c", "-fopenmp", *flags), tmp_path, runs=1000)
    assert (kinds(report), report["unconfirmed_failures"]) == (expected, [])
    assert "TSAN_OPTIONS" not in muzz("report", tmp_path, status=None).stdout


def test_openmp_starts_up_once():
    program = prepare(build(PROGRAMS / "openmp.c", "-fopenmp", "-DFIXED"))
    for threading in (Threading.FIBERS, Threading.KERNEL):
        with Executor(program, "fast", Target(), threading) as executor:
            seen = executor.observe(b"")
            assert (seen.outcome, executor.setup["fork_early"]) == (Outcome.OK, 0)
            assert b"OMP: " not in seen.output


def test_openmp_repeats():
    assert_repeats(build(PROGRAMS / "openmp.c", "-fopenmp", "-DFIXED"), samples=3)
