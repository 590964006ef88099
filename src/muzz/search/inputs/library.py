"""Builds the mutators in `native` into a shared library, once for each version of their source."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from muzz.build import store
from muzz.cache import cache_directory
from muzz.errors import MuzzError
from muzz.llvm.toolchain import find_toolchain


def build_library() -> Path:
    """The library's path. The first call on a machine compiles it, in a few seconds.

    A copy of its folder from another x86-64 machine works there too.
    """
    here = Path(__file__).parent
    digest = hashlib.sha256()
    for source in (here / "layout.py", *sorted(here.glob("native/*.py"))):
        digest.update(source.read_bytes())
    path = cache_directory() / "mutators" / digest.hexdigest()[:24] / "mutators.so"
    with store.making(path.parent) as new:
        if new:
            clang, code = find_toolchain().clang, new / "mutators.o"
            _run(sys.executable, "-P", "-m", "muzz.search.inputs.native", code)
            _run(clang, "-shared", "-Wl,--no-undefined,-z,now", code, "-o", new / path.name)
            code.unlink()
    return path


def _run(*command: str | Path) -> None:
    environment = {key: text for key, text in os.environ.items() if not key.startswith("NUMBA_")}
    # The whole is optimised once at the end, so Numba need not optimise each function.
    environment |= {"NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise MuzzError(
            "The mutators could not be compiled. Check clang with `muzz doctor`, and Numba with "
            f"`{sys.executable} -m pip install --upgrade numba`.\n{done.stderr[-2000:]}"
        )
