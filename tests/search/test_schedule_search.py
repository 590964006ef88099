"""The search of schedules keeps its aim among racy statistics, inputs and old interleavings."""

from collections import deque
from pathlib import Path

import numpy as np
from support import build, fuzz, kinds

from muzz.search.schedules.ageing import Ageing
from muzz.search.schedules.views import View

SOURCE = Path(__file__).with_name("diluted.c")


def test_racy_statistics_do_not_bury_a_bug_in_the_locking(tmp_path):
    options = "--strategy", "pos", "--detect", "crash", "--stop-on-finding"
    found = fuzz(build(SOURCE), tmp_path, *options, arguments=["pool"], runs=600)
    assert kinds(found) == ["crash"]


def test_a_value_that_takes_no_new_edge_gets_schedules(tmp_path):
    found = fuzz(build(SOURCE), tmp_path, "--stop-on-finding", arguments=["packet"], runs=10_000)
    assert kinds(found) == ["crash"]


def test_simple_rules_never_keep_random_plans_waiting():
    rules = deque([(site, 0, 0, 0, 0) for site in range(1, 41)])
    turns = View(1, agenda=rules).agenda_turns(200)
    assert (turns[0], turns.sum()) == (True, len(rules))
    assert not (turns[1:] & turns[:-1]).any()


def test_the_map_of_interleavings_never_fills():
    rng, ageing = np.random.default_rng(1), Ageing()
    interleavings = np.zeros(1 << 12, np.uint8)
    for batch in range(400):
        np.bitwise_or.at(interleavings, rng.integers(1 << 12, size=256), 1 << batch % 8)
        before = interleavings.copy()
        ageing.make_room(interleavings)
        assert batch > 20 or (interleavings == before).all()
        assert np.unpackbits(interleavings).mean() < 0.4
    assert np.unpackbits(interleavings).mean() > 0.2
