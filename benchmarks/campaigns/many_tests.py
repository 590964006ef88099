"""How `muzz test` grows with the number of tests."""

import ctypes
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.fuzzers import scratch_folder
from benchmarks.results import Result
from benchmarks.targets.compilers import tool
from muzz.campaign.folder.reader import read_campaign
from muzz.errors import MuzzError

SOURCE = Path(__file__).parents[1] / "harnesses" / "many_tests.cpp"
_PR_SET_CHILD_SUBREAPER = 36


def measure_tests(counts: Sequence[int]) -> Result:
    columns = ["Tests", "With threads", "Runs", "Seconds", "CPU seconds", "MB"]
    result = Result("tests", "muzz test on many quick tests", columns)
    with scratch_folder() as folder:
        program = folder / "many_tests"
        flags = ["-std=c++17", "-O1", "-pthread", "-lgtest", "-lgtest_main", "-o", program]
        subprocess.run([tool("muzz-c++", "muzz"), SOURCE, *flags], check=True)
        _search(program, 1, folder / "prepared")
        for count in counts:
            began = time.monotonic()
            processor, most_bytes = _search(program, count, folder / str(count))
            seconds = time.monotonic() - began
            campaign = read_campaign(folder / str(count))
            threaded = sum(test.totals.threaded_runs > 0 for test in campaign.tests)
            figures = campaign.totals.runs, seconds, processor, most_bytes // 10**6
            result.add(len(campaign.tests), threaded, *figures)
    result.notes.append(
        "One GoogleTest program, after preparing, with one worker and the default budget. "
        "Memory is that of the largest process."
    )
    return result


def _search(program: Path, count: int, out: Path) -> tuple[float, int]:
    """The processor time of all its processes, and the memory of the largest."""
    # muzz kills the program's workers without waiting for them, so they have to come to us.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command = [tool("muzz", "muzz"), "test", "-o", out, "-s", "1", "--", program]
    environment = os.environ | {"TESTS": str(count)}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        errors = process.stderr.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise MuzzError(f"muzz test did not find the tests clean:\n{errors}")
    usages = [usage]
    with suppress(ChildProcessError):
        while True:
            usages.append(os.wait4(-1, 0)[2])
    seconds = sum(each.ru_utime + each.ru_stime for each in usages)
    return seconds, max(each.ru_maxrss for each in usages) << 10
