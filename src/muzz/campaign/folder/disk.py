"""Atomic writes, which survive a kill or a full disk, and locks on folders."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT = ".draft-"


def publish(file: Path, content: bytes, drafts: Path, *, durable: bool = False) -> None:
    """Writes `content` to a temporary file in the folder `drafts`, and renames that to `file`.

    A `durable` file survives a power cut too, at the cost of waiting for the disk.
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
    """Locks a folder. Without `wait`, raises `BlockingIOError` if another process has the lock.

    There is no lock file, so a refusal changes nothing on disk and a kill leaves no stale lock.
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
