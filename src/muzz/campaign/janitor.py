"""Removes a process's temporary files and descendants when it ends, even if it is killed.

The janitor is this file, run as a script. It sleeps on a pipe that only its parent holds open.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FAMILY = "MUZZ_FAMILY"


@contextmanager
def swept() -> Iterator[Path]:
    """Within it, temporary files go to a folder of their own, which it yields.

    Processes started within it carry that folder's name in their environment. That is how the
    janitor knows them when their parents are gone.
    """
    folder = Path(tempfile.gettempdir(), f"muzz-{os.urandom(6).hex()}")
    janitor = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        # An outer janitor must not end this one before it has done its work.
        env={name: value for name, value in os.environ.items() if name != _FAMILY},
        start_new_session=True,
    )
    environment = dict(os.environ)
    with janitor:
        try:
            folder.mkdir(mode=0o700)
            os.environ["TMPDIR"] = os.environ[_FAMILY] = str(folder)
            tempfile.tempdir = None
            yield folder
        finally:
            os.environ.clear()
            os.environ.update(environment)
            tempfile.tempdir = None


def _end_family(folder: str) -> bool:
    """Whether there was any process to end."""
    mark = os.fsencode(f"{_FAMILY}={folder}")
    found = False
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), signal.SIGKILL)
                found = True
    return found


def _sweep(folder: str) -> None:
    sys.stdin.buffer.read()
    # A process that is dying may yet start another, or write one more file.
    for _ in range(100):
        found = _end_family(folder)
        shutil.rmtree(folder, ignore_errors=True)
        if not found and not Path(folder).exists():
            return
        subprocess.run(["chmod", "-R", "u+rwx", folder], check=False)
        time.sleep(0.02)


if __name__ == "__main__":
    _sweep(sys.argv[1])
