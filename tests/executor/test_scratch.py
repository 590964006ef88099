"""A scratch folder goes away whenever muzz is killed."""

import sys
import time

import pytest
from support import run

KILLED_AT = """
import os, sys
from muzz.executor.scratch import Scratch

def hook(event, arguments):
    if event == sys.argv[1]:
        os.kill(os.getpid(), 9)

sys.addaudithook(hook)
scratch = Scratch(in_memory=False)
sys.audit("made")
"""


@pytest.mark.parametrize("moment", ["subprocess.Popen", "os.mkdir", "made"])
def test_a_kill_while_it_is_made_leaves_nothing(tmp_path, moment):
    run(sys.executable, "-c", KILLED_AT, moment, env={"TMPDIR": tmp_path}, status=-9)
    deadline = time.monotonic() + 20
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(tmp_path.iterdir())
