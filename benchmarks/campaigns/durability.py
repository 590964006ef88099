"""Campaigns that are killed at random moments, and one that runs for long."""

import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean

import psutil

from benchmarks.campaigns.scaling import fuzz_command, warm_up
from benchmarks.fuzzers import scratch_folder
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build_program
from benchmarks.targets.catalogue import Target
from benchmarks.targets.compilers import tool
from muzz.campaign.folder.reader import read_campaign
from muzz.errors import MuzzError
from muzz.executor.scratch import IN_MEMORY

MAZE = Path(__file__).parents[2] / "tests" / "campaign" / "maze.c"
KILLS_A_FOLDER = 4
LATEST_KILL_SECONDS = 1.5
#: These kills are timed from the start of the command, the others from the start of the search.
EARLY_SHARE = 0.25


def measure_kills(kills: int) -> Result:
    """Most kills come while a young campaign is saving many inputs and its first findings."""
    columns = [
        "Kills",
        "While searching",
        "Inputs checked",
        "Findings checked",
        "Lost",
        "Left over",
    ]
    result = Result("kills", "kill -9 at random moments", columns)
    program = build_program("maze", MAZE, ["-DCRASH", "-DDEADLOCK"], compilers.muzz(), MAZE.parent)
    chance = random.Random(1)
    sums = [0] * (len(columns) - 1)
    with tempfile.TemporaryDirectory() as folder:  # On a real disk.
        out, temporary = Path(folder, "out"), Path(folder, "tmp")
        temporary.mkdir()

        def command(*options: object) -> list[str]:
            words = [tool("muzz", "muzz"), "fuzz", "-o", out, *options, "--", program]
            return [str(word) for word in words]

        for kill in range(kills):
            if kill % KILLS_A_FOLDER == 0:
                _resume(command("-s", 1, "-E", 100))
                shutil.rmtree(out)
            counts = _kill(command("-j", 1 + kill // KILLS_A_FOLDER % 2), out, temporary, chance)
            sums = [a + b for a, b in zip(sums, counts, strict=True)]
        _resume(command("-s", 1, "-E", 100))
    result.add(kills, *sums)
    result.notes.append(f"Each folder is killed {KILLS_A_FOLDER} times, and then resumed in full.")
    return result


def _resume(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1, 3):
        raise MuzzError(f"The campaign did not resume:\n{done.stderr}")


def _kill(command: list[str], out: Path, temporary: Path, chance: random.Random) -> list[int]:
    environment = os.environ | {"TMPDIR": str(temporary)}
    older = _in_memory()
    with tempfile.NamedTemporaryFile("a+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        if chance.random() > EARLY_SHARE:
            while process.poll() is None and "Searching" not in Path(log.name).read_text():
                time.sleep(0.005)
        time.sleep(chance.uniform(0, LATEST_KILL_SECONDS))
        before = read_campaign(out) if (out / "muzz.json").exists() else None
        inputs = _queue(out)
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        if process.wait() >= 0:
            raise MuzzError("The campaign ended by itself: it could not open its folder.")
        log.seek(0)
        said = log.read()
    findings = set(re.findall(r"^  kept in (.+)$", said, re.MULTILINE))
    findings |= {str(each.path) for each in before.findings} if before else set()
    counted = [int(text.replace(",", "")) for text in re.findall(r"; ([\d,]+) inputs?,", said)]
    lost = len(inputs - _queue(out))
    if before or "Searching" in said:
        after = read_campaign(out)
        lost += len(findings - {str(each.path) for each in after.findings})
        lost += max(0, max(counted, default=0) - after.totals.corpus)
        lost += sum(entry.number != number for number, entry in enumerate(after.corpus))
    left = _left_over(family, temporary, older)
    return ["Searching" in said, len(inputs), len(findings), lost, left]


def _in_memory() -> set[Path]:
    """The scratch folders of every campaign on the machine, so no other may start meanwhile."""
    return set(Path(IN_MEMORY).glob("muzz-*"))


def _queue(out: Path) -> set[bytes]:
    contents = set()
    for file in out.glob("default/queue/id:*"):
        with suppress(FileNotFoundError):  # It has just been given another mark.
            contents.add(file.read_bytes())
    return contents


def _left_over(family: list[psutil.Process], temporary: Path, older: set[Path]) -> int:
    for _ in range(500):
        left = len(list(temporary.iterdir())) + len(_in_memory() - older)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                left += process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        if not left:
            break
        time.sleep(0.01)
    return left


def measure_soak(target: Target, minutes: int) -> Result:
    columns = ["Minute", "MB", "Descriptors", "Processes", "Runs a CPU second", "Inputs"]
    result = Result("soak", f"A long campaign on {target.name}", columns)
    warm_up(target)
    with scratch_folder() as out:
        command = fuzz_command(target, out, "-i", target.seed_folder())
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen(command, **quiet) as process:
            try:
                _watch(process, out, minutes, result)
            finally:
                process.terminate()
    result.notes.append("Means over each tenth of the time, for muzz and its processes together.")
    return result


def _watch(process: psutil.Popen, out: Path, minutes: int, result: Result) -> None:
    runs, cpu = 0, 0.0
    for tenth in range(1, 11):
        samples = []
        for _ in range(12):
            time.sleep(minutes / 2)
            if process.poll() is not None:
                raise MuzzError(f"The campaign ended with status {process.returncode}.")
            samples.append(_usage(process))
        totals = read_campaign(out).totals
        memory, descriptors, processes, seconds = zip(*samples, strict=True)
        speed = (totals.runs - runs) / (seconds[-1] - cpu)
        runs, cpu = totals.runs, seconds[-1]
        cells = mean(memory) / 1e6, round(mean(descriptors)), round(mean(processes))
        result.add(f"{minutes * tenth / 10:g}", *cells, speed, totals.corpus)


def _usage(process: psutil.Process) -> tuple[int, int, int, float]:
    rows = []
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            rows.append((each.memory_full_info().pss, each.num_fds(), 1, sum(each.cpu_times()[:4])))
    return tuple(map(sum, zip(*rows, strict=True)))
