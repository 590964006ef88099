"""Under default settings each bug of the suite is found and replays, and no twin is accused."""

import pytest
from support import build, fuzz, kinds, muzz

from benchmarks.suite.programs import SUITE, programs_in

each_program = pytest.mark.parametrize("program", programs_in(SUITE), ids=lambda each: each.name)


def budget(program):
    """With odds of 1 in `program.runs` a run, ten times as many miss once in 22,000 campaigns.

    The first runs of a campaign do not follow those odds, since they learn what threads share.
    """
    return 10 * program.runs + 50


@each_program
def test_the_bug_is_found(tmp_path, program):
    found = fuzz(build(program.source, *program.flags), tmp_path, runs=budget(program))
    assert (kinds(found).count(program.kind), found["unconfirmed_failures"]) == (1, [])
    [finding] = [each for each in found["findings"] if each["kind"] == program.kind]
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
