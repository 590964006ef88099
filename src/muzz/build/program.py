"""A program that muzz-cc built, and the variants that derive from it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from muzz.analysis.debug_facts import DebugFacts
from muzz.build import store
from muzz.build.binary.images import find_images, find_program
from muzz.build.binary.plugins import with_plugins
from muzz.build.variants import VARIANTS
from muzz.cache import is_intact
from muzz.errors import MuzzError
from muzz.frameworks.table import FRAMEWORKS
from muzz.instrument.sites import SiteTable
from muzz.llvm.toolchain import Toolchain, toolchain_of_version

# Idle OpenMP threads must block where the scheduler sees it, and not spin by the clock.
_OPENMP = {"KMP_BLOCKTIME": "0", "KMP_USE_YIELD": "1", "KMP_AFFINITY": "disabled"}
# LLVM frees and allocates again for each function, and glibc would go to the kernel each time.
_ALLOCATOR = ":".join(
    f"glibc.malloc.{each}"
    for each in (f"mmap_threshold={32 << 20}", f"trim_threshold={1 << 30}", "tcache_count=4096")
)


class Variant(NamedTuple):
    """An instrumented executable, and the environment variables that it needs."""

    name: str
    executable: Path
    environment: dict[str, str]
    edges: int
    functions: int
    """Those that have counters."""


class _Worker:
    """A running `muzz.build.prepare.worker`. It ends when we do."""

    def __init__(self, *arguments: Path | str) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # -P keeps Python from importing the user's files out of the working folder.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "muzz.build.prepare.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            start_new_session=True,
            env={"GLIBC_TUNABLES": _ALLOCATOR} | dict(os.environ),
        )

    def finish(self) -> None:
        """Waits for the work, and raises its error."""
        assert self.process.stdin
        with self._errors, self.process.stdin:
            if status := self.process.wait():
                self._errors.seek(0)
                message = self._errors.read().decode(errors="replace").strip()
                ended = f"Preparing the program ended with status {status}. Is memory short?"
                raise MuzzError(message or ended)


class Program:
    """A prepared program: one folder that can be moved, and used where there is no clang."""

    def __init__(self, folder: Path, path: Path | None = None) -> None:
        self.folder = folder.absolute()
        try:
            content = (folder / store.MANIFEST).read_bytes()
            manifest = self.manifest = msgspec.msgpack.decode(content, type=store.Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise MuzzError(f"{folder} holds no prepared program. Remove it.") from error
        self.path = path or Path(os.fsdecode(manifest.path))
        self.digest = manifest.digest
        self.harness = manifest.harness
        self.custom_mutator = manifest.custom_mutator
        self.custom_crossover = manifest.custom_crossover
        self.openmp = manifest.openmp
        self.framework = FRAMEWORKS.get(manifest.framework)
        self.constants = manifest.constants
        self.exported = manifest.exported
        self.configuration = manifest.configuration
        self.bitcode = self.folder / store.LINKED
        self._workers: dict[str, _Worker] = {}
        store.mark_used(folder)

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Path]]:
        return type(self), (self.folder, self.path)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The program in a folder that `prepare` filled, here or on another machine."""
        return cls(folder)

    @classmethod
    def cached(cls, digest: str) -> Self | None:
        """The program with this digest, if the cache has it undamaged and as this muzz makes it."""
        folder = store.program_folder(digest)
        if not digest.isalnum() or not is_intact(folder):
            return None
        with suppress(MuzzError):  # Another release of muzz may have written other fields.
            program = cls.open(folder)
            if store.program_digest(program.manifest.build) == digest:
                store.drop_damaged_variants(folder)
                return program
        return None

    @cached_property
    def toolchain(self) -> Toolchain:
        """The clang that built the program."""
        return toolchain_of_version(self.manifest.clang)

    @cached_property
    def sites(self) -> SiteTable:
        """The sites, which are the same in `fast`, `asan` and `tsan`."""
        return SiteTable.load(self.folder / store.SITES)

    @cached_property
    def debug_facts(self) -> DebugFacts:
        """What explanations need beside the sites."""
        content = (self.folder / store.DEBUG_FACTS).read_bytes()
        return msgspec.msgpack.decode(content, type=DebugFacts)

    @property
    def edges(self) -> int:
        """The number of counters in `fast`, which is built if need be."""
        return self._fast.edges

    @property
    def functions(self) -> int:
        """The number of functions with counters in `fast`, which is built if need be."""
        return self._fast.functions

    def line_map(self) -> bytes:
        """The packed `LineMap` of `fast`, which must have been built."""
        return (
            store.variant_folder(self.folder, "fast") / store.CODE / store.LINE_MAP
        ).read_bytes()

    def variant(self, name: str) -> Variant:
        """A variant, as soon as it is built, by this process or by another."""
        self.start(name)
        if worker := self._workers.pop(name, None):
            worker.finish()
        coverage = store.variant_folder(self.folder, name) / store.CODE / store.COVERAGE
        first_edges = msgspec.msgpack.decode(coverage.read_bytes(), type=list[int])
        edges, functions = first_edges[-1], len(first_edges) - 1
        return Variant(name, self._executable(name), self._environment(name), edges, functions)

    def start(self, name: str) -> None:
        """Builds a variant in the background, unless it is there."""
        executable = self._executable(name)
        if name not in self._workers and not executable.exists():
            self._workers[name] = _Worker("variant", self.folder, name, executable)

    def ready(self, name: str) -> bool:
        """Whether `variant` would return at once. Raises the error of a build that failed."""
        if name in self._workers and self._workers[name].process.poll() is not None:
            self._workers.pop(name).finish()
        return self._executable(name).exists()

    @cached_property
    def _fast(self) -> Variant:
        return self.variant("fast")

    @cached_property
    def _runtime(self) -> str:
        return store.runtime_digest()

    def _executable(self, name: str) -> Path:
        if name not in VARIANTS:
            raise ValueError(f"no variant is called {name}")
        return store.variant_folder(self.folder, name) / self._runtime / store.EXECUTABLE

    def _environment(self, name: str) -> dict[str, str]:
        environment = {}
        if search := os.environ.get("LD_LIBRARY_PATH"):
            environment["LD_LIBRARY_PATH"] = search
        if self.openmp:
            # Archer tells ThreadSanitizer and our own checker about OpenMP's synchronisation.
            archer = self.folder / store.LIBRARIES / "libarcher.so"
            tool = {"OMP_TOOL": "enabled", "OMP_TOOL_LIBRARIES": str(archer)}
            environment |= _OPENMP | ({"OMP_TOOL": "disabled"} if VARIANTS[name].paper else tool)
        return environment


def prepare(
    path: Path | str, progress: Callable[[str], None] | None = None, hints: Sequence[str] = ()
) -> Program:
    """The program at `path` or on PATH, from the cache if its content has been seen before.

    `hints` are its arguments, or other words that may name the plugins that it opens.
    """
    program = find_program(path)
    found = with_plugins(find_images(program), hints)
    digest = store.program_digest(store.build_digest(found))
    folder = store.program_folder(digest)
    if not is_intact(folder):
        if progress:
            progress(f"Instrumenting {program.name}")
        _Worker("prepare", program, digest, *found.plugins).finish()
    store.drop_damaged_variants(folder)
    return Program(folder, program)


class _Origin(msgspec.Struct):
    path: bytes


def prepared_from(digest: str) -> Path | None:
    """The executable that the cache's program with this digest came from, if that can be told."""
    try:
        content = (store.program_folder(digest) / store.MANIFEST).read_bytes()
        path = Path(os.fsdecode(msgspec.msgpack.decode(content, type=_Origin).path))
        return path if digest.isalnum() and path.is_file() else None
    except (OSError, ValueError):
        return None
