"""The files through which AFL++ and its tools see one of our fuzzers as one of theirs."""

import os
import re
import sys
import time
from pathlib import Path
from typing import Self

from muzz.campaign.folder import disk, layout
from muzz.campaign.folder.queue import numbered_files
from muzz.campaign.folder.writer import Folder
from muzz.findings.kinds import KINDS
from muzz.findings.model import Finding

PLOT_HEADER = (
    "# relative_time, cycles_done, cur_item, corpus_count, pending_total, pending_favs, map_size, "
    "saved_crashes, saved_hangs, max_depth, execs_per_sec, total_execs, edges_found\n"
)
_MAIN_NODE = "is_main_node"
_FINDING = ",finding:"


def _harmless(text: str) -> str:
    """Removes all that a shell or a browser could act on.

    `afl-whatsup` runs `fuzzer_stats` as shell code, and `afl-plot` puts it in a page.
    """
    return re.sub(r"[^A-Za-z0-9 _./@=,+-]", "_", text)


class AflView:
    """Keeps `crashes/`, `hangs/`, `fuzzer_stats` and `plot_data`. A context manager.

    All of it derives from the rest of the folder, and is repaired at each start.
    """

    def __init__(self, folder: Folder, *, main: bool) -> None:
        self._folder = folder
        self._instance = folder.instance
        self._main = main
        self._started = int(time.time())
        self._copies: dict[str, Path] = {}
        self._plotted = (folder.state.elapsed, folder.state.totals.runs)

    def __enter__(self) -> Self:
        for name in ("crashes", "hangs"):
            (self._instance / name).mkdir(exist_ok=True)
            for entry in numbered_files(self._instance / name):
                finding_id = entry.name.partition(_FINDING)[2]
                if finding_id in self._folder.store.findings:
                    self._copies[finding_id] = entry.path
                elif finding_id:
                    entry.path.unlink()
        for finding in self._folder.store.findings.values():
            self.add_finding(finding)
        self._write("fuzzer_setup", f"# command line:\n{_harmless(' '.join(sys.argv))}\n")
        if not (self._instance / layout.PLOT).exists():
            self._write(layout.PLOT, PLOT_HEADER)
        # AFL++'s secondary fuzzers read the queue of the one that has this file, and no other.
        (self._instance / _MAIN_NODE).unlink(missing_ok=True)
        if self._main:
            (self._instance / _MAIN_NODE).touch()
        return self

    def __exit__(self, *_: object) -> None:
        (self._instance / _MAIN_NODE).unlink(missing_ok=True)

    def add_finding(self, finding: Finding) -> None:
        """Puts a copy of a finding's input where AFL++ would have saved it."""
        if finding.id not in self._copies:
            name = "hangs" if KINDS[finding.kind].ending == "stuck" else "crashes"
            number = max((int(each.name[3:9]) for each in self._saved(name)), default=-1) + 1
            file = self._instance / name / f"id:{number:06}{_FINDING}{finding.id}"
            self._copies[finding.id] = file
        file = self._copies[finding.id]
        if not file.exists() or file.read_bytes() != finding.input:
            disk.publish(file, finding.input, self._folder.drafts)

    def update(self) -> None:
        """Writes the statistics, and one more line of the plot."""
        state, totals = self._folder.state, self._folder.state.totals
        if not totals.runs or not totals.corpus:
            return  # afl-whatsup divides by both.
        crashes, hangs = self._saved("crashes"), self._saved("hangs")
        coverage = f"{100 * totals.edges / max(totals.total_edges, 1):.2f}%"
        statistics = {
            "start_time": self._started,
            "last_update": int(time.time()),
            "run_time": int(state.elapsed),
            "fuzzer_pid": os.getpid(),
            # Our search has no cycles through the queue, no current item and none pending.
            **dict.fromkeys(("cycles_done", "cycles_wo_finds", "cur_item"), 0),
            **dict.fromkeys(("pending_favs", "pending_total"), 0),
            "execs_done": totals.runs,
            "execs_per_sec": f"{totals.runs / max(state.elapsed, 1e-3):.2f}",
            "corpus_count": totals.corpus,
            "bitmap_cvg": coverage,
            "saved_crashes": len(crashes),
            "saved_hangs": len(hangs),
            "last_find": _newest([self._folder.queue.entries[-1].path]),
            "last_crash": _newest(crashes),
            "last_hang": _newest(hangs),
            "exec_timeout": state.target.timeout_ms,
            "edges_found": totals.edges,
            "total_edges": totals.total_edges,
            "afl_banner": _harmless(Path(state.program).name),
            "afl_version": "muzz",
            "command_line": _harmless(" ".join(sys.argv)),
        }
        self._write("fuzzer_stats", "".join(f"{k:<18}: {v}\n" for k, v in statistics.items()))

        seconds, runs = self._plotted
        if state.elapsed > seconds:
            speed = (totals.runs - runs) / (state.elapsed - seconds)
            with (self._instance / layout.PLOT).open("a") as plot:
                plot.write(
                    f"{int(state.elapsed)}, 0, 0, {totals.corpus}, 0, 0, {coverage}, "
                    f"{len(crashes)}, {len(hangs)}, 0, {speed:.2f}, {totals.runs}, {totals.edges}\n"
                )
            self._plotted = (state.elapsed, totals.runs)

    def _saved(self, name: str) -> list[Path]:
        return [file for file in self._copies.values() if file.parent.name == name]

    def _write(self, name: str, text: str) -> None:
        disk.publish(self._instance / name, text.encode(), self._folder.drafts)


def _newest(files: list[Path]) -> int:
    return int(max((file.stat().st_mtime for file in files if file.exists()), default=0))
