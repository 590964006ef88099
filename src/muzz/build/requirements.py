"""Tests whether this machine has what muzz needs, for `muzz doctor`."""

import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from muzz.cache import cache_directory
from muzz.errors import MuzzError
from muzz.llvm.toolchain import Toolchain, find_toolchain

_OLDEST_KERNEL = (5, 11)  # The first with Syscall User Dispatch.
_TOOLS = ("llvm-link", "llvm-extract", "llvm-ar", "llvm-objcopy", "llvm-symbolizer")
_C = "#include <pthread.h>\nint main(void) { return !pthread_self(); }"
_CXX = "#include <thread>\nint main() { std::thread([] {}).join(); }"
_OPENMP = "#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }"


class Requirement(NamedTuple):
    """One thing that muzz needs, whether the machine has it, and how to get it."""

    subject: str
    passed: bool
    remedy: str
    needed_for: str = ""
    """The feature that depends on it. Empty if muzz cannot work at all without it."""


def requirements() -> Iterator[Requirement]:
    """Yields each requirement as soon as it has been tested, since some tests take a while."""
    system = (platform.system(), platform.machine())
    yield Requirement("Linux on x86-64", system == ("Linux", "x86_64"), "Use such a machine.")
    kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    yield Requirement("Linux 5.11 or later", kernel >= _OLDEST_KERNEL, "Start a newer kernel.")
    yield _cache()
    try:
        toolchain = find_toolchain()
    except MuzzError as error:
        yield Requirement("clang", False, str(error))
    else:
        yield Requirement(f"clang {toolchain.version} ({toolchain.clang})", True, "")
        yield from _parts(toolchain)
    yield Requirement("gdb", bool(shutil.which("gdb")), "sudo apt-get install gdb", "replay --gdb")
    yield Requirement(
        "valgrind",
        bool(shutil.which("valgrind")),
        "sudo apt-get install valgrind",
        "reveal --detector helgrind",
    )


def _cache() -> Requirement:
    folder = cache_directory()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            # Variants run from the cache, which a `noexec` mount would forbid.
            subprocess.run(shutil.copy("/bin/true", Path(scratch) / "true"), check=True)
        usable = True
    except OSError:
        usable = False
    remedy = "Point MUZZ_CACHE at a folder in which you may write and run programs."
    return Requirement(f"cache ({folder})", usable, remedy)


def _parts(toolchain: Toolchain) -> Iterator[Requirement]:
    install = toolchain.install
    yield Requirement("libLLVM", toolchain.found_libllvm is not None, install("llvm-{}"))
    yield Requirement("LLVM's tools", all(map(toolchain.find_tool, _TOOLS)), install("llvm-{}"))
    yield Requirement(
        "C library", _links(toolchain.clang, "c", _C), install("libc6-dev", "binutils")
    )
    yield Requirement(
        "sanitizer runtimes",
        toolchain.has_sanitizers,
        install("libclang-rt-{}-dev"),
    )
    yield Requirement("C++ library", _links(toolchain.clangxx, "c++", _CXX), install("g++"), "C++")
    yield Requirement(
        "libomp and Archer",
        _links(toolchain.clang, "c", _OPENMP, "-fopenmp")
        and bool(toolchain.library("libarcher.so")),
        install("libomp-{}-dev"),
        "OpenMP",
    )


def _links(driver: Path, language: str, source: str, *flags: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(driver), "-pthread", *flags, "-x", language, "-", "-o", f"{scratch}/program"]
        done = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    return done.returncode == 0
