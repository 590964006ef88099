"""Runs the user's own build of a program, isolated, with nothing of muzz inside it."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
import tty
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.executor.launch import Launch
from muzz.executor.scratch import Scratch
from muzz.executor.target import INPUT_MARK, Target

_PAUSE_SECONDS = 0.1
_KEPT_OUTPUT_BYTES = 1 << 20

HasFailed = Callable[[bytes], bool]
"""Takes what a run has printed so far."""


def passes_natively(
    program: Program,
    target: Target,
    data: bytes,
    seconds: float,
    has_failed: HasFailed | None = None,
) -> bool:
    """Whether it exits with 0 in time. It does not where the build is absent, as on a cluster.

    A test often hangs after it has failed, so one that `has_failed` is not waited for.
    """
    with contextlib.closing(Scratch()) as scratch:
        path, stdin = scratch.path / f"input{target.extension}", scratch.path / "stdin"
        arguments = [argument.replace(INPUT_MARK, str(path)) for argument in target.arguments]
        on_file = arguments != list(target.arguments)
        if program.harness and not on_file:
            arguments, on_file = [*arguments, str(path)], True
        path.write_bytes(data)
        stdin.write_bytes(b"" if on_file else data)
        target = replace(target, arguments=tuple(arguments))
        with stdin.open("rb") as source:
            start = partial(_started, program.path, target, scratch, source)
            if not has_failed:
                with start(subprocess.DEVNULL) as process:
                    return _status(process, seconds) == 0
            with _terminal() as (printed, terminal), start(terminal) as process:
                return _watched_status(process, seconds, printed, has_failed) == 0


def native_output(program: Path, target: Target, seconds: float) -> bytes | None:
    """The standard output of a run with no input. None unless it exits by itself in time."""
    with contextlib.closing(Scratch()) as scratch, tempfile.TemporaryFile() as file:
        with _started(program, target, scratch, subprocess.DEVNULL, file) as process:
            if _status(process, seconds) is None:
                return None
        file.seek(0)
        return file.read()


def _status(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None


def _watched_status(
    process: subprocess.Popen[bytes], seconds: float, printed: int, has_failed: HasFailed
) -> int | None:
    """As `_status`, but gives up when the output pauses after it has shown a failure."""
    end, output, is_new = time.monotonic() + seconds, bytearray(), False
    while process.poll() is None and time.monotonic() < end:
        if select.select([printed], [], [], _PAUSE_SECONDS)[0]:
            output += os.read(printed, _KEPT_OUTPUT_BYTES)
            del output[:-_KEPT_OUTPUT_BYTES]
            is_new = True
        elif is_new and has_failed(bytes(output)):
            break
        else:
            is_new = False
    return process.returncode


@contextlib.contextmanager
def _terminal() -> Iterator[tuple[int, int]]:
    """The ends to read and to write. libc would hold back the lines that go to a pipe or a file."""
    try:
        ends = os.openpty()
        tty.setraw(ends[1])
    except OSError:  # Some containers have no terminals.
        ends = os.pipe()
    try:
        yield ends
    finally:
        for end in ends:
            os.close(end)


@contextlib.contextmanager
def _started(
    program: Path, target: Target, scratch: Scratch, stdin: IO[bytes] | int, stdout: IO[bytes] | int
) -> Iterator[subprocess.Popen[bytes]]:
    environment = {**os.environ, **dict(target.environment), "TMPDIR": str(scratch.path)}
    name = str(program.absolute())
    launch = Launch(name, [name, *target.arguments], environment, target.directory)
    process = launch.isolated(scratch.path).start(
        stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL, start_new_session=True
    )
    scratch.watch(process.pid)
    with process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            scratch.watch(None)
