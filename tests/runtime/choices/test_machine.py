"""The search varies the processor count, the clock and random numbers, whenever they are read."""

from pathlib import Path

import numpy as np
import pytest
from support import build, fuzz, kinds, muzz

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.findings.store import load
from muzz.runtime.protocol import Outcome
from muzz.schedule.machine import PROCESSOR_COUNTS, PROCESSORS, random_machines
from muzz.schedule.plan import calm_plan

SOURCE = Path(__file__).with_name("machine.c")


@pytest.mark.parametrize(
    ("when", "bug", "need"),
    [
        ("late", "crowd", "the machine has 8 processors"),
        ("late", "dice", "certain random numbers"),
        ("prologue", "carry", "the clock is at 0.998 s past a whole second"),
        ("start-up", "thirds", "the machine has 3 processors"),
        ("start-up", "dice", "during start-up"),
    ],
)
def test_a_finding_names_the_value_that_it_needs(tmp_path, when, bug, need):
    found = fuzz(build(SOURCE), tmp_path, "--stop-on-finding", arguments=[when, bug], runs=5000)
    assert (kinds(found), found["unconfirmed"]) == (["crash"], 0)
    path = found["findings"][0]["path"]
    finding = load(Path(path))
    assert finding.first_run > 1
    assert len([each for each in finding.schedule.decisions if each.kind != "forced"]) == 1
    assert need in finding.switch.text
    assert "under its own schedule" in muzz("replay", path, status=1).stdout


def test_every_way_of_asking_gives_the_same_answer(tmp_path):
    target = Target(arguments=("late", "none"), directory=str(tmp_path))
    counts = (0, *PROCESSOR_COUNTS)
    machines = random_machines(np.random.default_rng(1), len(counts))
    with Executor(prepare(build(SOURCE)), "fast", target) as executor:
        for count, machine in zip(counts, machines, strict=True):
            plan, machine[PROCESSORS] = calm_plan(), count
            plan["machine"] = machine
            seen = executor.observe(b"", plan=plan)
            assert (seen.outcome, seen.output) == (Outcome.OK, b"%d\n" % (count or 4))
