"""The cache of prepared programs: its layout, its keys, and how things enter and leave it."""

import fcntl
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec

from muzz.build.binary import elf, records
from muzz.build.binary.images import Images, Library
from muzz.build.compiler.link_inputs import is_system_file
from muzz.build.variants import VARIANTS
from muzz.cache import cache_directory, digest_of, is_intact, seal

PACKAGE = Path(__file__).parent.parent
RUNTIME = PACKAGE / "runtime"

# In a program's folder.
MANIFEST = "manifest.msgpack"
SITES = "sites.msgpack"
DEBUG_FACTS = "debug.msgpack"
LINKED = "linked.bc"  # The whole program, optimised.
PARTS = "parts.pickle"  # What it takes from each unit, with the sites.
OBJECTS = "objects"  # Machine code that has no bitcode.
LIBRARIES = "lib"
# In a variant's folder. Beside them, a folder for each runtime holds the executable.
CODE = "code"
COVERAGE = "coverage.msgpack"
LINE_MAP = "lines"  # Only `fast` has one.
EXECUTABLE = "program"

_KEPT_SECONDS = 30 * 24 * 3600
# These come with clang, so a machine that only runs the program lacks them.
_COMPILER_LIBRARIES = ("libomp", "libarcher", "libc++", "libunwind.so.1")


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """What is known of a program before any variant is built."""

    digest: str
    build: str
    """As `build_digest` gives it."""
    path: bytes
    entry_file: str
    """The name, without its folder, of the source file that has `main` or the harness."""
    entry_functions: list[str]
    """The other functions in that file. These two tell a rebuilt program from another one."""
    clang: int
    harness: bool
    driver: bool
    """The harness has its own `main`, which hands over through LLVMFuzzerRunDriver."""
    watches_ends: bool
    """It makes calls whose outcome depends on whether another thread has ended yet."""
    custom_mutator: bool
    custom_crossover: bool
    openmp: bool
    framework: str
    """The name of the test framework that it links, or nothing."""
    configuration: str | None
    constants: list[bytes]
    exported: list[str]
    """What the bitcode defines, and code without bitcode refers to."""
    link: list[bytes]
    """Inputs and options for linking a variant, with the program's folder as the working one."""
    cxx: bool
    allows_undefined: bool
    """Whether the user's link let code that never runs refer to symbols that do not exist."""


def program_folder(digest: str) -> Path:
    """Where a program is kept."""
    return cache_directory() / "programs" / digest


def variant_folder(program: Path, name: str) -> Path:
    """Where a variant's code is kept. The paper's depend on code that the others do not."""
    return program / (f"{name}-{_paper_digest()}" if VARIANTS[name].paper else name)


def is_bundled(library: Library) -> bool:
    """Whether a foreign library is copied into the program's folder."""
    return library.name.startswith(_COMPILER_LIBRARIES) or not is_system_file(library.path)


def program_digest(build: str) -> str:
    """Covers all that a program's folder is made from: the user's build, and muzz's own code."""
    return digest_of([builder_digest().encode(), build.encode()])


def build_digest(images: Images) -> str:
    """Covers the user's build alone, so it is the same in every release of muzz."""
    parts: list[bytes | memoryview] = []
    for path in (images.executable, *(library.path for library in images.own), *images.plugins):
        data = elf.view(path)
        parts += (*records.sections(data), elf.dynamic_names(data))
    if b"ORIGIN" in elf.dynamic_names(elf.view(images.executable)):
        parts.append(bytes(images.executable.parent))  # Its plugins move with it.
    parts += map(bytes, images.plugins)
    for library in images.foreign:
        parts.append(elf.view(library.path) if is_bundled(library) else bytes(library.path))
    return digest_of(parts)


@cache
def runtime_digest() -> str:
    """Covers the runtime's sources and the way they are compiled."""
    return _digest_of_files([*RUNTIME.rglob("*.[ch]"), PACKAGE / "build/prepare/runtime.py"])


@contextmanager
def making(folder: Path) -> Iterator[Path | None]:
    """Yields an empty folder that becomes `folder` on success, or None if that exists already.

    A damaged one is made anew. Other processes that want the same folder wait.
    """
    if is_intact(folder):
        yield None
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(folder.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_intact(folder):
            yield None
            return
        partial = folder.with_name(folder.name + ".partial")
        _remove(folder)
        _remove(partial)
        partial.mkdir()
        try:
            yield partial
            seal(partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def drop_damaged_variants(program: Path) -> None:
    """Removes the executable of each variant that is damaged, so that it is built again."""
    runtime = runtime_digest()
    for folder in (variant_folder(program, name) for name in VARIANTS):
        linked = folder / runtime
        if linked.exists() and not (is_intact(linked) and is_intact(folder / CODE)):
            _remove(linked)


def mark_used(folder: Path) -> None:
    """Keeps a folder from `forget_unused`."""
    with suppress(OSError):  # A cache may be read-only.
        folder.touch()


def forget_unused(parent: Path) -> None:
    """Removes the entries of a folder that nobody has used for a month."""
    for entry in parent.glob("*"):
        with suppress(OSError):  # Another process may be doing the same.
            if entry.suffix != ".lock" and entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                _remove(entry.rename(entry.with_suffix(".old")))
                entry.with_name(entry.name + ".lock").unlink()


def _remove(path: Path) -> None:
    if path.is_file():
        path.unlink(missing_ok=True)
    shutil.rmtree(path, ignore_errors=True)


@cache
def builder_digest() -> str:
    """Covers muzz's own code that prepares programs."""
    folders = (PACKAGE / name for name in ("llvm", "analysis", "instrument", "build"))
    files = [file for folder in folders for file in folder.rglob("*.*") if file.suffix != ".pyc"]
    others = ("paper", "runtime")
    own = [
        file for file in files if file.parent.name != "paper" and not file.name.startswith(others)
    ]
    return _digest_of_files([*own, RUNTIME / "hooks.h"])


@cache
def _paper_digest() -> str:
    return _digest_of_files(PACKAGE.glob("instrument/paper/*.py"))


def _digest_of_files(files: Iterable[Path]) -> str:
    return digest_of(file.read_bytes() for file in sorted(files))
