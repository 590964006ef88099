"""Cycles of locks under `muzz fuzz`, and the stacks by which suppressions know findings."""

import re
from pathlib import Path

import pytest
from support import build, fuzz, kinds, muzz

from muzz.findings.store import load

SOURCE = Path(__file__).with_name("programs") / "lock_order.cpp"
ASKED = ("--detect", "lock-order")


def test_a_cycle_has_whole_stacks_and_replays(tmp_path):
    [found] = fuzz(build(SOURCE), tmp_path, *ASKED, arguments=["cycle"], runs=20)["findings"]
    finding = load(Path(found["path"]))
    own = [[f.function for f in stack.frames if not f.folded] for stack in finding.stacks]
    assert [[name.partition("(")[0] for name in names] for names in own] == [
        *[["take", "forwards"]] * 2,
        *[["take", "backwards"]] * 2,
    ]
    assert re.search("T1 locks first .*and then second .*in forwards, and T2", finding.summary)
    muzz("replay", found["path"], status=1)


@pytest.mark.parametrize(("case", "options"), [("cycle", ()), ("gate", ASKED), ("renewed", ASKED)])
def test_what_is_no_finding(tmp_path, case, options):
    assert fuzz(build(SOURCE), tmp_path, *options, arguments=[case], runs=20)["findings"] == []


@pytest.mark.parametrize(
    ("rules", "expected"),
    [("thread:^main$", ["lock-order"]), ("deadlock:backwards", ["thread-leak"])],
)
def test_a_suppression_matches_any_frame(tmp_path, rules, expected):
    (tmp_path / "rules").write_text(rules)
    options = ("--detect", "lock-order,thread-leak", "--suppressions", tmp_path / "rules")
    report = fuzz(build(SOURCE), tmp_path / "out", *options, arguments=["leak"], runs=20)
    assert kinds(report) == expected
