"""Runs the user's own build of a program, isolated, with nothing of muzz inside it."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.executor.launch import Launch
from muzz.executor.scratch import Scratch
from muzz.executor.target import INPUT_MARK, Target


def passes_natively(program: Program, target: Target, data: bytes, seconds: float) -> bool:
    """Whether it exits with 0 in time. It does not where the build is absent, as on a cluster."""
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
            return _status(program.path, target, scratch, seconds, stdin=source) == 0


def native_output(program: Path, target: Target, seconds: float) -> bytes | None:
    """The standard output of a run with no input. None unless it exits by itself in time."""
    with contextlib.closing(Scratch()) as scratch, tempfile.TemporaryFile() as file:
        if _status(program, target, scratch, seconds, stdout=file) is None:
            return None
        file.seek(0)
        return file.read()


def _status(
    program: Path,
    target: Target,
    scratch: Scratch,
    seconds: float,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
) -> int | None:
    environment = {**os.environ, **dict(target.environment), "TMPDIR": str(scratch.path)}
    name = str(program.absolute())
    launch = Launch(name, [name, *target.arguments], environment, target.directory)
    process = launch.isolated(scratch.path).start(
        stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL, start_new_session=True
    )
    scratch.watch(process.pid)
    with process:
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            scratch.watch(None)
