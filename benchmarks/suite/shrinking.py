"""Over the bug suite: how far findings shrink, how long that takes, and whether fixes check out."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.results import Result
from benchmarks.suite.programs import Program
from benchmarks.targets import compilers
from muzz.build.program import prepare

UNRELATED_FUNCTION = "\n\nint unrelated(int *counter) { return ++*counter; }\n\n\n"
COLUMNS = ["Program", "Fewest known", "Shrunk to", "Seconds", "Findings", "Twin", "Moved"]


def measure(programs: list[Program], seconds: int, seed: int) -> Result:
    result = Result("shrinking", "Shrinking, and checking a fix", COLUMNS)
    rows = []
    for program in programs:
        with tempfile.TemporaryDirectory() as folder:
            row = _measure(program, Path(folder), seconds, seed)
        result.add(program.name, program.preemptions, *(row or [None] * 5))
        rows += [(program.preemptions, *row)] if row else []
    if rows:
        known, shrunk, times, _, twins, moved = zip(*rows, strict=True)
        fewest = sum(ours <= theirs for ours, theirs in zip(shrunk, known, strict=True))
        result.notes += [
            f"{len(rows)} of {len(programs)} bugs were found in {seconds} s, with seed {seed}.",
            f"{fewest} shrank to the fewest preemptions known.",
            f"Seconds is all that `muzz fuzz --stop-on-finding` took beside searching: start-up, "
            f"confirming and shrinking. The median is {sorted(times)[len(times) // 2]:.1f}, "
            f"the most {max(times):.1f}.",
            f"{twins.count('passes')} fixed twins pass `muzz replay`. With blank lines and an "
            f"unrelated function added, {moved.count('fails')} buggy programs still fail it.",
        ]
    return result


def _measure(program: Program, folder: Path, seconds: int, seed: int) -> tuple | None:
    text = program.source.read_text()
    buggy = _build(program, text, folder / "buggy")
    prepared = prepare(buggy)
    for variant in ("fast", "compare"):
        prepared.variant(variant)
    out, seeds = folder / "out", folder / "seeds"
    seeds.mkdir()
    (seeds / "trigger").write_bytes(program.trigger or b"0")
    options = ("-i", seeds, "-o", out, "-s", seed, "-V", seconds, "--detect", program.kind)
    start = time.monotonic()
    _muzz("fuzz", *options, "--stop-on-finding", "--", buggy)
    elapsed = time.monotonic() - start
    report = json.loads(_muzz("report", out, "--format", "json").stdout)
    if not report["findings"]:
        return None
    finding = report["findings"][0]
    twin = _build(program, text, folder / "twin", "-DFIXED")
    spaced = UNRELATED_FUNCTION + text.replace(";\n", ";\n\n")
    moved = _build(program, spaced, folder / "moved")
    verdicts = (
        {0: "passes", 1: "fails", 3: "undecided"}[
            _muzz("replay", finding["path"], "--", each).returncode
        ]
        for each in (twin, moved)
    )
    return finding["preemptions"], elapsed - report["seconds"], len(report["findings"]), *verdicts


def _build(program: Program, text: str, folder: Path, *flags: str) -> Path:
    folder.mkdir()
    source = folder / program.source.name
    source.write_text(text)
    muzz = compilers.muzz()
    compiler = [muzz.cc] if source.suffix == ".c" else [muzz.cxx, "-std=c++20"]
    options = ["-O1", "-pthread", *program.flags, *flags]
    subprocess.run([*compiler, *options, source, "-o", folder / program.name], check=True)
    return folder / program.name


def _muzz(*arguments: object) -> subprocess.CompletedProcess:
    command = [compilers.tool("muzz", "muzz"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1, 3):
        raise RuntimeError(f"{' '.join(command)} failed: {done.stderr}")
    return done
