"""What a real search shows while it runs and when it ends, and the reports of what it found."""

import contextlib
import json
import os
import pty
import re
import subprocess

import pytest
from support import PROGRAMS, build, muzz

PROGRAM = PROGRAMS / "deadlock" / "opposite_transfers.c"


def on_a_terminal(*command):
    """All that a command writes to a terminal of 100 columns."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LC_ALL": "C.UTF-8"}
    shown = bytearray()
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        # Reading fails once the last writer has gone.
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):  # noqa: PTH123
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


def test_a_terminal_gets_a_dashboard_and_keeps_its_cursor(tmp_path):
    shown = on_a_terminal(
        "muzz",
        "fuzz",
        "-o",
        tmp_path,
        "--strategy",
        "pos",
        "-V",
        "1",
        "--",
        build(PROGRAM, "-DFIXED"),
    )
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown)
    assert "muzz: opposite_transfers" in text
    assert re.search(r"Speed +[1-9][\d,]* runs a second", text)
    assert re.search(r"Coverage +[1-9]\d* of \d+ edges", text)
    assert "100% start threads" in text
    assert "No findings in" in text
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")


def test_a_log_gets_plain_lines(tmp_path):
    done = muzz(
        "fuzz", "-o", tmp_path, "--strategy", "pos", "-V", 1.5, "--", build(PROGRAM, "-DFIXED")
    )
    assert re.search(r"runs, [\d,]+/s; \d+ of \d+ edges.* 100% threaded; no findings", done.stderr)
    assert "\x1b" not in done.stdout + done.stderr


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    out = tmp_path_factory.mktemp("found")
    options = "-o", out, "-s", 1, "-E", 20_000, "--stop-on-finding"
    return out, muzz("fuzz", *options, "--", build(PROGRAM), status=1)


def test_the_search_ends_with_the_explanation(found):
    out, done = found
    assert done.stderr.count("Found deadlock-") == 1
    waits = done.stdout.partition("Who waits")[2].partition("\n\n")[0]
    assert len(re.findall(r"opposite_transfers.c:\d+  pthread_mutex_lock", waits)) == 4
    assert f"muzz replay {out}/findings/deadlock-" in done.stdout


def test_the_other_forms_of_a_real_finding(found):
    out, _ = found
    [run] = json.loads(muzz("report", out, "--format", "sarif").stdout)["runs"]
    [result] = run["results"]
    assert {"T1", "T2"} <= {flow["id"] for flow in result["codeFlows"][0]["threadFlows"]}
    assert "pthread_mutex_lock" in muzz("report", out, "--format", "junit").stdout
    assert "pthread_mutex_lock" in muzz("report", out, "--format", "html").stdout
