"""Compiles the C that ships with muzz: the runtime, and what is inlined into programs."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from muzz.build import store
from muzz.build.binary import elf
from muzz.build.tools import in_parallel, run
from muzz.cache import cache_directory, cached
from muzz.llvm.toolchain import Toolchain

_FLAGS = (
    *("-O2", "-g", "-gdwarf-4", "-fPIE", "-std=gnu11", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE"),
    *("-fno-stack-protector", "-fno-omit-frame-pointer", "-fno-builtin", "-mfsgsbase"),
    *("-Xclang", "-disable-llvm-passes"),
)
_OPTIMISE = ("-O2", "-fPIE", "-fno-builtin", "-fdata-sections", "-c", "-x", "ir", "-", "-o", "-")
_INCLUDE = re.compile(rb'^\s*#\s*include "(.+?)"', re.MULTILINE)


def runtime_object(toolchain: Toolchain, macro: str) -> Path:
    """The runtime as one object, for the kind of variant that `macro` selects."""
    parent = cache_directory() / "runtimes"
    folder = parent / f"{store.runtime_digest()}-{toolchain.version}-{macro}"
    with store.making(folder) as new:
        if new:
            _compile(toolchain, macro, new)
            store.forget_unused(parent)
    store.mark_used(folder)
    return folder / "runtime.o"


def bitcode_of(toolchain: Toolchain, source: Path, *flags: str) -> bytes:
    """Compiles a file that may include the runtime's headers, unless the cache has the result."""
    command = (*flags, f"-I{store.RUNTIME}", "-emit-llvm", "-c", str(source), "-o", "-")
    texts = (file.read_bytes() for file in _with_headers(source))
    name = source.relative_to(store.PACKAGE)
    key = [repr((toolchain.version, name, flags)).encode(), *texts]
    return cached("bitcode", key, lambda: run(toolchain.clang, *command))


def _with_headers(source: Path) -> list[Path]:
    """A file, and all of ours that it may include."""
    files = [source]
    for file in files:
        files += (header for header in _included_by(file) if header not in files)
    return files


@cache
def _included_by(file: Path) -> list[Path]:
    names = map(bytes.decode, _INCLUDE.findall(file.read_bytes()))
    found = (folder / name for name in names for folder in (file.parent, store.RUNTIME))
    return [header.resolve() for header in found if header.is_file()]


def _compile(toolchain: Toolchain, macro: str, folder: Path) -> None:
    def to_bitcode(source: Path) -> Path:
        output = folder / ("-".join(source.relative_to(store.RUNTIME).parts) + ".bc")
        output.write_bytes(bitcode_of(toolchain, source, *_FLAGS, f"-D{macro}"))
        return output

    def to_object(files: list[Path]) -> Path:
        def make() -> bytes:
            whole = run(toolchain.tool("llvm-link"), *files)
            return run(toolchain.clang, *_OPTIMISE, stdin=whole)

        output = files[0].with_suffix(".o")
        key = [repr(_OPTIMISE).encode(), *(file.read_bytes() for file in files)]
        output.write_bytes(cached("objects", key, make))
        return output

    sources = sorted(store.RUNTIME.rglob("*.c"))
    bitcode = in_parallel(to_bitcode, sources)
    groups = defaultdict(list)
    for source, file in zip(sources, bitcode, strict=True):
        groups[_group_of(source)].append(file)
    objects = in_parallel(to_object, groups.values())
    output = folder / "runtime.o"
    script = folder / "variables.ld"
    script.write_text(_layout_of_variables(objects))
    run(toolchain.clang, "-r", "-nostdlib", "-T", script, *objects, "-o", output)
    # The program may use the same names for things of its own.
    run(toolchain.tool("llvm-objcopy"), "--localize-hidden", output)
    for file in (*bitcode, *objects, script):
        file.unlink()


def _layout_of_variables(objects: list[Path]) -> str:
    """A linker script that gathers the runtime's variables, the smallest first.

    The linker marks where these sections begin and end, by which the runtime tells its own
    variables from the program's. Every run writes the small ones, so the fewer pages they take, the
    less there is to reset.
    """
    sizes = sorted(
        (size, name.decode())
        for file in objects
        for name, size in elf.section_sizes(elf.view(file)).items()
        if name.startswith((b".data.", b".bss.")) and not name.startswith(b".data.rel.ro")
    )

    def gather(kind: str) -> str:
        names = (f"*({name})" for _, name in sizes if name.startswith(f".{kind}."))
        return f"muzz_{kind} 0 : {{ {' '.join(names)} }}"

    return f"SECTIONS {{ {gather('data')} {gather('bss')} }}"


def _group_of(source: Path) -> Path:
    """The files of a group are optimised together, so that calls between them can be inlined.

    All that a step or an access runs is one group. The system calls, by folder, are the others, and
    most of those come out the same for every kind of variant.
    """
    return source.parent if source.is_relative_to(store.RUNTIME / "os") else store.RUNTIME
