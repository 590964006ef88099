"""Runs the commands that set tests up and clean up after them.

They are there for the files that they leave, so they run as CTest would run them: unconfined.
"""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from muzz.campaign.suite.listing.entry import Entry

# CTest's own default.
_DEFAULT_SECONDS = 1500
_SHOWN_CHARACTERS = 300


@contextmanager
def fixtures_of(entry: Entry) -> Iterator[str]:
    """Sets a test up for the block. Yields why that failed, or nothing."""
    try:
        yield next(filter(None, map(_run, entry.setups)), "")
    finally:
        for cleanup in entry.cleanups:
            _run(cleanup)


def _run(entry: Entry) -> str:
    if not entry.command:
        return f"The program of its set-up {entry.name} does not exist. Build the tests first."
    # A file and not a pipe, since a set-up may leave a server running that keeps it open.
    with tempfile.TemporaryFile() as file:
        try:
            status = _wait_for(entry, file.fileno())
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"Its set-up {entry.name} did not run to its end: {error}. Mend that first."
        file.seek(0)
        output = file.read().decode(errors="replace")
    test = entry.test
    if test.skips(status, output) or not (fault := test.fault(status, output)):
        return ""
    words = " ".join(output.split())[-_SHOWN_CHARACTERS:]
    return f"Its set-up {entry.name} {fault}. Mend that first." + f" It printed: {words}" * bool(
        words
    )


def _wait_for(entry: Entry, output: int) -> int:
    process = subprocess.Popen(
        entry.command,
        cwd=entry.directory,
        env=os.environ | entry.environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    try:
        return process.wait(entry.test.seconds or _DEFAULT_SECONDS)
    except BaseException:
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise
