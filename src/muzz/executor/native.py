"""Runs the user's own build of a program, isolated, with nothing of muzz inside it."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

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
        environment = {**os.environ, **dict(target.environment), "TMPDIR": str(scratch.path)}
        name = str(program.path.absolute())
        launch = Launch(name, [name, *arguments], environment, target.directory)
        return _status(launch, scratch, stdin, seconds) == 0


def _status(launch: Launch, scratch: Scratch, stdin: Path, seconds: float) -> int | None:
    with stdin.open("rb") as source:
        process = launch.isolated(scratch.path).start(
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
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
