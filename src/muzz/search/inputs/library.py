"""Builds the mutators in `native` into a shared library, once for each version of their source."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from muzz.cache import cache_directory
from muzz.errors import MuzzError
from muzz.llvm.toolchain import find_toolchain


def library_path() -> Path:
    """Where the library is cached. A copy from another x86-64 machine works there too."""
    here = Path(__file__).parent
    digest = hashlib.sha256()
    for source in (here / "layout.py", *sorted(here.glob("native/*.py"))):
        digest.update(source.read_bytes())
    return cache_directory() / "mutators" / f"{digest.hexdigest()[:24]}.so"


def build_library() -> Path:
    """The library's path. The first call on a machine compiles it, in a few seconds."""
    path = library_path()
    if path.exists():
        return path
    from filelock import FileLock

    clang = find_toolchain().clang
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                code, linked = Path(folder, "mutators.o"), Path(folder, "mutators.so")
                _run(sys.executable, "-P", "-m", "muzz.search.inputs.native", code)
                _run(clang, "-shared", "-Wl,--no-undefined,-z,now", code, "-o", linked)
                with linked.open("rb") as file:
                    os.fsync(file.fileno())
                linked.replace(path)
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
