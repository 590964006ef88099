"""Findings replay where address randomisation cannot be turned off."""

from pathlib import Path

import pytest
from support import PROGRAMS, build, kinds, report, run


@pytest.mark.parametrize("name", ["deadlock/address_order.c", "crash/aba_malloc.c"])
def test_a_bug_that_depends_on_addresses_replays(tmp_path, name):
    confined = build(Path(__file__).with_name("container.c"))
    assert run(confined, "setarch", "-R", "true", status=None).returncode == 1
    kind = Path(name).parent.name
    options = ("-o", tmp_path, "-s", 1, "-E", 20_000, "--detect", kind, "--stop-on-finding")
    run(confined, "muzz", "fuzz", *options, "--", build(PROGRAMS / name), status=1)
    found = report(tmp_path)
    assert (kinds(found), found["unconfirmed"]) == ([kind], 0)
    for _ in range(2):
        run(confined, "muzz", "replay", found["findings"][0]["path"], status=1)
