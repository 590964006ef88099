"""Under default settings each bug of the suite is found and replays, and no twin is accused."""

import pytest
from support import build, fuzz, kinds, muzz

from benchmarks.suite.programs import SUITE, programs_in

each_program = pytest.mark.parametrize("program", programs_in(SUITE), ids=lambda each: each.name)


@each_program
def test_the_bug_is_found(tmp_path, program):
    options = ("--detect", program.kind, "--stop-on-finding")
    found = fuzz(build(program.source, *program.flags), tmp_path, *options, runs=2_000_000)
    assert (kinds(found), found["unconfirmed_failures"]) == ([program.kind], [])
    finding = found["findings"][0]
    assert (finding["replay"], finding["threaded"]) == ("exact", True)
    assert finding["file"].endswith(program.source.name)
    muzz("replay", finding["path"], status=1)


@each_program
def test_the_twin_is_not_accused(tmp_path, program):
    seeds = tmp_path / "seeds"
    seeds.mkdir()
    (seeds / "trigger").write_bytes(program.trigger or b"any")
    twin = build(program.source, *program.flags, "-DFIXED")
    clean = fuzz(twin, tmp_path / "out", "-i", seeds, runs=5000)
    assert (clean["findings"], clean["unconfirmed_failures"]) == ([], [])
    assert clean["threaded_runs"] > 0
