"""A failure that the user's own build does not have is muzz's fault, unless it is a true bug."""

from pathlib import Path

import pytest
from cases import build_cases
from support import needs_namespaces, run

from muzz.build.program import prepare
from muzz.executor.target import Target
from muzz.findings.executor_pool import FIBERS
from muzz.findings.model import Unconfirmed
from muzz.findings.triage import Triage
from muzz.schedule.record import Schedule

SOURCE = Path(__file__).with_name("unfaithful.c")


@needs_namespaces
@pytest.mark.parametrize(
    ("name", "kind", "is_our_fault"),
    [
        ("notices_muzz", "crash", True),
        ("deadlocks_under_muzz", "deadlock", True),
        ("assumes_an_order", "crash", False),
        ("reads_past_a_block", "memory", False),
        ("hides_its_crash", "crash", False),
    ],
)
def test_whose_fault_it_is(name, kind, is_our_fault):
    program, cases = build_cases(SOURCE)
    run(program, input=cases[name].decode())
    with Triage(prepare(program), Target(timeout_ms=10_000)) as triage:
        [result] = triage.examine(triage.pool.run(FIBERS, cases[name], Schedule()).seen, 0, 0)
    assert isinstance(result, Unconfirmed) == is_our_fault
    assert (result.finding if is_our_fault else result).kind == kind
    assert not is_our_fault or "cannot run this program faithfully" in result.reason
