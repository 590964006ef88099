"""Builds the code in a `native` package into a shared library, once for each version of it."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from muzz.build import store
from muzz.build.tools import in_parallel
from muzz.cache import cache_directory
from muzz.errors import MuzzError
from muzz.llvm.toolchain import find_toolchain

MUTATORS, EXPLORER = "inputs", "exhaustive"
"""The packages of `muzz.search` that have such code."""


def version_of(package: str) -> str:
    """A hash of all that its library is made from."""
    here = Path(__file__).parent
    folder, digest = here.parent / package, hashlib.sha256()
    headers = [store.RUNTIME / "explore/trace.h"] if package == EXPLORER else []
    for source in (
        here / "machine.py",
        *headers,
        folder / "layout.py",
        *sorted(folder.glob("native/*.py")),
    ):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def build_library(package: str) -> Path:
    """The library's path. The first call on a machine compiles it, in a few seconds.

    A copy of its folder from another x86-64 machine works there too.
    """
    path = cache_directory() / "compiled" / version_of(package) / f"{package}.so"
    with store.making(path.parent) as new:
        if new:
            clang, code = find_toolchain().clang, new / "code.o"
            module = f"muzz.search.{package}.native.exports"
            _run(sys.executable, "-P", "-m", "muzz.search.compiled", module, code)
            _run(clang, "-shared", "-Wl,--no-undefined,-z,now", code, "-lm", "-o", new / path.name)
            code.unlink()
    return path


def build_libraries(*packages: str) -> None:
    """Builds several side by side."""
    in_parallel(build_library, packages)


def _run(*command: str | Path) -> None:
    environment = {key: text for key, text in os.environ.items() if not key.startswith("NUMBA_")}
    # The whole is optimised once at the end, so Numba need not optimise each function.
    environment |= {"NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise MuzzError(
            "The search could not be compiled. Check clang with `muzz doctor`, and Numba with "
            f"`{sys.executable} -m pip install --upgrade numba`.\n{done.stderr[-2000:]}"
        )
