"""What the wrappers add to a build, and how long after it the search can start."""

import resource
import time
from collections.abc import Callable
from dataclasses import replace

from benchmarks.results import Result
from benchmarks.targets import building, compilers
from benchmarks.targets.catalogue import SMALL, Target
from benchmarks.targets.compilers import Compiler
from muzz.build.program import prepare


def measure(targets: list[Target]) -> Result:
    columns = [
        "Target",
        "clang",
        "muzz-cc",
        "Ratio",
        "Preparing",
        "Per build",
        "Cached, ms",
        "Sites",
    ]
    result = Result("startup", "Seconds of processor time (of wall time)", columns)
    result.notes += [
        "Builds run one job at a time. Preparing ends when the fast variant is linked.",
        "The runtime, which is compiled once for each clang, is in the cache beforehand.",
    ]
    prepare(building.build(SMALL, compilers.muzz())[0]).variant("fast")
    for target in targets:
        if target.library:
            target.library.package.archive()
            _measure(target, result)
    return result


def _measure(target: Target, result: Result) -> None:
    # The name becomes a folder's and so part of the bitcode: the cache has not seen this program.
    fresh = f"startup-{time.time_ns()}"
    clang = Compiler(f"{fresh}-clang", compilers.llvm_tool("clang"), compilers.llvm_tool("clang++"))
    muzz = replace(compilers.muzz(), name=fresh)
    try:
        plain = _timed(lambda: building.build(target, clang))
        wrapped = _timed(lambda: building.build(target, muzz))
        program = building.build(target, muzz)[0]
        preparing = _timed(lambda: prepare(program).variant("fast"))
        cached = _timed(lambda: prepare(program).variant("fast"))
        result.add(
            target.name,
            _seconds(plain),
            _seconds(wrapped),
            _ratios(wrapped, plain),
            _seconds(preparing),
            _ratios(preparing, wrapped),
            round(1000 * cached[1]),
            len(prepare(program).sites),
        )
    finally:
        building.forget_builds(clang)
        building.forget_builds(muzz)


def _timed(work: Callable[[], object]) -> tuple[float, float]:
    """The processor time of the processes that it starts, and its wall time."""
    used, start = _children_seconds(), time.monotonic()
    work()
    return _children_seconds() - used, time.monotonic() - start


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _seconds(times: tuple[float, float]) -> str:
    return "{:.1f} ({:.1f})".format(*times)


def _ratios(times: tuple[float, float], base: tuple[float, float]) -> str:
    return f"{times[0] / base[0]:.2f} ({times[1] / base[1]:.2f})"
