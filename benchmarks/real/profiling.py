"""Where a campaign's processor time goes, as `perf` samples it."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from benchmarks.campaigns.scaling import fuzz_command
from benchmarks.fuzzers import scratch_folder
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build, prepare_fully
from benchmarks.targets.catalogue import Target
from benchmarks.targets.compilers import llvm_tool, tool
from muzz.build.prepare.runtime import runtime_object

PARTS = ["Program", "Libraries", "memset, memcpy", "Runtime", "Kernel", "Other variants", "Python"]
_SAMPLE = re.compile(r"^\s*(\d+)\s+([\d.]+):\s+[0-9a-f]+ (.*) \((.*)\)$", re.MULTILINE)


def measure(targets: list[Target], seconds: int) -> Result:
    result = Result("profile", "Shares of processor time", ["Target", *PARTS])
    for target in targets:
        parts = _profile(target, seconds)
        result.add(target.name, *(f"{parts[part] / parts.total():.0%}" for part in PARTS))
    result.notes.append(f"One campaign of {seconds} s on each, without its first second.")
    return result


def _profile(target: Target, seconds: int) -> Counter[str]:
    program = prepare_fully(build(target, compilers.muzz())[0], seconds)
    variants = filter(program.ready, ("fast", "compare", "asan"))
    fast, *others = (str(program.variant(name).executable) for name in variants)
    runtime = _functions(runtime_object(program.toolchain, "MUZZ_FAST"))
    with scratch_folder() as folder:
        options = ("-i", target.seed_folder(), "-s", 1, "-V", seconds)
        samples = _sample(fuzz_command(target, folder / "out", *options), folder, seconds)
    searching = {process for process, _, file in samples if file == fast}
    checking = {process for process, _, file in samples if file in others}

    def part_of(process: str, function: str, file: str) -> str:
        if process not in searching:
            return "Other variants" if process in checking else "Python"
        if file == fast:
            return "Runtime" if function in runtime else "Program"
        if file.startswith("[kernel"):
            return "Kernel"
        return "memset, memcpy" if re.match("__mem(set|move|cpy)", function) else "Libraries"

    return Counter(part_of(*sample) for sample in samples)


def _sample(command: list[str], folder: Path, seconds: int) -> list[tuple[str, str, str]]:
    """The process, function and file of each sample after start-up and before the final checks."""
    perf = tool("perf", "linux-perf")
    record = [perf, "record", "--no-buildid", "-e", "cpu-clock", "-F", "4000", "-D", "1000"]
    subprocess.run([*record, "-o", "samples", *command], cwd=folder, capture_output=True)
    script = [perf, "script", "-i", "samples", "--no-demangle", "-F", "pid,time,ip,sym,dso"]
    samples = _SAMPLE.findall(subprocess.check_output(script, cwd=folder, text=True))
    end = float(samples[0][1]) + seconds - 1
    return [(process, name, file) for process, time, name, file in samples if float(time) < end]


def _functions(object_file: Path) -> set[str]:
    listing = [llvm_tool("llvm-nm"), "--defined-only", "--just-symbol-name", str(object_file)]
    return set(subprocess.check_output(listing, text=True).split())
