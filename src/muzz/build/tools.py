"""Runs the compiler and LLVM's tools."""

import os
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from muzz.errors import MuzzError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_SHOWN_LINES = 30


class ToolError(MuzzError):
    """A tool failed. The message ends in what it printed."""


def run(*command: Path | str, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
    """What a tool writes to standard output."""
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, check=False)
    if done.returncode:
        printed = "\n".join(done.stderr.decode(errors="replace").splitlines()[:_SHOWN_LINES])
        raise ToolError(
            f"{Path(command[0]).name} failed while preparing the program. "
            f"`muzz doctor` tells whether something is missing.\n{printed}"
        )
    return done.stdout


def processors() -> int:
    """How many jobs can run at once."""
    return len(os.sched_getaffinity(0))


def in_parallel(job: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Maps a job that spends its time in a tool or in libLLVM."""
    with ThreadPoolExecutor(processors()) as pool:
        return list(pool.map(job, items))
