"""The options that say how to run a program, for the commands that run it on many inputs."""

import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from muzz.errors import MuzzError

if TYPE_CHECKING:
    from muzz.executor.target import Target

# These lie far beyond any real use. They catch a wrong unit, and keep the runtime's sums in range.
MAX_TIMEOUT_MS = 3_600_000
MAX_MEMORY_MB = 16 << 20
MAX_STALL_SECONDS = 1e9

Command = Annotated[
    list[str],
    typer.Argument(
        metavar="-- PROGRAM [ARGS]...",
        help="A program built with muzz-cc or muzz-c++. @@ stands for the input file; without it "
        "the input goes to the harness or to standard input.",
    ),
]
Timeout = Annotated[
    str | None,
    typer.Option(
        "-t",
        "--timeout",
        metavar="MS",
        help="Time limit of one run.  [default: 1000, or more for slow starting inputs]",
    ),
]
Memory = Annotated[
    str | None,
    typer.Option(
        "-m",
        "--memory-limit",
        "--memory",
        metavar="MB",
        help="Memory limit of one run, or 'none'.  [default: 2048]",
    ),
]
Extension = Annotated[
    str, typer.Option("-e", "--extension", metavar="EXT", help="End the name of @@ with this.")
]
Stall = Annotated[
    float | None,
    typer.Option(
        "--stall",
        metavar="SECONDS",
        help="How long a thread may be held up so that a timeout fires.  [default: 5]",
    ),
]
Model = Annotated[
    str,
    typer.Option(
        "--memory-model",
        metavar="c11|x86|sc",
        help="What an atomic load may see: all that C11 allows, what x86 does, or only the latest "
        "store.",
    ),
]


def target_of(
    command: list[str],
    timeout: str | None,
    memory: str | None,
    extension: str,
    stall: float | None,
    model: str,
) -> "Target":
    """Checks the values of the options above, and makes a `Target` of them."""
    from muzz.executor.target import Target
    from muzz.schedule.record import MEMORY_MODELS, MemoryModel

    for word in (*command, extension, str(Path.cwd())):
        if word != word.encode(errors="replace").decode():
            raise MuzzError(f"{word!a} is not UTF-8, and so cannot be recorded. Rename it.")
    if "/" in extension or len(extension.encode()) > 32:
        raise MuzzError(f"-e {extension}: give the end of a file's name, such as `-e png`.")
    if stall is not None and not 0 <= stall <= MAX_STALL_SECONDS:
        raise MuzzError(f"--stall {stall}: give seconds from 0 to {MAX_STALL_SECONDS:.0f}.")
    if model.lower() not in MEMORY_MODELS:
        raise MuzzError(f"--memory-model {model}: choose from {', '.join(MEMORY_MODELS)}.")
    default = Target()
    return Target(
        arguments=tuple(command[1:]),
        directory=str(Path.cwd()),
        extension=extension if not extension or "." in extension else f".{extension}",
        timeout_ms=default.timeout_ms if timeout is None else _milliseconds(timeout),
        adapts_timeout=timeout is None,
        memory_mb=default.memory_mb if memory is None else _megabytes(memory),
        stall_ns=default.stall_ns if stall is None else round(stall * 1e9),
        memory_model=cast(MemoryModel, model.lower()),
    )


def _milliseconds(text: str) -> int:
    """Reads -t as afl-fuzz does. Its `+` lets a slow starting input pass, which we always do."""
    match = re.fullmatch(r"([0-9]{1,9})\+?", text)
    if not match or not 1 <= int(match[1]) <= MAX_TIMEOUT_MS:
        raise MuzzError(f"-t {text}: give whole milliseconds from 1 to {MAX_TIMEOUT_MS}.")
    return int(match[1])


def _megabytes(text: str) -> int:
    """Reads -m as afl-fuzz does."""
    if text.lower() in ("none", "0"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    units = {"k": 2**-10, "": 1, "m": 1, "g": 2**10, "t": 2**20}
    match = re.fullmatch(r"([0-9]{1,15})([kmgt]?)b?", text.lower())
    megabytes = math.ceil(int(match[1]) * units[match[2]]) if match else 0
    if not 5 <= megabytes <= MAX_MEMORY_MB:
        raise MuzzError(f"-m {text}: give from 5 megabytes to 16T, such as 500 or 4G, or `none`.")
    return megabytes
