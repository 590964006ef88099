"""How `muzz test` grows with the number of tests."""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.fuzzers import scratch_folder, usage_of
from benchmarks.results import Result
from benchmarks.targets.compilers import tool
from muzz.campaign.folder.reader import read_campaign

SOURCE = Path(__file__).parents[1] / "harnesses" / "many_tests.cpp"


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
    command = [tool("muzz", "muzz"), "test", "-o", out, "-s", "1", "--", program]
    return usage_of(command, environment={"TESTS": str(count)})
