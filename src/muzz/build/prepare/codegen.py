"""Turns a variant's finished module into machine code."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from muzz.build.tools import in_parallel, run
from muzz.cache import cache_directory
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.toolchain import Toolchain

_FLAGS = (
    *("-O2", "-fno-pic", "-w", "-Xclang", "-disable-llvm-passes"),
    # Merging the identical ends of two branches would leave them with no source line to report.
    *("-mllvm", "-enable-tail-merge=0"),
    *("-mllvm", "-experimental-debug-variable-locations=0"),
    # Tracking where variables live through the largest functions takes a quarter of the time, so
    # those functions go without.
    *("-mllvm", "-livedebugvalues-input-bb-limit=200"),
    *("-mllvm", "-livedebugvalues-input-dbg-value-limit=200"),
)
# A module is split by its size alone. If the number of processors counted, the same program would
# have different addresses on different machines.
_PART_BYTES = 2 << 20
_MOST_PARTS = 8


def generate(toolchain: Toolchain, module: EditableModule, hurry: bool) -> bytes:
    """An object file.

    With `hurry`, a large module is split and its parts are compiled in parallel. That ends sooner,
    but takes more processor time in all.
    """
    bitcode = module.bitcode()
    parts = min(len(bitcode) // _PART_BYTES, _MOST_PARTS)
    command = (toolchain.clang, *_FLAGS, "-c", "-x", "ir")
    if not hurry or parts < 2 or module.assembly():
        return run(*command, "-", "-o", "-", stdin=bitcode)
    with tempfile.TemporaryDirectory(dir=cache_directory()) as scratch:
        output = Path(scratch, "whole.o")
        run(toolchain.tool("llvm-split"), f"-j{parts}", "-o", f"{scratch}/", "-", stdin=bitcode)
        files = [f"{scratch}/{part}" for part in range(parts)]
        objcopy = toolchain.tool("llvm-objcopy")
        thread_locals = _list(module, filter(module.is_thread_local, module.globals()), scratch)

        def compile_part(file: str) -> None:
            run(*command, file, "-o", f"{file}.o")
            # A part lists each hidden symbol even if it never uses it, and then without a type.
            # For a thread-local variable the linker takes that for a conflicting declaration.
            run(objcopy, f"--strip-unneeded-symbols={thread_locals}", f"{file}.o")

        in_parallel(compile_part, files)
        run(toolchain.clang, "-r", "-nostdlib", *(f"{file}.o" for file in files), "-o", output)
        # Splitting made static symbols global, where they could displace a library's.
        static = filter(module.is_static, module.symbols())
        run(objcopy, f"--localize-symbols={_list(module, static, scratch)}", output)
        return output.read_bytes()


def _list(module: EditableModule, symbols: Iterable[Value], folder: str) -> Path:
    """Writes the names of symbols to a file, as llvm-objcopy reads them."""
    file = Path(folder, "symbols")
    file.write_bytes(os.fsencode("\n".join(map(module.name, symbols))))
    return file
