"""The ways to build a target: for muzz, for each peer, and for measuring coverage."""

import os
import shutil
import sys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from benchmarks.targets.sources import workspace
from muzz.errors import MuzzError
from muzz.llvm.toolchain import find_toolchain

DRIVERS = Path(__file__).parents[1] / "drivers"
_ONE_INPUT = ("-xc", str(DRIVERS / "one_input.c"), "-xnone")
_MANY_INPUTS = (
    *("-xc", str(DRIVERS / "mark_runs.c"), "-xnone"),
    *("-Wl,--wrap=LLVMFuzzerTestOneInput", "-fsanitize=fuzzer"),
)


@dataclass(frozen=True)
class Compiler:
    """A C and C++ compiler with the flags that one tool needs."""

    name: str
    cc: str
    cxx: str
    flags: tuple[str, ...] = ()
    #: What makes a program of a harness.
    harness_flags: tuple[str, ...] = ("-fsanitize=fuzzer",)
    #: Variables that the compiler wants set to 1.
    switches: tuple[str, ...] = ()

    def with_sanitizer(self, sanitizer: str) -> "Compiler":
        flags = (*self.flags, f"-fsanitize={sanitizer}")
        # Or TSan reports the races on AFL++'s own counters.
        switches = ("AFL_LLVM_THREADSAFE_INST",) if sanitizer == "thread" else ()
        return replace(self, name=f"{self.name}-{sanitizer}", flags=flags, switches=switches)

    def with_cmplog(self) -> "Compiler":
        """For the second build that `afl-fuzz -c` takes, which logs the operands of comparisons."""
        return replace(self, name=f"{self.name}-cmplog", switches=("AFL_LLVM_CMPLOG",))

    def environment(self) -> dict[str, str]:
        """The variables that build systems take the compiler from."""
        flags = " ".join(("-O2", "-g", *self.flags))
        variables = {"CC": self.cc, "CXX": self.cxx, "CFLAGS": flags, "CXXFLAGS": flags}
        return {**os.environ, **variables, **dict.fromkeys((*self.switches, "AFL_QUIET"), "1")}


def tool(name: str, package: str) -> str:
    """The path of a program, looked for beside this Python first."""
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if path is None:
        raise MuzzError(f"The benchmarks need {name}. Install the package {package}.")
    return path


def llvm_tool(name: str) -> str:
    """A program of the LLVM release that muzz itself uses."""
    return str(_toolchain().tool(name))


_toolchain = cache(find_toolchain)


def muzz() -> Compiler:
    return Compiler(
        f"muzz-{_toolchain().version}", tool("muzz-cc", "muzz"), tool("muzz-c++", "muzz")
    )


def afl_persistent() -> Compiler:
    # AFL++ has a clang of its own, and Debian installs OpenMP for only one clang at a time.
    # That clang's other headers would hide AFL++'s own, so omp.h gets a folder to itself.
    headers, libraries = workspace("openmp", str(_toolchain().version)), _toolchain().prefix / "lib"
    shutil.copy(_toolchain().resources / "include/omp.h", headers)
    openmp = (f"-idirafter{headers}", f"-L{libraries}", "-Qunused-arguments")
    cc, cxx = tool("afl-clang-fast", "afl++"), tool("afl-clang-fast++", "afl++")
    return Compiler("afl", cc, cxx, openmp, _MANY_INPUTS)


def afl_fork() -> Compiler:
    return replace(afl_persistent(), harness_flags=_ONE_INPUT)


def libfuzzer() -> Compiler:
    flags = ("-fsanitize=fuzzer-no-link",)
    return Compiler("libfuzzer", llvm_tool("clang"), llvm_tool("clang++"), flags, _MANY_INPUTS)


def coverage() -> Compiler:
    flags = ("-fprofile-instr-generate", "-fcoverage-mapping", "-fprofile-update=atomic")
    return Compiler("coverage", llvm_tool("clang"), llvm_tool("clang++"), flags, _ONE_INPUT)


COMPILERS = {
    "muzz": muzz,
    "afl-fork": afl_fork,
    "afl-persistent": afl_persistent,
    "libfuzzer": libfuzzer,
    "coverage": coverage,
}
