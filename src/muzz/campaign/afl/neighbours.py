"""Imports inputs from the other fuzzers in the campaign's folder, and from the folders of -F."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from muzz.campaign.folder import layout

# Scans are spaced so that they take at most a hundredth of the time, however large the queues are.
SHORTEST_PAUSE_SECONDS = 1.0
PAUSE_PER_SECOND_OF_SCANNING = 100


class Neighbours:
    """Finds the files that are new, or have changed, since it last looked.

    Which files were seen is not stored. A resumed campaign reads them all again, at the cost of one
    run each, so it cannot skip a file that an earlier session had seen but not yet run.
    """

    def __init__(self, instance: Path, foreign: Sequence[Path], max_bytes: int) -> None:
        self._instance = instance
        self._foreign = foreign
        self._max_bytes = max_bytes
        self._seen: dict[str, tuple[int, int]] = {}
        self._due = 0.0

    def news(self) -> list[Path]:
        """The new and changed files, or none if it is too soon to scan again."""
        started = time.monotonic()
        if started < self._due:
            return []
        found = [
            Path(name) for folder, prefix in self._folders() for name in self._scan(folder, prefix)
        ]
        now = time.monotonic()
        pause = PAUSE_PER_SECOND_OF_SCANNING * (now - started)
        self._due = now + max(SHORTEST_PAUSE_SECONDS, pause)
        return sorted(found)

    def _folders(self) -> Iterator[tuple[Path, str]]:
        for folder in self._foreign:
            yield folder, ""
        for sibling in self._instance.parent.iterdir():
            if sibling != self._instance:
                # What crashed under AFL++ may not replay there; here it gets a schedule that does.
                for name in (layout.QUEUE, "crashes"):
                    yield sibling / name, "id:"

    def _scan(self, folder: Path, prefix: str) -> Iterator[str]:
        # Other fuzzers create, fill and delete these at any moment.
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or not entry.name.startswith(prefix):
                    continue
                with suppress(OSError):
                    status = entry.stat()
                    version = (status.st_mtime_ns, status.st_size)
                    wanted = entry.is_file() and 0 < status.st_size <= self._max_bytes
                    if wanted and self._seen.get(entry.path) != version:
                        self._seen[entry.path] = version
                        yield entry.path
