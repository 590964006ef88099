"""The corpus on disk: one file an input, named and numbered as AFL++ reads them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from muzz.campaign.events import Kept, fingerprint
from muzz.campaign.folder import disk, layout

_NUMBERED = re.compile(r"id:(\d+)")
_GIVEN = ",given"
_THREADED = ",+threads"


@dataclass(slots=True)
class Entry:
    """An input in a queue."""

    folder: Path
    name: str
    number: int
    variable: bool = False

    @property
    def path(self) -> Path:
        """Its file."""
        return self.folder / self.name

    @property
    def given(self) -> bool:
        """Whether it came from outside the search."""
        return _GIVEN in self.name

    @property
    def threaded(self) -> bool:
        """Whether a run of it started a thread."""
        return self.name.endswith(_THREADED)


def numbered_files(folder: Path) -> list[Entry]:
    """The files in a folder that are named as AFL++ names them, in order."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208  (a Path for each is slow)
    found = [Entry(folder, name, int(m[1])) for name in names if (m := _NUMBERED.match(name))]
    return sorted(found, key=lambda entry: entry.number)


def read_queue(instance: Path) -> list[Entry]:
    """One fuzzer's corpus, oldest first."""
    variable = {entry.number for entry in numbered_files(instance / layout.VARIABLE)}
    entries = numbered_files(instance / layout.QUEUE)
    for entry in entries:
        entry.variable = entry.number in variable
    return entries


class Queue:
    """Adds to one fuzzer's corpus. No content is stored twice."""

    def __init__(self, instance: Path) -> None:
        self._instance = instance
        self._folder = instance / layout.QUEUE
        (instance / layout.VARIABLE).mkdir(parents=True, exist_ok=True)
        self.entries = read_queue(instance)
        self.threaded = sum(entry.threaded for entry in self.entries)
        self.by_fingerprint = {
            fingerprint(entry.path.read_bytes()): entry for entry in self.entries
        }

    def add(self, kept: Kept, runs: int) -> Entry | None:
        """Stores and returns a new input. For a known one, updates its flags and returns None."""
        key = fingerprint(kept.data)
        known = self.by_fingerprint.get(key)
        entry = known or self._create(kept, runs)
        self.by_fingerprint[key] = entry
        if kept.threaded != entry.threaded:
            self._mark_threaded(entry, kept.threaded)
        if kept.variable and not entry.variable:
            self._variable_mark(entry).symlink_to(f"../../{entry.name}")
            entry.variable = True
        return None if known else entry

    def add_unless_known(self, data: bytes, runs: int) -> None:
        """Stores an input of which nothing is known yet."""
        if fingerprint(data) not in self.by_fingerprint:
            self.add(Kept(data, threaded=False), runs)

    def _create(self, kept: Kept, runs: int) -> Entry:
        number = self.entries[-1].number + 1 if self.entries else 0
        how = _GIVEN if kept.offered else ",+cov" if kept.new_edges else ""
        name = f"id:{number:06},execs:{runs}{how}{_THREADED if kept.threaded else ''}"
        entry = Entry(self._folder, name, number)
        disk.publish(entry.path, kept.data, self._instance / layout.PRIVATE)
        self.entries.append(entry)
        self.threaded += entry.threaded
        return entry

    def _mark_threaded(self, entry: Entry, threaded: bool) -> None:
        name = entry.name + _THREADED if threaded else entry.name.removesuffix(_THREADED)
        self._variable_mark(entry).unlink(missing_ok=True)
        entry.path.rename(self._folder / name)
        entry.name = name
        if entry.variable:
            self._variable_mark(entry).symlink_to(f"../../{name}")
        self.threaded += 1 if threaded else -1

    def _variable_mark(self, entry: Entry) -> Path:
        return self._instance / layout.VARIABLE / entry.name
