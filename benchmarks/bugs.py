"""Known bugs of old releases: are they found, do they replay, and are they gone once fixed?"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.compilers import tool
from benchmarks.fuzzers import run_muzz, scratch_folder
from benchmarks.results import Result
from benchmarks.targets import TARGETS
from muzz.campaign.reader import read_campaign
from muzz.findings.model import Finding


@dataclass(frozen=True)
class KnownBug:
    description: str
    harness: str
    releases: tuple[str, str]
    kind: str
    #: Tells this bug from others of its kind: a pattern for the functions and lines on its stacks.
    mark: str

    def is_shown_by(self, finding: Finding) -> bool:
        frames = [frame for stack in finding.stacks for frame in stack.frames]
        text = "\n".join(f"{frame.function} {finding.source_line(frame)}" for frame in frames)
        return finding.kind == self.kind and re.search(self.mark, text) is not None


_BLOSC, _PYSAM = ("1.7.0", "1.8.1"), ("0.15.4", "0.16.0.1")
BUGS = {
    "A": KnownBug("c-blosc: race on first use", "blosc", _BLOSC, "race", "_implementation"),
    "B": KnownBug("c-blosc: mutex left locked", "blosc-global", _BLOSC, "deadlock", "_compress"),
    "C": KnownBug("htslib: failed write", "bgzf-write", _PYSAM, "deadlock", "process_flush"),
    "D": KnownBug("htslib: race on errcode", "bgzf-write", _PYSAM, "race", "fp->errcode"),
    "E": KnownBug("htslib: race on cache_size", "bgzf-cache", _PYSAM, "race", "cache_size"),
    "F": KnownBug("htslib: reader misses a command", "bgzf-rewind", _PYSAM, "hang", "mt_eof"),
    "G": KnownBug("htslib: pool flush", "hts-pool", ("0.17.0", "0.18.0"), "deadlock", "_flush"),
}


def measure(bugs: list[KnownBug], seconds: int, trials: int, replays: int) -> Result:
    columns = ["Bug", "Kind", "Found", "Median seconds", "Median run", "Replayed", "When fixed"]
    result = Result("bugs", "Known bugs", columns)
    for bug in bugs:
        broken, fixed = bug.releases
        found: list[Finding] = []
        replayed = None
        for seed in range(1, trials + 1):
            with scratch_folder() as folder:
                for finding, path in _search(bug, broken, folder, seconds, seed)[:1]:
                    found.append(finding)
                    replayed = replayed or f"{_recurrences(path, replays)}/{replays}"
        with scratch_folder() as folder:
            remains = _search(bug, fixed, folder, seconds, seed=1)
        result.add(
            bug.description,
            bug.kind,
            f"{len(found)}/{trials}",
            median(finding.first_seconds for finding in found) if found else None,
            round(median(finding.first_run for finding in found)) if found else None,
            replayed,
            "REPORTED" if remains else "absent",
        )
    result.notes.append(f"Default settings, {seconds} s a trial; one trial on the fixed release.")
    return result


def _search(
    bug: KnownBug, release: str, folder: Path, seconds: int, seed: int
) -> list[tuple[Finding, Path]]:
    """The findings of one campaign that are this bug, earliest first."""
    run_muzz(TARGETS[f"{bug.harness}-{release}"], folder, seconds, seed)
    filed = sorted(read_campaign(folder / "out").findings, key=lambda each: each.item.first_run)
    return [(each.item, each.path) for each in filed if bug.is_shown_by(each.item)]


def _recurrences(finding: Path, replays: int) -> int:
    command = [tool("muzz", "muzz"), "replay", str(finding)]
    return sum(subprocess.run(command, capture_output=True).returncode == 1 for _ in range(replays))
