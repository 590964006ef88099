"""What a stress test's long runs cost, and how soon a bug at the end of one is found."""

import subprocess
from pathlib import Path

from benchmarks.fuzzers import scratch_folder, usage_of
from benchmarks.results import Result
from benchmarks.targets.catalogue import HARNESSES
from benchmarks.targets.compilers import llvm_tool, tool
from muzz.build.program import prepare
from muzz.findings.store import load
from muzz.search.compiled.library import EXPLORER, MUTATORS, build_libraries

_LOADS = [("mutex", "2"), ("mutex", "32"), ("mutexes", "2"), ("atomic", "2")]
_BUGS = ["race", "split"]
_RUNS = 4


def measure() -> list[Result]:
    with scratch_folder() as folder:
        native, ours = folder / "native", folder / "ours"
        for compiler, program in (llvm_tool("clang"), native), (tool("muzz-cc", "muzz"), ours):
            source = HARNESSES / "long_run.c"
            subprocess.run([compiler, "-O2", "-g", "-pthread", source, "-o", program], check=True)
        prepare(ours).variant("fast")
        build_libraries(MUTATORS, EXPLORER)  # Or the first search would include their compiling.
        return [_costs(native, ours), _bugs(ours)]


def _costs(native: Path, ours: Path) -> Result:
    columns = ["Rounds of", "Workers", "Native", "A run under muzz", "Ratio"]
    result = Result("long-runs", "Processor seconds for ten million rounds", columns)
    for arguments in _LOADS:
        plain = min(usage_of([native, *arguments])[0] for _ in range(_RUNS))
        first, all_runs = (_search(ours, arguments, runs, 0)[0] for runs in (1, 1 + _RUNS))
        each = (all_runs - first) / _RUNS
        result.add(*arguments, plain, each, each / plain)
    result.notes.append(f"The least of {_RUNS} native runs, and the mean of {_RUNS} checked ones.")
    return result


def _bugs(ours: Path) -> Result:
    columns = ["Bug", "First run", "Processor seconds", "Preemptions", "KB"]
    result = Result("long-bugs", "A bug that follows ten million rounds", columns)
    for bug in _BUGS:
        seconds, out = _search(ours, (*_LOADS[0], bug), 100, 1)
        [stored] = out.glob("findings/*/finding.json")
        finding = load(stored.parent)
        kilobytes = stored.stat().st_size // 1000
        result.add(bug, finding.first_run, seconds, finding.schedule.preemptions, kilobytes)
    result.notes.append("The seconds are the whole command's, with confirming and shrinking.")
    return result


def _search(
    program: Path, arguments: tuple[str, ...], runs: int, status: int
) -> tuple[float, Path]:
    out = program.with_name("-".join([*arguments, str(runs)]))
    options = ["-o", out, "-s", "1", "-E", str(runs), "--stop-on-finding"]
    command = [tool("muzz", "muzz"), "fuzz", *options, "--", program, *arguments]
    return usage_of(command, status)[0], out
