"""Finds the plugins that a program may open with `dlopen`, among those that muzz-cc built."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from muzz.build.binary import dynamic, elf, records
from muzz.build.binary.images import LOADER, Images, Library, loaded_libraries
from muzz.errors import MuzzError

_OPENERS = frozenset(
    (b"dlopen", b"g_module_open", b"g_module_open_full", b"lt_dlopen", b"lt_dlopenext")
)
_FILE_NAME = re.compile(rb"\0([\w./+@ -]{1,1024}\.so(?:\.\d+)*)(?=\0)")
# Merged into the executable, a plugin would be told the wrong file as its own.
_NEEDS_OWN_FILE = frozenset((b"dladdr", b"dladdr1", b"dlinfo"))


def with_plugins(found: Images, hints: Sequence[str]) -> Images:
    """Adds the plugins, and the system's libraries that only they need.

    `hints` are words, such as the program's arguments, that may name plugins or their folders.
    """
    files = [found.executable, *(library.path for library in found.own)]
    if not any(_OPENERS & _imports(file) for file in files):
        return found
    loaded = {library.name: library.path.resolve() for library in (*found.own, *found.foreign)}
    plugins, foreign = [], list(found.foreign)
    for path in sorted({each.resolve() for each in _candidates(files, hints)} - {*loaded.values()}):
        needed = _needs(path, found.executable)
        new = [library for library in needed or () if library.name not in loaded]
        if needed is not None and not any(_is_built(library.path) for library in new):
            plugins.append(path)
            foreign += [library for library in new if library not in foreign]
    return found._replace(foreign=foreign, plugins=tuple(plugins))


def _candidates(files: list[Path], hints: Sequence[str]) -> Iterator[Path]:
    """The files that the program or the hints name, and the modules in the folders near by."""
    executable = files[0]
    paths = [part for path in dynamic.search_path(executable) for part in path.split(":")]
    folders = [executable.parent, *map(Path, paths)]
    names = [part for word in hints for part in re.split("[=:,]", word) if part]
    named_folders = [Path(name) for name in names if os.path.isdir(name)]  # noqa: PTH112 (any word)
    for file in files:
        names += map(os.fsdecode, _FILE_NAME.findall(dynamic.constants(file)))
    named = (folder / name for name in dict.fromkeys(names) for folder in (Path(), *folders))
    yield from filter(_is_built, named)
    # A library has a soname, and CMake's and Meson's modules have none.
    modules = (file for folder in (*folders, *named_folders) for file in folder.glob("*.so"))
    yield from (file for file in modules if _is_built(file) and not dynamic.has_soname(file))


def _is_built(file: Path) -> bool:
    """Whether a file, which need not exist, is a shared library that muzz-cc built."""
    with suppress(OSError):
        data = elf.view(file) if file.is_file() else memoryview(b"")
        is_linked = bool(records.sections(data)) and not elf.is_relocatable(data)
        return is_linked and elf.is_shared_library(data)
    return False


def _needs(plugin: Path, executable: Path) -> list[Library] | None:
    """The libraries that a plugin needs, or None if it has to stay a file of its own."""
    with suppress(MuzzError):
        kinds = {record.kind for record in records.read(plugin)}
        if records.OBJECT in kinds or records.BITCODE not in kinds:
            return None
        if _NEEDS_OWN_FILE & _imports(plugin) or re.search(r"[\s:]", str(plugin)):
            return None
        # It may be meant for another program, or for symbols that another plugin brings.
        environment = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
        environment["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH", "")
        command: list[Path | str] = [LOADER, "--preload", plugin, executable]
        done = subprocess.run(command, env=environment, capture_output=True, check=False)
        if not done.returncode and b"undefined symbol" not in done.stderr + done.stdout:
            return loaded_libraries(plugin)
    return None


def _imports(file: Path) -> set[bytes]:
    names = elf.undefined_symbols(elf.view(file), weak=True)
    return {name.partition(b"@")[0] for name in names}
