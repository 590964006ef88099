"""Turns a variant's finished modules into machine code."""

import os
import tempfile
from pathlib import Path

from muzz.build.tools import run
from muzz.llvm.editing import EditableModule
from muzz.llvm.toolchain import Toolchain

_FLAGS = (
    *("-fno-pic", "-w", "-Xclang", "-disable-llvm-passes"),
    # Merging the identical ends of two branches would leave them with no source line to report.
    *("-mllvm", "-enable-tail-merge=0"),
    # Tracking where variables live through the largest functions takes a quarter of the time, so
    # those functions go without. LLVM's newer way to track them finds that out too late.
    *("-mllvm", "-experimental-debug-variable-locations=0"),
    *("-mllvm", "-livedebugvalues-input-bb-limit=200"),
    *("-mllvm", "-livedebugvalues-input-dbg-value-limit=200"),
)


def generate(toolchain: Toolchain, module: EditableModule, *, is_cold: bool = False) -> bytes:
    """An object file. Code that seldom runs is generated in a third of the time."""
    command = (toolchain.clang, "-O0" if is_cold else "-O2", *_FLAGS)
    return run(*command, "-c", "-x", "ir", "-", "-o", "-", stdin=module.bitcode())


def join(toolchain: Toolchain, objects: list[bytes], statics: list[str], folder: Path) -> bytes:
    """One object of a part's pieces, in which `statics` no longer displace anyone's symbols."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        files = [Path(scratch, f"{number}.o") for number in range(len(objects))]
        for file, content in zip(files, objects, strict=True):
            file.write_bytes(content)
        whole, names = Path(scratch, "whole.o"), Path(scratch, "names")
        names.write_bytes(os.fsencode("\n".join(statics)))
        run(toolchain.clang, "-r", "-nostdlib", *files, "-o", whole)
        return run(toolchain.tool("llvm-objcopy"), f"--localize-symbols={names}", whole, "-")
