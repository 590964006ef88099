"""Takes in the inputs that other fuzzers save: those beside us in the folder, and foreign ones."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from muzz.campaign.folder import layout

SHORTEST_PAUSE_SECONDS = 1.0
PAUSE_PER_SECOND_OF_LOOKING = 100


class Neighbours:
    """Finds the files that are new, or have changed, since it last looked.

    Nothing of this is stored. A resumed campaign reads them all again, at the cost of one run each,
    and so cannot skip a file that it had seen and not yet run.
    """

    def __init__(self, instance: Path, foreign: Sequence[Path], max_bytes: int) -> None:
        self._instance = instance
        self._foreign = foreign
        self._max_bytes = max_bytes
        self._seen: dict[str, tuple[int, int]] = {}
        self._due = 0.0

    def news(self) -> list[Path]:
        """Nothing, if it is too soon to look again."""
        started = time.monotonic()
        if started < self._due:
            return []
        found = [
            Path(name) for folder, prefix in self._folders() for name in self._scan(folder, prefix)
        ]
        now = time.monotonic()
        self._due = now + max(SHORTEST_PAUSE_SECONDS, PAUSE_PER_SECOND_OF_LOOKING * (now - started))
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
