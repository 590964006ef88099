"""A forked child's crash ends the run, unless the program planned it."""

import re

import pytest
from cases import PROGRAMS, build_cases
from support import fuzz, kinds, muzz

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome, Threading

SOURCE = "dying_children.c"
EXPECTED = re.findall(r"// (\w+)\nCASE\((\w+)\)", (PROGRAMS / SOURCE).read_text())


@pytest.mark.parametrize(
    ("variant", "threading"), [*(("fast", each) for each in Threading), ("asan", Threading.REAL)]
)
def test_how_each_run_ends(variant, threading, tmp_path):
    program, cases = build_cases(SOURCE)
    target = Target(directory=str(tmp_path), timeout_ms=10_000)
    with Executor(prepare(program), variant, target, threading) as executor:
        for outcome, name in EXPECTED * 2:
            if threading == Threading.KERNEL and name == "the_parent_does_not_wait":
                continue
            seen = executor.observe(cases[name])
            assert (seen.outcome.name, seen.in_child) == (outcome, outcome != "OK"), name
            assert bool(seen.report) == (variant == "asan" and seen.outcome == Outcome.MEMORY)
    assert not any(tmp_path.iterdir())


def test_the_findings_are_in_the_childs_code(tmp_path):
    program, cases = build_cases(SOURCE)
    (tmp_path / "seeds").mkdir()
    for name, data in cases.items():
        (tmp_path / "seeds" / name).write_bytes(data)
    report = fuzz(program, tmp_path / "out", "-i", tmp_path / "seeds", "-t", 10_000, runs=30)
    assert (set(kinds(report)), report["unconfirmed_failures"]) == ({"crash", "memory"}, [])
    summaries = " ".join(finding["summary"] for finding in report["findings"])
    assert summaries.count("in a child process") == len(report["findings"])
    assert "follow_null" in summaries
    assert "use_freed_memory" in summaries
    muzz("replay", report["findings"][0]["path"], status=1)
