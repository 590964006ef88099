"""How a campaign grows: with more workers, and with more inputs."""

import json
import os
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from benchmarks.fuzzers import scratch_folder
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build
from benchmarks.targets.catalogue import SMALL, Target
from benchmarks.targets.compilers import tool
from muzz.campaign.folder.reader import read_campaign
from muzz.errors import MuzzError

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def fuzz_command(target: Target, out: Path, *options: object) -> list[str]:
    words = [tool("muzz", "muzz"), "fuzz", "-o", out, *options]
    return [*map(str, words), "--", *build(target, compilers.muzz())]


def fuzz(target: Target, out: Path, *options: object) -> tuple[float, int]:
    """The command's CPU seconds, and the most memory that one of its processes held."""
    command = fuzz_command(target, out, *options)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1, 3):
        raise MuzzError(f"muzz fuzz failed:\n{errors}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10


def warm_up(target: Target) -> None:
    """Puts every variant in the cache."""
    with scratch_folder() as out:
        fuzz(target, out, "-s", 1, "-E", 0)


@contextmanager
def dask_cluster(threads: Sequence[int]) -> Iterator[str]:
    """The address of a scheduler on the loopback interface, with workers of so many threads."""
    from distributed import Client

    def start(*arguments: object) -> None:
        command = [tool("dask", "distributed"), *map(str, arguments), *LOOPBACK]
        search = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(search)}
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment)
        stack.callback(process.wait)
        stack.callback(process.kill)

    with scratch_folder() as folder, ExitStack() as stack:
        file = folder / "scheduler.json"
        start("scheduler", "--port", 0, "--scheduler-file", file)
        for count in threads:
            start("worker", "--scheduler-file", file, "--nthreads", count, "--no-nanny")
        with Client(scheduler_file=str(file)) as client:
            client.wait_for_workers(len(threads), timeout=60)
        yield json.loads(file.read_text())["address"]


def measure_workers(target: Target, seconds: int, trials: int) -> Result:
    """Speed is taken by the clock, so time that workers spend waiting counts against them."""
    result = Result("workers", f"Workers on {target.name}", ["Workers", "Runs a second", "Ratio"])
    warm_up(target)
    rates: dict[str, list[float]] = {"-j 1": [], "-j 2": [], "2 on Dask": []}
    for seed in range(1, trials + 1):
        for jobs in (1, 2):
            rates[f"-j {jobs}"].append(_rate(target, seconds, seed, "-j", jobs))
        with dask_cluster([1, 1]) as address:
            rates["2 on Dask"].append(_rate(target, seconds, seed, "--cluster", address))
    for name, each in rates.items():
        result.add(name, median(each), median(each) / median(rates["-j 1"]))
    result.notes.append(f"Medians of {trials} trials of {seconds} s, on {os.cpu_count()} cores.")
    return result


def _rate(target: Target, seconds: int, seed: int, *options: object) -> float:
    """Between the first and the last time that the campaign was seen to have saved more runs."""
    with scratch_folder() as out:
        options = (*options, "-i", target.seed_folder(), "-s", seed, "-V", seconds + 2)
        state, saves = out / "default/muzz/state.json", {}
        command = fuzz_command(target, out, *options)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None:
                time.sleep(0.2)
                if state.exists():
                    with state.open() as file:
                        saved = os.fstat(file.fileno()).st_mtime
                        saves.setdefault(json.load(file)["totals"]["runs"], saved)
    if run.returncode not in (0, 1, 3):
        raise MuzzError(f"This failed: {' '.join(command)}")
    # The first save may precede a worker's start, and the last follows the final checks.
    (first_runs, first), *_, (last_runs, last), _ = [each for each in saves.items() if each[0]][1:]
    return (last_runs - first_runs) / (last - first)


def measure_sizes(counts: Sequence[int]) -> Result:
    columns = ["Inputs", "Kept", "Start, s", "Start, MB", "Resume, s", "Resume, MB", "Report, s"]
    result = Result("sizes", "Starting and resuming with many inputs", columns)
    warm_up(SMALL)
    for count in counts:
        with scratch_folder() as folder:
            inputs, out, chance = folder / "inputs", folder / "out", random.Random(count)
            inputs.mkdir()
            for number in range(count):
                (inputs / str(number)).write_bytes(chance.randbytes(200))
            budget = ("-s", 1, "-E", 2 * count)
            start_seconds, start_bytes = fuzz(SMALL, out, "-i", inputs, *budget)
            resume_seconds, resume_bytes = fuzz(SMALL, out, *budget)
            started = time.process_time()
            kept = read_campaign(out).totals.corpus
            reading = time.process_time() - started
        cells = start_seconds, start_bytes // 10**6, resume_seconds, resume_bytes // 10**6
        result.add(count, kept, *cells, reading)
    result.notes.append(
        "Each session makes two runs for each input, of 200 random bytes. Times are of CPU."
    )
    return result
