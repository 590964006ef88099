"""Known bugs of old releases: are they found, do they replay, and are they gone once fixed?"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.fuzzers import run_muzz, scratch_folder
from benchmarks.results import Result
from benchmarks.targets.catalogue import TARGETS
from benchmarks.targets.compilers import tool
from muzz.campaign.folder.finding_store import Filed
from muzz.campaign.folder.reader import read_campaign
from muzz.findings.model import Finding


@dataclass(frozen=True)
class KnownBug:
    description: str
    harness: str
    releases: tuple[str, str]
    kind: str
    #: Tells this bug from others of its kind: a pattern for the functions and lines on its stacks.
    mark: str
    options: tuple[str, ...] = ()

    def is_shown_by(self, finding: Finding) -> bool:
        frames = [frame for stack in finding.stacks for frame in stack.frames]
        text = "\n".join(f"{frame.function} {finding.source_line(frame)}" for frame in frames)
        return finding.kind == self.kind and re.search(self.mark, text) is not None


_BLOSC, _PYSAM = ("1.7.0", "1.8.1"), ("0.15.4", "0.16.0.1")
BUGS = {
    "A": KnownBug("A. c-blosc: race on first use", "blosc", _BLOSC, "race", "_implementation"),
    "B": KnownBug("B. c-blosc: mutex left locked", "blosc-global", _BLOSC, "deadlock", "_compress"),
    "C": KnownBug("C. htslib: failed write", "bgzf-write", _PYSAM, "deadlock", "tpool_dispatch"),
    "C-injected": KnownBug(
        "C, --inject io",
        "bgzf-inject",
        _PYSAM,
        "deadlock",
        "tpool_dispatch",
        ("--inject", "io"),
    ),
    "D": KnownBug("D. htslib: race on errcode", "bgzf-write", _PYSAM, "race", "fp->errcode"),
    "E": KnownBug("E. htslib: race on cache_size", "bgzf-cache", _PYSAM, "race", "cache_size"),
    "F": KnownBug("F. htslib: reader misses a command", "bgzf-rewind", _PYSAM, "hang", "mt_eof"),
    "G": KnownBug("G. htslib: pool flush", "hts-pool", ("0.17.0", "0.18.0"), "deadlock", "_flush"),
}


def measure(bugs: list[KnownBug], seconds: int, trials: int, replays: int) -> Result:
    columns = ["Bug", "Kind", "Found", "Median seconds", "Median run", "Replayed", "When fixed"]
    result = Result("bugs", "Known bugs", columns)
    with scratch_folder() as scratch:
        for bug in bugs:
            broken, fixed = bug.releases
            searches = (_search(bug, broken, scratch, seconds, 1 + seed) for seed in range(trials))
            found = [filed for filed in searches if filed]
            result.add(
                bug.description,
                bug.kind,
                f"{len(found)}/{trials}",
                median(filed.item.first_seconds for filed in found) if found else None,
                round(median(filed.item.first_run for filed in found)) if found else None,
                f"{_recurrences(found[0].path, replays)}/{replays}" if found else None,
                "REPORTED" if _search(bug, fixed, scratch, seconds, seed=1) else "absent",
            )
    result.notes.append(f"Default settings, {seconds} s a trial; one trial on the fixed release.")
    return result


def _search(bug: KnownBug, release: str, scratch: Path, seconds: int, seed: int) -> Filed | None:
    """A campaign's earliest finding that is this bug. Bugs of one target share its campaigns."""
    name = f"{bug.harness}-{release}"
    folder = scratch / f"{name}-{seed}"
    if not folder.exists():
        folder.mkdir()
        run_muzz(TARGETS[name], folder, seconds, seed, bug.options)
    shown = (each for each in read_campaign(folder / "out").findings if bug.is_shown_by(each.item))
    return min(shown, key=lambda each: each.item.first_run, default=None)


def _recurrences(finding: Path, replays: int) -> int:
    command = [tool("muzz", "muzz"), "replay", str(finding)]
    return sum(subprocess.run(command, capture_output=True).returncode == 1 for _ in range(replays))
