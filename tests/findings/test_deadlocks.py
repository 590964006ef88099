"""Deadlocks go by their cause, and not by where the other threads have come to a halt."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from support import build, fuzz, muzz, report

from muzz.findings import store
from muzz.findings.identifiers import id_of
from muzz.findings.model import Identity

LOST = "it would go on after one"
STAGES = Path(__file__).with_name("stages.c")


@pytest.mark.parametrize(
    ("faults", "functions"), [("late-get,watched", ["get"]), ("late-get,late-put", ["get", "put"])]
)
def test_a_lost_wakeup_is_one_finding_whichever_stage_it_halts(tmp_path, faults, functions):
    result = fuzz(build(STAGES), tmp_path, arguments=[faults], runs=1000)
    findings = [store.load(Path(each["path"])) for each in result["findings"]]
    assert sorted(each.place.function for each in findings) == functions
    assert all(LOST in each.summary for each in findings)


def test_tests_that_are_stuck_at_one_wait_for_different_reasons_do_not_hide_each_other(tmp_path):
    faults, out = ("late-get", "no-end", "no-answer,bystander"), tmp_path / "out"
    lines = (f"add_test({each} {build(STAGES)} {each})\n" for each in faults)
    (tmp_path / "CTestTestfile.cmake").write_text("".join(lines))
    muzz("test", "-o", out, "-s", 1, "-E", 200, tmp_path, status=1)
    result = report(out)
    assert len({name for test in result["tests"] for name in test["findings"]}) == len(faults)
    lost = [each for each in result["findings"] if LOST in each["summary"]]
    assert len(lost) == 1


def test_a_deadlock_that_an_earlier_release_stored_keeps_its_id(tmp_path):
    key = "deadlock|wait:stages.c:get:pthread_cond_wait(&queue->filled,&queue->lock);#0"
    (tmp_path / "known").write_text(id_of(key))
    options, arguments = ("--ignore", tmp_path / "known"), ["no-answer"]
    [ignored] = fuzz(build(STAGES), tmp_path / "out", *options, arguments=arguments, runs=1)[
        "ignored"
    ]
    finding = store.load(Path(ignored["path"]))
    old = replace(finding, id=id_of(key), identity=Identity(key, (key,)))
    muzz("replay", store.save(old, tmp_path / "kept"), status=1)
