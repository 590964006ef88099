"""Stores the edges that a fuzzer has taken, and works out from them which source lines ran.

The folder also gets a copy of the program's line map, so a report needs no program.
"""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from muzz.analysis.line_map import CallKind, LineMap, unpack
from muzz.campaign.folder import disk, layout
from muzz.errors import MuzzError
from muzz.findings.model import Finding
from muzz.runtime.protocol import Reached

_Key = TypeVar("_Key")


class Reach(IntEnum):
    """How far the search got with a piece of code. Of two accounts, the greater holds."""

    NEVER = 0
    WITHOUT_THREADS = 1
    """It ran, but only in runs that never started a thread."""
    WITH_THREADS = 2


class ThreadingCall(NamedTuple):
    """A line that starts a thread, takes a lock or waits."""

    line: int
    kind: CallKind
    function: str


@dataclass
class FileCoverage:
    """What ran of one source file. Lines for which there is no code are left out."""

    path: str
    system: bool
    lines: dict[int, Reach] = field(default_factory=dict)
    functions: dict[tuple[int, str], Reach] = field(default_factory=dict)
    """By first line and name."""
    calls: dict[ThreadingCall, Reach] = field(default_factory=dict)

    @property
    def lines_run(self) -> int:
        """How many of `lines` ran."""
        return sum(map(bool, self.lines.values()))

    @property
    def functions_run(self) -> int:
        """How many of `functions` ran."""
        return sum(map(bool, self.functions.values()))


class Edges:
    """A byte of `Reached` flags for each edge, over all the workers and sessions of one fuzzer."""

    def __init__(self, instance: Path, *, has_lines: bool) -> None:
        """The edges of the paper's modes have no lines, so they are not stored."""
        self._instance = instance
        self._has_lines = has_lines
        file = instance / layout.EDGES
        self._saved = self._flags = file.read_bytes() if file.exists() else b""

    def add(self, flags: bytes) -> int:
        """Merges in one worker's flags, and returns how many edges runs have taken."""
        merged = np.frombuffer(flags, np.uint8)
        if len(self._flags) == len(flags):
            merged = merged | np.frombuffer(self._flags, np.uint8)
        self._flags = merged.tobytes()
        return int(np.count_nonzero(merged & Reached.RUN))

    def save(self, line_map: Callable[[], bytes]) -> None:
        """Writes the flags if they have changed, and the first time the line map too."""
        if self._has_lines and self._flags != self._saved:
            instance, drafts = self._instance, self._instance / layout.PRIVATE
            if not (instance / layout.LINE_MAP).exists():
                disk.publish(instance / layout.LINE_MAP, line_map(), drafts, durable=True)
            disk.publish(instance / layout.EDGES, self._flags, drafts)
            self._saved = self._flags


def read_coverage(instances: list[Path], findings: Sequence[Finding]) -> list[FileCoverage]:
    """The combined coverage of these fuzzers, sorted by path, with system headers last.

    A run that fails may end before it comes to a counter. The `findings` show where such runs were.
    """
    stopped = {
        (os.path.normpath(Path(finding.root, frame.file)), frame.line): finding.threaded
        for finding in sorted(findings, key=lambda finding: finding.threaded)
        for frame in (
            *(frame for stack in finding.stacks for frame in stack.frames),
            *(wait.place for wait in finding.waits),
        )
    }
    files: dict[str, FileCoverage] = {}
    # Fuzzers of one build have the same map, which is then worked through only once.
    edges_by_map: dict[bytes, int] = defaultdict(int)
    for instance in instances:
        if (instance / layout.EDGES).exists() and (instance / layout.LINE_MAP).exists():
            edges = int.from_bytes((instance / layout.EDGES).read_bytes(), "little")
            edges_by_map[(instance / layout.LINE_MAP).read_bytes()] |= edges
    for packed, edges in edges_by_map.items():
        try:
            line_map = unpack(packed)
            flags = np.frombuffer(edges.to_bytes(line_map.edges, "little"), np.uint8)
            _add(files, line_map, flags, stopped)
        except (zlib.error, IndexError, OverflowError, ValueError) as error:
            raise MuzzError(
                f"The coverage in {instances[0].parent} is damaged: {error}. Delete the files "
                f"{layout.EDGES} and {layout.LINE_MAP} there, and resume the campaign."
            ) from error
    return sorted(
        (file for file in files.values() if file.lines), key=lambda file: (file.system, file.path)
    )


def coverage_of(line_map: bytes, edges: bytes) -> list[FileCoverage]:
    """What ran of each file, given a packed `LineMap` and a byte of `Reached` flags an edge."""
    files: dict[str, FileCoverage] = {}
    _add(files, unpack(line_map), np.frombuffer(edges, np.uint8), {})
    return list(files.values())


def _add(
    files: dict[str, FileCoverage],
    line_map: LineMap,
    edges: npt.NDArray[np.uint8],
    stopped: dict[tuple[str, int], bool],
) -> None:
    """`stopped` has lines that are known to have run, and whether that was with threads."""
    contents = np.frombuffer(line_map.contents, np.uint32).reshape(-1, 2)
    rows = np.frombuffer(line_map.lines, np.uint32).reshape(-1, 3).tolist()
    # Every run takes up where start-up left off, so start-up is part of the threaded runs too.
    threaded = Reached.THREADED | Reached.START_UP if (edges & Reached.THREADED).any() else 0
    known = {
        Reach.WITH_THREADS: np.flatnonzero(edges & threaded).tolist(),
        Reach.WITHOUT_THREADS: np.flatnonzero(edges).tolist(),
        Reach.NEVER: [*np.flatnonzero(edges == 0).tolist(), line_map.edges],
    }
    normal = [os.path.normpath(os.fsdecode(path)) for path, _ in line_map.files]
    shown: dict[int, Reach] = {}
    for index, (file, number, _) in enumerate(rows if stopped else ()):
        if (with_threads := stopped.get((normal[file], number))) is not None:
            shown[index] = Reach.WITH_THREADS if with_threads else Reach.WITHOUT_THREADS
            holders = contents[contents[:, 1] == index, 0].tolist()
            # A line that lies in several blocks does not tell which of them ran.
            if len(holders) == 1 and holders[0] > line_map.edges:
                known[shown[index]] += holders
    blocks = _spread(known, line_map, int(contents[:, 0].max(initial=0)))
    lines = np.full(len(rows), -1)
    np.maximum.at(lines, contents[:, 1], np.array(blocks)[contents[:, 0]])
    np.maximum.at(lines, np.array(list(shown), int), np.array(list(shown.values()), int))
    # A function that was inlined leaves a copy that nothing calls. A line that is only there has no
    # code where the function runs, and nothing shows whether it ran.
    functions = np.array([function for _, _, function in rows], int)
    has_code = np.isin(np.arange(len(rows)), contents[contents[:, 0] != line_map.edges, 1])
    lines[~has_code & np.isin(functions, functions[has_code])] = -1

    paths = [(os.fsdecode(path), system) for path, system in line_map.files]
    covered = [files.setdefault(path, FileCoverage(path, system)) for path, system in paths]
    names = [name.decode(errors="replace") for _, _, name in line_map.functions]
    for (file, number, function), state in zip(rows, lines.tolist(), strict=True):
        _raise(covered[file].lines, number, state)
        home, first_line, _ = line_map.functions[function]
        if first_line:  # Functions that the compiler made have none.
            _raise(covered[home].functions, (first_line, names[function]), state)
    for kind, block, line in line_map.calls:
        file, number, function = rows[line]
        state = max(blocks[block], shown.get(line, -1))
        _raise(covered[file].calls, ThreadingCall(number, kind, names[function]), state)


def _spread(known: dict[Reach, list[int]], line_map: LineMap, last_block: int) -> list[int]:
    """The reach of each block, given that of some, the greatest first.

    Nothing shows whether some blocks ran, such as an endless loop with no branch. They get -1.
    """
    implications = np.frombuffer(line_map.implications, np.uint32).reshape(-1, 2)
    effects = defaultdict(list)
    for cause, effect in implications.tolist():
        effects[cause].append(effect)
    blocks = [-1] * (max(line_map.edges, last_block, int(implications.max(initial=0))) + 1)
    for reach, pending in known.items():
        while pending:
            if blocks[block := pending.pop()] < reach:
                blocks[block] = reach
                pending += effects.get(block, ())
    return blocks


def _raise(table: dict[_Key, Reach], key: _Key, state: int) -> None:
    if state > table.get(key, -1):
        table[key] = Reach(state)
