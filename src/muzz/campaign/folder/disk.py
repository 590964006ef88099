"""Writing so that a kill or a full disk leaves the old content or the new, and locking."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT = ".draft-"


def publish(file: Path, content: bytes, drafts: Path, *, durable: bool = False) -> None:
    """Writes `content` in the folder `drafts`, and renames it to `file`.

    A `durable` file outlasts a power cut too, at the cost of waiting for the disk.
    """
    draft = drafts / f"{DRAFT}{os.urandom(8).hex()}"
    try:
        draft.write_bytes(content)
        if durable:
            with _opened(draft) as descriptor:
                os.fsync(descriptor)
        draft.replace(file)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Excludes other processes; without `wait`, raises `BlockingIOError` if one is there first.

    The folder itself is locked, so a refusal changes nothing and a kill leaves nothing.
    """
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
