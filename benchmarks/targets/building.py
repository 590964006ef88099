"""Builds libraries and harnesses, once for each compiler, in the benchmarks' cache."""

import hashlib
import math
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from benchmarks.targets.catalogue import HARNESSES, Target
from benchmarks.targets.compilers import DRIVERS, Compiler
from benchmarks.targets.libraries import Library
from benchmarks.targets.sources import workspace
from muzz.build.program import Program, prepare
from muzz.errors import MuzzError

# A campaign first uses that variant once its runs have cost about 10 s, and a cost is only rough.
_SECONDS_WITHOUT_ASAN = 6


def build(target: Target, compiler: Compiler) -> list[str]:
    """The command that runs the target, with `@@` for the input file if it takes one."""
    folder = build_library(target.library, compiler) if target.library else HARNESSES
    if target.program:
        path, *arguments = target.program
        return [str(folder / path), *arguments]
    source, *flags = target.harness
    flags += compiler.harness_flags
    if target.library:
        flags += target.library.usage
    return [str(build_program(target.name, HARNESSES / source, flags, compiler, folder))]


def build_library(library: Library, compiler: Compiler) -> Path:
    """The top of the package, with its recipe run."""
    package = library.package
    key = _digest(library.recipe, compiler.cc, *compiler.flags)
    folder = workspace("builds", compiler.name) / f"{package.name}-{package.version}-{key}"
    finished = folder / ".finished"
    with FileLock(f"{folder}.lock"):
        if not finished.exists():
            print(f"Building {package.name} {package.version} for {compiler.name}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            package.unpack(folder)
            _run(["sh", "-ec", library.recipe], compiler, folder)
            finished.touch()
    return folder


def build_again(library: Library, compiler: Compiler) -> None:
    """Runs a recipe once more, after an edit. Steps that cannot be repeated may fail."""
    _run(["sh", "-c", library.recipe], compiler, build_library(library, compiler))
    shutil.rmtree(workspace("builds", compiler.name, "programs"))


def build_program(
    name: str, source: Path, flags: Sequence[str], compiler: Compiler, folder: Path
) -> Path:
    """Compile and link one source file, with `folder` as the working folder."""
    driver = compiler.cxx if source.suffix == ".cpp" else compiler.cc
    command = [driver, "-O2", "-g", "-pthread", *compiler.flags, str(source), *flags]
    drivers = [path.read_text() for path in sorted(DRIVERS.iterdir()) if str(path) in flags]
    key = _digest(source.read_text(), str(folder), *drivers, *command)
    program = workspace("builds", compiler.name, "programs", key) / name
    with FileLock(f"{program}.lock"):
        if not program.exists():
            _run([*command, "-o", str(program)], compiler, folder)
    return program


def prepare_fully(path: Path | str, seconds: float = math.inf) -> Program:
    """A program built by muzz-cc, with each variant that a default campaign so long can use."""
    program = prepare(path)
    for variant in ("fast", "compare", "asan")[: 2 + (seconds > _SECONDS_WITHOUT_ASAN)]:
        program.variant(variant)
    return program


def forget_builds(compiler: Compiler) -> None:
    shutil.rmtree(workspace("builds", compiler.name))


def _run(command: list[str], compiler: Compiler, folder: Path) -> None:
    result = subprocess.run(
        command,
        cwd=folder,
        env=compiler.environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if result.returncode != 0:
        last_lines = "\n".join(result.stdout.splitlines()[-25:])
        raise MuzzError(f"The build in {folder} failed:\n{last_lines}")


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:8]
