"""Packs a prepared program for a machine that shares no files with ours, and has no clang."""

import hashlib
import io
import os
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from muzz.build import store
from muzz.build.binary.images import loaded_libraries
from muzz.build.program import Program
from muzz.cache import cache_directory
from muzz.errors import MuzzError
from muzz.executor.target import Target
from muzz.search.compiled.library import EXPLORER, MUTATORS, build_library

MAX_NAMED_BYTES = 1 << 30
"""The bundle is held in memory, by the coordinator and by every worker."""
# glibc's libraries work only with their own dynamic loader, so each machine uses its own.
_GLIBC = re.compile(r"lib(c|m|mvec|dl|rt|pthread|resolv|util|anl)\.so")
_PROGRAM, _LIBRARIES, _CACHE, _WORK, _NAMED = "program", "lib", "cache", "work", "named"
_ROOT = "\0"


@dataclass(frozen=True)
class Bundle:
    """All that a worker needs beside muzz itself."""

    archive: bytes
    release: str
    program: Path
    target: Target
    """In its arguments, `_ROOT` stands for the folder into which the archive is unpacked."""


def pack(
    program: Program, variants: tuple[str, ...], target: Target
) -> tuple[Bundle, dict[str, Path]]:
    """The bundle, and for each of the program's files in it the path of the original."""
    files = dict(_program_files(program, variants))
    for file in (
        file for each in (MUTATORS, EXPLORER) for file in build_library(each).parent.iterdir()
    ):
        files[f"{_CACHE}/{file.relative_to(cache_directory())}"] = file
    named: dict[str, Path] = {}
    arguments = tuple(_pack_argument(word, target, named) for word in target.arguments)
    if sum(file.stat().st_size for file in named.values()) > MAX_NAMED_BYTES:
        raise MuzzError(
            f"The files that the program's arguments name hold more than {MAX_NAMED_BYTES >> 30} "
            "GB, and every worker would be sent them. Use smaller ones, or -j."
        )
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=1, dereference=True) as archive:
        for name, file in (files | named).items():
            archive.add(file, name)
    target = msgspec.structs.replace(target, arguments=arguments)
    return Bundle(stream.getvalue(), release(), program.path, target), files


def unpack(bundle: Bundle, root: Path) -> tuple[Program, Target]:
    """Fills the folder `root`, and points this process's environment at it."""
    if bundle.release != release():
        raise MuzzError(
            f"The Dask worker on {os.uname().nodename} has another release of muzz. "
            "Install the same one on every machine."
        )
    with tarfile.open(fileobj=io.BytesIO(bundle.archive)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Since Python 3.11.4.
        archive.extractall(root)
    (root / _WORK).mkdir(exist_ok=True)
    os.environ["MUZZ_CACHE"] = str(root / _CACHE)
    os.environ["LD_LIBRARY_PATH"] = str(root / _LIBRARIES)
    arguments = tuple(word.replace(_ROOT, str(root)) for word in bundle.target.arguments)
    here = msgspec.structs.replace(bundle.target, arguments=arguments, directory=str(root / _WORK))
    return Program(root / _PROGRAM, bundle.program), here


@cache
def release() -> str:
    """A hash of muzz's source. It must match on all machines, as messages have no stable form."""
    files = sorted(file for file in store.PACKAGE.rglob("*") if file.suffix in (".py", ".c", ".h"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _program_files(program: Program, variants: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    files = [program.folder / name for name in (store.MANIFEST, store.SITES, store.DEBUG_FACTS)]
    files += (program.folder / store.LIBRARIES).iterdir()
    for name in variants:
        executable = program.variant(name).executable
        files += [
            executable,
            store.variant_folder(program.folder, name) / store.CODE / store.COVERAGE,
        ]
        for library in loaded_libraries(executable):
            carried = library.path.resolve().is_relative_to(program.folder.resolve())
            if not carried and not _GLIBC.match(library.name):
                yield f"{_LIBRARIES}/{library.name}", library.path
    for file in files:
        yield f"{_PROGRAM}/{file.relative_to(program.folder)}", file


def _pack_argument(word: str, target: Target, named: dict[str, Path]) -> str:
    """Adds to `named` the file that an argument such as `a.cfg` or `--rules=/b/c` names."""
    for name in (word, word.partition("=")[2]):
        file = Path(target.directory or "", name)
        if name and os.path.isfile(file):  # noqa: PTH113  (Path.is_file raises on a long word)
            if not Path(name).is_absolute() and ".." not in Path(name).parts:
                named[f"{_WORK}/{name}"] = file
                return word
            place = f"{_NAMED}/{len(named)}/{file.name}"
            named[place] = file
            return f"{word.removesuffix(name)}{_ROOT}/{place}"
    return word
