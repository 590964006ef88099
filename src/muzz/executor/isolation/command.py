"""Turns a command into one that runs isolated, and finds out whether the kernel allows that."""

import functools
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import muzz
from muzz.errors import MuzzError
from muzz.executor.scratch import Scratch

NEEDED_FOR = "runs that the kernel schedules, and programs that start other programs"
REMEDY = (
    "In Docker, add `--privileged`. On Ubuntu 24.04 and later, run muzz with sudo, or run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)
PROGRAM_ID = 2
"""The process id that an isolated program sees as its own. The keeper has 1."""
_START = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from muzz.executor.isolation.keeper import main; main()"
)


class IsolationError(MuzzError):
    """A run needs isolation, and the kernel refuses it."""


def isolated(executable: str, arguments: list[str], scratch: Path, channel: int = -1) -> list[str]:
    """The command that runs `executable` isolated. `arguments` begins with the program's name.

    With a `channel`, the program gets two pipes to the keeper, at that number and the next.
    """
    packages = str(Path(muzz.__file__).parent.parent)
    keeper = [sys.executable, "-I", "-S", "-c", _START, packages]
    return [*keeper, str(scratch), str(channel), executable, *arguments]


@functools.cache
def obstacle() -> str | None:
    """What fails when we try to isolate a program on this machine, or None if nothing does."""
    with closing(Scratch()) as scratch:
        tried = subprocess.run(
            isolated("/bin/sh", ["sh", "-c", ""], scratch.path),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            check=False,
        )
    if not tried.returncode:
        return None
    return tried.stderr.decode(errors="replace").strip() or f"status {tried.returncode}"


def refusal(what: str) -> str | None:
    """Why `what` cannot be run on this machine, with the remedy; or None if it can."""
    cause = obstacle()
    return cause and (
        f"To keep {what} from your files and the network, muzz needs namespaces, and this machine "
        f"refuses them ({cause}). {REMEDY}"
    )
