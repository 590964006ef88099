"""Runs each fuzzer's own command on a target for a fixed time."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from benchmarks.orphans import adopting_orphans
from benchmarks.targets import compilers
from benchmarks.targets.building import build, build_program, prepare_fully
from benchmarks.targets.catalogue import Target
from benchmarks.targets.compilers import COMPILERS, DRIVERS, Compiler, llvm_tool, tool
from muzz.errors import MuzzError

PEERS = {"afl-fork": "AFL++ fork", "afl-persistent": "AFL++ persistent", "libfuzzer": "libFuzzer"}

#: Lets AFL++ run without root, and leaves the choice of core to us.
AFL_ENVIRONMENT = {
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES": "1",
    "AFL_SKIP_CPUFREQ": "1",
    "AFL_NO_AFFINITY": "1",
    "AFL_NO_UI": "1",
}

#: Every doubt goes the peers' way: they look for no leaks, and no race stops them.
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "abort_on_error=1:symbolize=0:detect_leaks=0:allocator_may_return_null=1",
    "TSAN_OPTIONS": "symbolize=0:exitcode=0:atexit_sleep_ms=0:allocator_may_return_null=1",
}


@dataclass(frozen=True)
class Trial:
    """What one fuzzer did in one go."""

    seconds: float
    runs: int
    threaded_runs: int
    #: The inputs that it kept.
    corpus: list[Path]
    #: For muzz: its JSON report, and the most memory that it and its targets held together.
    report: dict[str, Any] = field(default_factory=dict)
    peak_bytes: int = 0


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In memory where possible, so that a disk slows no fuzzer."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="muzz-benchmark-", dir=memory) as folder:
        yield Path(folder)


# muzz kills the program's workers without waiting for them, so they have to come to us.
@adopting_orphans()
def usage_of(
    command: Sequence[str | Path],
    status: int | tuple[int, ...] = 0,
    environment: dict[str, str] | None = None,
) -> tuple[float, int]:
    """The processor time of all a command's processes, and the memory of the largest."""
    with subprocess.Popen(
        command,
        env=os.environ | (environment or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        errors = process.stderr.read().decode(errors="replace")
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) not in (status if isinstance(status, tuple) else (status,)):
        raise MuzzError(f"{' '.join(map(str, command))} did not exit with {status}:\n{errors}")
    usages = [usage]
    with suppress(ChildProcessError):
        while True:
            usages.append(os.wait4(-1, 0)[2])
    seconds = sum(each.ru_utime + each.ru_stime for each in usages)
    return seconds, max(each.ru_maxrss for each in usages) << 10


def peers_for(target: Target) -> list[str]:
    """A whole program can only be fuzzed through a fork server."""
    return list(PEERS) if target.harness else ["afl-fork"]


def run_muzz(
    target: Target, folder: Path, seconds: int, seed: int, options: Sequence[str] = ()
) -> Trial:
    muzz, out = tool("muzz", "muzz"), folder / "out"
    start = [muzz, "fuzz", "-i", str(target.seed_folder()), "-s", str(seed), *options]
    program = build(target, compilers.muzz())
    # Deriving the variants is building: neither pinned, nor counted in the search's memory.
    prepare_fully(program[0], seconds)
    with (folder / "log").open("w") as log:
        command = _pinned([*start, "-o", str(out), "-V", str(seconds), "--", *program])
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
        peak = _peak_memory(process)
    if process.returncode not in (0, 1, 3):
        raise MuzzError(f"muzz failed on {target.name}:\n{(folder / 'log').read_text()}")
    report = json.loads(_checked([muzz, "report", str(out), "--format", "json"]))
    corpus = list(out.glob("**/queue/id*"))
    return Trial(report["seconds"], report["runs"], report["threaded_runs"], corpus, report, peak)


def run_peer(
    peer: str,
    target: Target,
    folder: Path,
    seconds: int,
    seed: int,
    sanitizer: str = "",
    *,
    cmplog: bool = False,
) -> Trial:
    """`sanitizer` is as `-fsanitize=` names it. CmpLog gains AFL++ coverage, and costs it runs."""
    compiler = COMPILERS[peer]()
    program = build(target, compiler.with_sanitizer(sanitizer) if sanitizer else compiler)
    count = folder / "threaded-runs"
    count.write_bytes(bytes(8))
    counter = {"THREAD_COUNTER": str(count), **_SANITIZER_OPTIONS}
    seeds = shutil.copytree(target.seed_folder(), folder / "corpus")
    logging = ["-c", build(target, compiler.with_cmplog())[0]] if cmplog else []
    started = time.monotonic()
    if peer == "libfuzzer":
        options = [f"-max_total_time={seconds}", f"-seed={seed}", "-timeout=1", "-close_fd_mask=3"]
        command = [*program, str(seeds), *options, "-print_final_stats=1"]
        output = _output(command, folder, {**counter, "LD_PRELOAD": _thread_counter()})
        elapsed, corpus = time.monotonic() - started, list(seeds.iterdir())
        runs = int(_statistic("number_of_executed_units", output))
    else:
        options = ["-i", str(seeds), "-o", "out", "-V", str(seconds), "-s", str(seed), "-t", "200"]
        command = [tool("afl-fuzz", "afl++"), *options, *logging, "--", *program]
        environment = {**AFL_ENVIRONMENT, **counter, "AFL_PRELOAD": _thread_counter()}
        output = _output(command, folder, environment)
        with suppress(FileNotFoundError):
            output += (folder / "out/default/fuzzer_stats").read_text()
        runs = int(_statistic("execs_done", output))
        elapsed = runs / _statistic("execs_per_sec", output)  # Leaves its start-up out.
        corpus = list(folder.glob("out/default/queue/id*"))
    threaded = int.from_bytes(count.read_bytes(), sys.byteorder)
    if target.keeps_threads and peer != "afl-fork":
        threaded = runs
    return Trial(elapsed, runs, min(threaded, runs), corpus)


def _thread_counter() -> str:
    plain = Compiler("plain", llvm_tool("clang"), llvm_tool("clang++"))
    source = DRIVERS / "thread_counter.c"
    return str(build_program("thread_counter.so", source, ["-shared", "-fPIC"], plain, DRIVERS))


def _pinned(command: list[str]) -> list[str]:
    """Every fuzzer gets the same one core, with all its threads and children."""
    return ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]


@adopting_orphans()
def _output(command: list[str], folder: Path, environment: dict[str, str]) -> str:
    result = subprocess.run(
        _pinned(command), cwd=folder, env=os.environ | environment, capture_output=True
    )
    return (result.stdout + result.stderr).decode(errors="replace")


def _statistic(name: str, output: str) -> float:
    match = re.search(rf"{name} *: *([\d.]+)", output)
    if match is None:
        raise MuzzError(f"The peer gave no figure for {name}:\n{output[-2000:]}")
    return float(match[1])


def _checked(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode not in (0, 1, 3):
        raise MuzzError(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def _peak_memory(process: psutil.Popen) -> int:
    """Wait for the process, sampling the proportional set size of it and all below it."""
    peak = 0
    while process.poll() is None:
        total = 0
        with suppress(psutil.Error):
            for member in (process, *process.children(recursive=True)):
                with suppress(psutil.Error):
                    total += member.memory_full_info().pss
        peak = max(peak, total)
        time.sleep(0.5)
    return peak
