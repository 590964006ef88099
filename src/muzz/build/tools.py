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
# A failed link can print thousands of lines, and the first ones name the cause.
_SHOWN_LINES = 30
ANY_ORDER_OF_USES = "--preserve-bc-uselistorder=0"
"""LLVM's tools record the order of each value's uses by default, which is slow."""


class ToolError(MuzzError):
    """A tool failed. `printed` is all that it said."""

    def __init__(self, tool: Path | str, printed: str) -> None:
        self.printed = printed
        advice = "`muzz doctor` tells whether something is missing."
        first = f"{Path(tool).name} failed while preparing the program. {advice}"
        super().__init__("\n".join([first, *printed.splitlines()[:_SHOWN_LINES]]))

    def __reduce__(self) -> tuple[type[MuzzError], tuple[str]]:
        return MuzzError, (str(self),)


def run(*command: Path | str, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
    """Runs a tool and returns its standard output. Its messages are in English, for parsing."""
    untranslated = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(
        command, input=stdin, capture_output=True, cwd=cwd, env=untranslated, check=False
    )
    if done.returncode:
        raise ToolError(command[0], done.stderr.decode(errors="replace"))
    return done.stdout


def processors() -> int:
    """How many jobs can run at once."""
    return len(os.sched_getaffinity(0))


def in_parallel(job: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Applies `job` to each item, on threads.

    That helps only if the job spends its time in a tool or in libLLVM, which release the GIL.
    """
    with ThreadPoolExecutor(processors()) as pool:
        return list(pool.map(job, items))
