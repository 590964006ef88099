"""What the wrappers add to a build, and what preparing costs beside the plain build."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from benchmarks.results import Result
from benchmarks.targets import building, compilers, libraries
from benchmarks.targets.catalogue import HARNESSES, SMALL, Target
from benchmarks.targets.compilers import Compiler
from benchmarks.targets.sources import workspace
from muzz.build.program import prepare
from muzz.errors import MuzzError
from muzz.instrument.sites import SiteTable

#: Nearly all of its code is the framework's.
DOCTEST = Target("doctest", None, list, ("doctest_case.cpp",))
#: These are only built, and never run.
ONLY_BUILT = [DOCTEST, Target("sqlite", libraries.SQLITE, list, ("sqlite_statements.c",))]

_COLUMNS = "Target,Level,clang,muzz-cc,Preparing,Harness edited,Library edited,Sites,MB"
_PREPARE = "import sys, muzz.build.program as p; p.prepare(sys.argv[1]).variant('fast')"


def measure(targets: list[Target], levels: list[str]) -> Result:
    title = "Seconds of processor time, and their ratio to clang's"
    result = Result("startup", title, _COLUMNS.split(","))
    result.notes += [
        "Builds run one job at a time. Preparing ends when the fast variant is linked.",
        "The runtime, which is compiled once for each clang, is in the cache beforehand.",
        "An edit adds a line at the top of a file: in a library, that of its middle site.",
    ]
    _prepare(building.build(SMALL, compilers.muzz())[0])
    for target in targets:
        if target.library:
            target.library.package.archive()
        for level in levels:
            _measure(target, level, result)
    return result


def _measure(target: Target, level: str, result: Result) -> None:
    # The name becomes a folder's and so part of the bitcode: the cache has not seen this program.
    fresh = f"startup-{time.time_ns()}"
    cc, cxx = map(compilers.llvm_tool, ("clang", "clang++"))
    clang = Compiler(f"{fresh}-clang", cc, cxx, (level,))
    muzz = replace(compilers.muzz(), name=fresh, flags=(level,))
    try:
        if target.harness:
            harness = workspace("builds", fresh) / target.harness[0]
            harness.write_bytes((HARNESSES / harness.name).read_bytes())
            target = replace(target, harness=(str(harness), *target.harness[1:], f"-I{HARNESSES}"))
            if target.name == DOCTEST.name:
                clang, muzz = (replace(each, harness_flags=()) for each in (clang, muzz))
        plain = _timed(lambda: building.build(target, clang))

        def cell(seconds: float) -> str:
            return f"{seconds:.1f} ({seconds / plain:.2f})"

        def after_editing(file: Path) -> str:
            file.write_bytes(b"\n" + file.read_bytes())
            if target.library and file.name != Path(*target.harness[:1]).name:
                building.build_again(target.library, muzz)
            return cell(_prepare(building.build(target, muzz)[0])[0])

        wrapped = _timed(lambda: building.build(target, muzz))
        program = building.build(target, muzz)[0]
        preparing, megabytes = _prepare(program)
        sites = prepare(program).sites
        middle = _middle_file(sites, fresh) if target.library else None
        result.add(
            *(target.name, level, f"{plain:.1f}", cell(wrapped), cell(preparing)),
            after_editing(Path(target.harness[0])) if target.harness else "",
            after_editing(middle) if middle else "",
            *(len(sites), megabytes),
        )
    finally:
        building.forget_builds(clang)
        building.forget_builds(muzz)


def _middle_file(sites: SiteTable, folder: str) -> Path:
    files = [Path(sites[site].file) for site in range(len(sites))]
    own = [file for file in files if folder in file.parts and file.suffix not in (".h", ".hpp")]
    return own[len(own) // 2]


def _prepare(program: str) -> tuple[float, int]:
    """The processor time that it takes, and the megabytes of the largest process."""
    child = subprocess.Popen([sys.executable, "-c", _PREPARE, program])
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise MuzzError(f"{program} could not be prepared.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def _timed(work: Callable[[], object]) -> float:
    """The processor time of the processes that it starts."""
    before = _children_seconds()
    work()
    return _children_seconds() - before


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
