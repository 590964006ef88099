"""Keeps hold of the processes that a command leaves behind."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Makes them children of this process, and on leaving ends those that are still there.

    AFL++ does not end the stopped target of its CmpLog server, which has a session of its own, and
    so is in no process group that we could signal.
    """
    own = psutil.Process()
    earlier = set(own.children())
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        # Each one that ends hands us its own children.
        while orphans := set(own.children()) - earlier:
            for orphan in orphans:
                with suppress(psutil.NoSuchProcess):
                    orphan.kill()
                    orphan.wait()
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
