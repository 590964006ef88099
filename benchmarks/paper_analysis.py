"""The static analysis on real programs: its time, its precision, and what it misses."""

import time

from benchmarks import compilers
from benchmarks.building import build
from benchmarks.fuzzers import scratch_folder
from benchmarks.paper_sharing import observe_sharing
from benchmarks.results import Result
from benchmarks.targets import Target
from muzz.analysis.scope import find_scope
from muzz.build.program import prepare
from muzz.llvm.ir import Module


def measure(targets: list[Target]) -> Result:
    columns = ["Target", "Instructions", "Seconds", "Accesses", "In scope", "Candidates"]
    result = Result("analysis", "Static analysis", [*columns, "Seen shared", "Missed"])
    for target in targets:
        executable, *arguments = build(target, compilers.muzz())
        program = prepare(executable)
        with Module(program.toolchain.libllvm, program.bitcode.read_bytes()) as module:
            started = time.process_time()
            found = find_scope(module, program.exported).summary
            seconds = time.process_time() - started
        runs = [
            [str(seed) if word == "@@" else word for word in arguments or ["@@"]]
            for seed in sorted(target.seed_folder().iterdir())
        ]
        with scratch_folder() as folder:
            seen, missed = observe_sharing(program, runs, folder)
        shares = (f"{n / found.accesses:.0%}" for n in (found.accesses_in_scope, found.candidates))
        counts = (found.accesses, *shares, len(seen), len(missed))
        result.add(target.name, found.instructions, seconds, *counts)
        result.notes += [f"{target.name}: missed {place}" for place in sorted(set(missed))]
    result.notes.append("Instructions and accesses are those of reachable code, built with -O2.")
    return result
