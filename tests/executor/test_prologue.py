"""The search skips what main does before anything can vary, and no run can tell."""

from pathlib import Path

import numpy as np
import pytest
from support import build, fuzz, kinds, muzz

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Level, RunFlag
from muzz.schedule.plan import random_plans

SOURCE = Path(__file__).with_name("prologue.c")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "settings").write_text("fast")
    return tmp_path


def open_executor(folder, way):
    target = Target(arguments=(way,), directory=str(folder))
    return Executor(prepare(build(SOURCE)), "fast", target)


@pytest.mark.parametrize(
    ("way", "skips"),
    [
        *((way, True) for way in ("plain", "draws", "sleeps", "writes", "polls")),
        *((way, False) for way in ("keeps-a-file", "maps")),
    ],
)
def test_runs_end_as_they_do_from_the_start(folder, way, skips):
    with open_executor(folder, way) as search, open_executor(folder, way) as whole:
        search.skip_prologue()
        search.set_levels(slice(None), Level.POINT)
        codes = set()
        for index, plan in enumerate(random_plans(np.random.default_rng(1), 40)):
            data, flags = bytes([index % 3]), RunFlag.REUSE * (index % 2)
            seen = search.observe(data, plan=plan, flags=flags)
            again = whole.observe(data, seen.schedule)
            assert (again.code, again.diverged) == (seen.code, False)
            assert (seen.result["cost"] * 4 < again.result["cost"]) == skips
            codes.add(seen.code)
    assert len(codes) >= 6  # Three inputs, in either order of the threads.


def test_a_prologue_that_has_changed_is_run_whole(folder):
    with open_executor(folder, "plain") as search:
        search.skip_prologue()
        (folder / "settings").unlink()
        assert search.observe(b"").code == 7


def test_a_finding_after_it_replays(folder):
    out = folder / "out"
    found = fuzz(build(SOURCE), out, "--detect", "crash", arguments=["plain"], cwd=folder)
    assert (kinds(found), found["unconfirmed"]) == (["crash"], 0)
    muzz("replay", found["findings"][0]["path"], cwd=folder, status=1)
