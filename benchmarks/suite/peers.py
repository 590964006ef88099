"""How long AFL++ and libFuzzer, each with ASan and with TSan, take to trip a program's bug.

Every doubt goes their way. Their start-up is not counted. Whole programs run in-process too. Any
crash, sanitizer report or timeout counts as the bug, so TSan's warning of a lock cycle counts as
the deadlock.
"""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.fuzzers import AFL_ENVIRONMENT, scratch_folder
from benchmarks.orphans import adopting_orphans
from benchmarks.suite.programs import Program
from benchmarks.targets import compilers
from benchmarks.targets.building import build_program
from benchmarks.targets.compilers import DRIVERS, Compiler, tool
from muzz.errors import MuzzError

PEERS = [(fuzzer, sanitizer) for fuzzer in ("libFuzzer", "AFL++") for sanitizer in ("TSan", "ASan")]

_OPTIONS = "abort_on_error=1:halt_on_error=1:symbolize=0:detect_leaks=0"
_SANITIZERS = {"ASAN_OPTIONS": _OPTIONS, "TSAN_OPTIONS": _OPTIONS}
_FAILURE = re.compile(rb"ERROR: (libFuzzer|\w+Sanitizer)|WARNING: ThreadSanitizer|Assertion")
#: Well above any passing run of these programs.
_AFL_TIMEOUT_MS = "200"
_AFL_START_SECONDS = 5


def time_to_bug(
    program: Program, fuzzer: str, sanitizer: str, limit: float, seed: int
) -> float | None:
    """Seconds of fuzzing until the first failure, or None if there was none within `limit`."""
    compiler = compilers.libfuzzer() if fuzzer == "libFuzzer" else compilers.afl_persistent()
    sanitized = compiler.with_sanitizer({"ASan": "address", "TSan": "thread"}[sanitizer])
    harness = _as_harness(program, sanitized)
    with scratch_folder() as folder:
        if fuzzer == "libFuzzer":
            return _libfuzzer(harness, folder, limit, seed)
        # CmpLog could only slow the search for a bug that needs no particular input.
        logging = (
            ["-c", str(_as_harness(program, compiler.with_cmplog()))] if program.trigger else []
        )
        return _afl(harness, logging, folder, limit, seed)


def _as_harness(program: Program, compiler: Compiler) -> Path:
    source, flags = program.source, [*program.flags, "-fsanitize=fuzzer"]
    if not program.is_harness:
        # Renaming in the object file keeps `main` unmangled, and its implicit `return 0`.
        rerunnable = ["-c", "-include", str(DRIVERS / "rerunnable.h"), *flags]
        compiled = build_program(f"{program.name}.o", source, rerunnable, compiler, DRIVERS)
        rename = [tool("objcopy", "binutils"), "--redefine-sym", "main=program_main", compiled]
        subprocess.run(rename, check=True)
        source, flags = DRIVERS / "rerun_main.c", [str(compiled), "-fsanitize=fuzzer"]
        if program.source.suffix == ".cpp":
            flags += ["-lstdc++", "-fsanitize-link-c++-runtime"]
    return build_program(program.name, source, flags, compiler, DRIVERS)


def _libfuzzer(harness: Path, folder: Path, limit: float, seed: int) -> float | None:
    command = [str(harness), f"-seed={seed}", "-timeout=1", "-close_fd_mask=1"]
    with _running(command, folder, {}, subprocess.PIPE) as process:
        assert process.stdout
        # The last line that libFuzzer prints before its first run.
        if not any(b"INFO: -max_len is not provided" in line for line in process.stdout):
            raise MuzzError(f"{harness} did not start to fuzz.")
        started = time.monotonic()
        deadline = threading.Timer(limit, process.kill)
        deadline.start()
        failed = any(_FAILURE.search(line) for line in process.stdout)
        deadline.cancel()
        return time.monotonic() - started if failed else None


def _afl(harness: Path, logging: list[str], folder: Path, limit: float, seed: int) -> float | None:
    (folder / "in").mkdir()
    (folder / "in/seed").write_bytes(b"\n")
    options = ["-i", "in", "-o", "out", "-s", str(seed), "-t", _AFL_TIMEOUT_MS]
    command = [tool("afl-fuzz", "afl++"), *options, *logging, "--", str(harness)]
    environment = AFL_ENVIRONMENT | {"AFL_HANG_TMOUT": _AFL_TIMEOUT_MS}
    log = folder / "log"
    with log.open("wb") as output, _running(command, folder, environment, output.fileno()) as afl:
        deadline, fuzzing = time.monotonic() + _AFL_START_SECONDS, False
        while time.monotonic() < deadline and afl.poll() is None:
            if not fuzzing and (folder / "out/default/fuzzer_stats").exists():
                deadline, fuzzing = time.monotonic() + limit, True
            failures = [*folder.glob("out/*/crashes/id*"), *folder.glob("out/*/hangs/id*")]
            if failures:
                return min(int(re.findall(r"time:(\d+)", path.name)[0]) for path in failures) / 1000
            time.sleep(0.02)
    if re.search(rb"results in a (crash|timeout)", log.read_bytes()):
        return 0.0  # On its starting input.
    if not fuzzing:
        raise MuzzError(f"AFL++ did not start to fuzz {harness}:\n{log.read_text()[-2000:]}")
    return None


@contextmanager
def _running(
    command: list[str], folder: Path, environment: dict[str, str], output: int
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        adopting_orphans(),
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | _SANITIZERS | environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        try:
            yield process
        finally:
            # AFL++ must get to end its own targets, and to free its shared memory.
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(3)
            process.kill()
