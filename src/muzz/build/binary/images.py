"""Finds the files that make up a program: its executable and the libraries that it loads."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from muzz.build.binary import elf, records
from muzz.errors import MuzzError
from muzz.frameworks.framework import Framework
from muzz.frameworks.table import recognise

LOADER = "/lib64/ld-linux-x86-64.so.2"
_LOADED = re.compile(r"^\t(?:(?P<name>.+?) => )?(?P<path>not found|.+(?= \(0x))", re.MULTILINE)
_LIBTOOL_MARK = b"temporary wrapper script for"
# The compiler links these into every variant, so they need not be listed.
_IMPLIED = ("linux-vdso", "ld-linux", "libc.so", "libgcc_s", "libclang_rt")
_REBUILD = "CC=muzz-cc CXX=muzz-c++"


class Library(NamedTuple):
    """A shared library, and the name by which it is asked for."""

    name: str
    path: Path


class Images(NamedTuple):
    """A program's executable and shared libraries, in the order in which the loader searches."""

    executable: Path
    own: list[Library]
    """The libraries that muzz-cc built. Their bitcode is merged into each variant."""
    foreign: list[Library]
    """The prebuilt libraries. They have no bitcode, so each variant loads them as they are."""
    plugins: tuple[Path, ...] = ()
    """What muzz-cc built for it to open with `dlopen`. These are merged too."""


def find_program(name: Path | str) -> Path:
    """The file that a shell would run, or else the one of that name in the working folder."""
    path = Path(name)
    if "/" not in str(name) and not path.is_file():
        path = Path(shutil.which(name) or name)
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise MuzzError(f"The program {name} {problem}. Name an executable that muzz-cc built.")
    return path.absolute()


def find_images(program: Path) -> Images:
    """Follows a libtool wrapper script, and asks the dynamic loader for the libraries."""
    executable, folders = _behind_libtool(program) or (program, [])
    data = elf.view(executable)
    if bytes(data[:2]) == b"#!":
        raise MuzzError(f"{program} is a script. Name the executable that it starts.")
    if not elf.is_elf(data) or elf.is_relocatable(data):
        raise MuzzError(f"{program} is no x86-64 executable. Name one that muzz-cc built.")
    if not records.sections(data):
        raise MuzzError(f"{program} was not built with muzz-cc. Build it again with {_REBUILD}.")
    if elf.is_shared_library(data):
        raise MuzzError(f"{program} is a library. Name a program or a harness that links with it.")
    images = Images(executable.resolve(), [], [])
    for library in loaded_libraries(images.executable, folders):
        built = records.sections(elf.view(library.path))
        (images.own if built else images.foreign).append(library)
    return images


def framework_of(images: Images) -> Framework | None:
    """The test framework that a program links."""
    libraries = (library.path for library in (*images.own, *images.foreign))
    return recognise(map(elf.view, (images.executable, *libraries)))


def _behind_libtool(script: Path) -> tuple[Path, list[str]] | None:
    """The executable that a libtool script starts, and the library folders that it adds."""
    if _LIBTOOL_MARK not in bytes(elf.view(script)[:1024]):
        return None
    text = os.fsdecode(script.read_bytes())
    name = re.search(r"^\s*program=(?:lt-)?'(.+)'$", text, re.MULTILINE)
    executable = script.resolve().parent / ".libs" / (name[1] if name else script.name)
    if not executable.is_file():
        raise MuzzError(f"{script} is libtool's script for {executable}, which is gone. Run make.")
    folders = re.search(r'^\s*LD_LIBRARY_PATH="(.*?):?\$LD_LIBRARY_PATH"', text, re.MULTILINE)
    return executable, [folders[1]] if folders else []


def loaded_libraries(executable: Path, folders: Sequence[str] = ()) -> list[Library]:
    """The libraries that the loader would load, except glibc and libgcc.

    The loader looks in `folders` before the usual places.
    """
    search = ":".join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))
    environment = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_LIBRARY_PATH": search}
    data = elf.view(executable)
    if not elf.is_dynamic(data) and not elf.is_shared_library(data):
        return []
    listing = subprocess.run(
        [LOADER, executable], env=environment, capture_output=True, check=False
    ).stdout
    libraries = []
    for match in _LOADED.finditer(os.fsdecode(listing)):
        name = Path(match["name"] or match["path"]).name
        if name.startswith(_IMPLIED):
            continue
        if match["path"] == "not found":
            raise MuzzError(
                f"{executable} needs {name}, which cannot be found. "
                "Add its folder to LD_LIBRARY_PATH, or build it again."
            )
        libraries.append(Library(name, Path(match["path"]).absolute()))
    return libraries
