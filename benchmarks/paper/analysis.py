"""The static analysis on real programs: its time, its precision, and what it misses."""

import itertools
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.fuzzers import scratch_folder
from benchmarks.paper.sharing import observe_sharing
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build
from benchmarks.targets.catalogue import Target
from muzz.analysis.scope import Summary, find_scope
from muzz.build.program import Program, prepare
from muzz.build.tools import run
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Module
from muzz.llvm.kinds import Linkage

_MILLION = 1_000_000
_COLUMNS = "Target,Instructions,Seconds,MB,Accesses,In scope,Candidates,Seen shared,Missed"


def measure(targets: list[Target]) -> Result:
    result = Result("analysis", "Static analysis", _COLUMNS.split(","))
    sizes = {}
    for target in targets:
        executable, *arguments = build(target, compilers.muzz())
        program = prepare(executable)
        cells = _cells(program.toolchain.libllvm, program.bitcode.read_bytes(), program.exported)
        sizes[program] = cells[0]
        runs = [
            [str(seed) if word == "@@" else word for word in arguments or ["@@"]]
            for seed in sorted(target.seed_folder().iterdir())
        ]
        with scratch_folder() as folder:
            seen, missed = observe_sharing(program, runs, folder)
        result.add(target.name, *cells, len(seen), len(missed))
        result.notes += [f"{target.name}: missed {place}" for place in sorted(set(missed))]
    result.add("copies", *_cells(program.toolchain.libllvm, _copies(sizes), []), None, None)
    result.notes.append("Instructions and accesses are those of reachable code, built with -O2.")
    result.notes.append("`copies` is one program that calls separate copies of all those above.")
    return result


def _cells(libllvm: Path, bitcode: bytes, exported: list[str]) -> list[object]:
    # A process of its own has a peak memory of its own.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        found, seconds, megabytes = pool.submit(_analyse, libllvm, bitcode, exported).result()
    shares = (f"{n / found.accesses:.0%}" for n in (found.accesses_in_scope, found.candidates))
    return [found.instructions, seconds, megabytes, found.accesses, *shares]


def _analyse(libllvm: Path, bitcode: bytes, exported: list[str]) -> tuple[Summary, float, int]:
    started = time.process_time()
    with Module(libllvm, bitcode) as module:
        summary = find_scope(module, exported).summary
        seconds = time.process_time() - started
    return summary, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def _copies(sizes: dict[Program, int]) -> bytes:
    """A program of at least a million reachable instructions."""
    programs: list[Program] = []
    for program in itertools.cycle(sizes):
        if sum(map(sizes.__getitem__, programs)) >= _MILLION:
            break
        programs.append(program)
    names = [f"copy{number}" for number in range(len(programs))]
    calls = "".join(
        f"int {name}(); {name}({'*words, 1L' if program.harness else 'count, words'});"
        for name, program in zip(names, programs, strict=True)
    )
    source = f"int main(int count, char **words) {{ {calls} }}".encode()
    toolchain = program.toolchain
    main = run(toolchain.clang, "-w", "-c", "-emit-llvm", "-x", "c", "-", "-o", "-", stdin=source)
    with Module(toolchain.libllvm, main) as whole:
        for name, program in zip(names, programs, strict=True):
            whole.link(_separated(program, name))
        return whole.bitcode()


def _separated(program: Program, name: str) -> bytes:
    """A program's bitcode, in which only the entry point is public, under a new name."""
    with EditableModule(program.toolchain.libllvm, program.bitcode.read_bytes()) as module:
        entry = module.function("LLVMFuzzerTestOneInput" if program.harness else "main")
        module.redirect(entry, name)
        for symbol in module.symbols():
            special = symbol == entry or module.linkage(symbol) == Linkage.APPENDING
            if not (special or module.is_declaration(symbol)):
                module.api.LLVMSetLinkage(symbol, Linkage.INTERNAL)
                module.leave_comdat(symbol)
        return module.bitcode()
