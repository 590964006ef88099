"""Reads a folder of starting inputs, whatever else it holds. Nothing in it is changed."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from muzz.errors import MuzzError
from muzz.executor.target import MAX_INPUT_BYTES

MOST_BYTES = 2 << 30
"""For all starting inputs together: the search holds them in memory."""

Skip = Callable[[Path, str], None]
"""Is told a path and why it was left out."""

_VERSION_CONTROL = {".git", ".hg", ".svn"}
_NAMED = 3
"""A notice about skipped files names so many of them, to stay one line."""


@dataclass(slots=True)
class Seeds:
    """Distinct inputs with their files, and for each reason the paths that were left out."""

    files: dict[bytes, Path] = field(default_factory=dict)
    skipped: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    @property
    def inputs(self) -> list[bytes]:
        """The shortest first."""
        return sorted(self.files, key=lambda data: (len(data), data))

    def notices(self) -> list[str]:
        """A line for each reason. The paths in it are not yet safe for a terminal."""
        lines = []
        for reason, paths in self.skipped.items():
            more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
            lines.append(f"Skipped {', '.join(map(str, paths[:_NAMED]))}{more}: {reason}.")
        return lines


def load_seeds(folder: Path, max_length: int | None = None, *, out: Path | None = None) -> Seeds:
    """The inputs in `folder` and below it, or in a single file.

    Of a campaign's folder, ours or AFL++'s, only the queues count. `out` is never entered.
    """
    seeds = Seeds()
    most = max_length or MAX_INPUT_BYTES
    total = 0

    def skip(path: Path, reason: str) -> None:
        seeds.skipped[reason].append(path)

    try:
        for path in files_under(folder, skip, out):
            data = _read(path, most, skip)
            if data is None:
                continue
            if data in seeds.files:
                skip(path, "the same as another input")
                continue
            seeds.files[data] = path
            total += len(data)
            if total > MOST_BYTES:
                raise MuzzError(
                    f"The inputs in {folder} come to more than {MOST_BYTES >> 30} GiB. "
                    "Start from a part of them."
                )
    except OSError as error:
        raise MuzzError(
            f"The starting inputs {folder} cannot be read: {error.strerror}. "
            "Give -i a folder of inputs, or leave -i out."
        ) from error
    return seeds


def _read(path: Path, most: int, skip: Skip) -> bytes | None:
    try:
        with path.open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) <= most:
                # Asking for `most` would leave each input in a mapping of its own, and asking for
                # nothing would not show that an empty file cannot be read.
                return file.read(size + 1)[:most]
        skip(path, f"larger than {most:,} bytes")
    except OSError as error:
        skip(path, _reason(error))
    return None


def files_under(top: Path, skip: Skip, out: Path | None = None) -> Iterator[Path]:
    """Regular files in order of name, through links, entering each folder once.

    A fault in `top` itself is raised.
    """
    entered = {_identity(out.stat()): "the campaign's own folder"} if out and out.exists() else {}
    waiting = [top]
    while waiting:
        path = waiting.pop()
        try:
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                yield path
            elif not stat.S_ISDIR(status.st_mode):
                skip(path, "not a regular file")
            elif path is not top and _identity(status) in entered:
                skip(path, entered[_identity(status)])
            else:
                entered[_identity(status)] = "a link to a folder that was read already"
                waiting += reversed(_members(path, skip))
        except OSError as error:
            if path is top:
                raise
            skip(path, _reason(error))


def _members(folder: Path, skip: Skip) -> list[Path]:
    members = sorted(folder.iterdir(), key=lambda path: path.name)
    # A campaign's folder holds a folder for each instance, which holds its queue.
    queues = [folder / "queue"] if _is_instance(folder) else []
    instances = queues or [path for path in members if _is_instance(path)]
    is_campaign = queues or any(path.name == "default" for path in instances)
    wanted = []
    for path in members:
        if is_campaign and path not in instances:
            skip(path, "in a campaign's folder, but no queue")
        elif path.name in _VERSION_CONTROL or (path.name == ".state" and folder.name == "queue"):
            skip(path, "another tool's records")
        else:
            wanted.append(path)
    return wanted


def _is_instance(folder: Path) -> bool:
    marks = ("fuzzer_stats", "plot_data", "queue/.state")
    queue = os.path.isdir(f"{folder}/queue")  # noqa: PTH112 (a Path raises where access is denied)
    return queue and any(os.access(folder / mark, os.F_OK) for mark in marks)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _reason(error: OSError) -> str:
    return "a broken link" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
