"""What the workers of a campaign share, kept as logs that each reads at its own pace."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from muzz.campaign.folder.queue import Entry
from muzz.campaign.workers.messages import TURN_BYTES, Turn
from muzz.findings.model import Finding
from muzz.runtime.protocol import PAIR

MAX_INPUTS_A_TURN = 4096
"""Each input costs a run however short it is, so their number is bounded as well as their size."""


class Offer(NamedTuple):
    """An input for every worker but its `finder`. One that has a file is read when it is needed."""

    source: bytes | Path | Entry
    keep: bool = False
    finder: int | None = None
    starting: bool = False


@dataclass
class Cursor:
    """How much of each log one worker has been given."""

    worker: int
    inputs: int = 0
    pair_bytes: int = 0
    findings: int = 0


class SyncLog:
    """A worker that joins late starts each log from its beginning, and so misses nothing."""

    def __init__(self) -> None:
        self.inputs: list[Offer] = []
        self.findings: list[tuple[Finding, int | None]] = []
        """Each finding, and the worker that found it, which need not be sent it."""
        self._pairs = bytearray()
        self._distinct_pairs: set[bytes] = set()
        self._finders: dict[int, int] = {}
        self._told: set[object] = set()

    def add_finding(self, finding: Finding, finder: int) -> None:
        """Logs a finding, unless an entry with the same id and identity is there already."""
        signs = finding.id, finding.identity
        if signs not in self._told:
            self._told.add(signs)
            self.findings.append((finding, finder))

    def is_repeat(self, features: bytes, finder: int) -> bool:
        """Whether other workers were first to report every feature that an input was kept for.

        Within one turn many workers reach the same new code, each with an input of its own.
        """
        known = len(self._finders)
        firsts = {self._finders.setdefault(each, finder) for each in memoryview(features).cast("Q")}
        return len(self._finders) == known and bool(firsts - {finder})

    def add_pairs(self, pairs: bytes, finder: Cursor | None = None) -> bytes:
        """Logs `PAIR` records, and returns those that were new."""
        records = np.frombuffer(pairs, PAIR).copy()
        records["run"] = 0
        listed = dict.fromkeys(records.view(f"V{PAIR.itemsize}").tolist())
        new = [each for each in listed if each not in self._distinct_pairs]
        self._distinct_pairs.update(new)
        if finder and finder.pair_bytes == len(self._pairs):
            finder.pair_bytes += len(new) * PAIR.itemsize
        self._pairs += b"".join(new)
        return b"".join(new)

    def hand_over(self, cursor: Cursor, turn: Turn, room: int) -> None:
        """Adds to `turn` all that a worker has not been sent, but only `room` bytes of inputs."""
        turn.pairs = bytes(self._pairs[cursor.pair_bytes :])
        cursor.pair_bytes = len(self._pairs)
        unread = self.findings[cursor.findings :]
        turn.findings = [finding for finding, finder in unread if finder != cursor.worker]
        cursor.findings = len(self.findings)

        while cursor.inputs < len(self.inputs) and room > 0:
            source, keep, finder, starting = self.inputs[cursor.inputs]
            cursor.inputs += 1
            if finder != cursor.worker:
                with suppress(OSError):  # Another fuzzer, or the user, may have removed the file.
                    data = _content(source)
                    if starting:
                        turn.starting.append(data)
                    else:
                        turn.inputs.append((data, keep))
                    room -= max(len(data), TURN_BYTES // MAX_INPUTS_A_TURN)


def _content(source: bytes | Path | Entry) -> bytes:
    if isinstance(source, Entry):
        return _queue_file(source.folder, source.name)
    return source if isinstance(source, bytes) else source.read_bytes()


@lru_cache(maxsize=256)
def _queue_file(folder: Path, name: str) -> bytes:
    """Cached, since a new input goes to every worker in turn and its file never changes."""
    return (folder / name).read_bytes()
