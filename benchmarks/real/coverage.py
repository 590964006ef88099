"""Branch coverage after equal time, counted by llvm-cov on a build that no fuzzer ran."""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.fuzzers import Trial, run_muzz, run_peer, scratch_folder
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build
from benchmarks.targets.catalogue import Target
from benchmarks.targets.compilers import llvm_tool


def measure(targets: list[Target], seconds: int, trials: int) -> Result:
    columns = ["Target", "Starting inputs", "muzz", "AFL++ with CmpLog", "Ratio"]
    result = Result("coverage", "Branches covered", columns, axis="branches covered")
    for target in targets:
        start = branches(target, list(target.seed_folder().iterdir()))
        ours = _covered(run_muzz, target, seconds, trials)
        peer = "afl-persistent" if target.harness else "afl-fork"
        theirs = _covered(partial(run_peer, peer, cmplog=True), target, seconds, trials)
        for series, count in zip(columns[1:4], (start, ours, theirs), strict=True):
            result.plot(series, target.name, count)
        result.add(target.name, start, ours, theirs, ours / theirs)
    result.notes.append(f"Medians of {trials} trials of {seconds} s.")
    result.notes.append("AFL++ is persistent on harnesses, and uses its fork server on programs.")
    return result


def _covered(run: Callable[..., Trial], target: Target, seconds: int, trials: int) -> int:
    counts = []
    for seed in range(1, trials + 1):
        with scratch_folder() as folder:
            counts.append(branches(target, run(target, folder, seconds, seed).corpus))
    return round(median(counts))


def branches(target: Target, corpus: list[Path]) -> int:
    """How many branches the inputs take, each run once with the kernel scheduling."""
    program, *arguments = build(target, compilers.coverage())
    with scratch_folder() as folder:
        # With %m, every run adds to one file.
        environment = os.environ | {"LLVM_PROFILE_FILE": str(folder / "%m.profraw")}
        for path in corpus:
            command = [program, *(word.replace("@@", str(path)) for word in arguments)]
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    command,
                    input=path.read_bytes(),
                    cwd=folder,
                    env=environment,
                    capture_output=True,
                    timeout=2,
                )
        profile = folder / "merged.profdata"
        merge = [llvm_tool("llvm-profdata"), "merge", "-o", profile, *folder.glob("*.profraw")]
        subprocess.run(merge, check=True)
        export = [llvm_tool("llvm-cov"), "export", "-summary-only", "-instr-profile", profile]
        summary = json.loads(subprocess.check_output([*export, program]))
    return summary["data"][0]["totals"]["branches"]["covered"]
