"""Turns a variant's finished module into machine code."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from muzz.build.tools import in_parallel, run
from muzz.cache import PIECES, cache_directory
from muzz.instrument.lowering import inline_guards
from muzz.llvm.editing import EditableModule
from muzz.llvm.ir import Value
from muzz.llvm.toolchain import Toolchain

_FLAGS = (
    *("-O2", "-fno-pic", "-w", "-Xclang", "-disable-llvm-passes"),
    # Merging the identical ends of two branches would leave them with no source line to report.
    *("-mllvm", "-enable-tail-merge=0"),
    # Tracking where variables live through the largest functions takes a quarter of the time, so
    # those functions go without. LLVM's newer way to track them finds that out too late.
    *("-mllvm", "-experimental-debug-variable-locations=0"),
    *("-mllvm", "-livedebugvalues-input-bb-limit=200"),
    *("-mllvm", "-livedebugvalues-input-dbg-value-limit=200"),
)
# A module is split by its size alone. If the number of processors counted, the same program would
# have different addresses on different machines.
_PIECE_BYTES = 2 << 20
_MOST_PIECES = 4


def generate(toolchain: Toolchain, module: EditableModule, guards: bytes, size: int = 0) -> bytes:
    """An object file, with any `guards` inlined.

    Given the `size` of its bitcode, a large module is split and its pieces are compiled in
    parallel. That ends sooner, but takes more processor time in all.
    """

    def compiled(piece: EditableModule) -> bytes:
        if guards:
            inline_guards(piece, guards)
        command = (toolchain.clang, *_FLAGS, "-c", "-x", "ir", "-", "-o", "-")
        return run(*command, stdin=piece.bitcode())

    pieces = min(size // _PIECE_BYTES, _MOST_PIECES)
    if pieces < 2 or module.assembly():
        return compiled(module)
    for symbol in module.symbols():
        if not module.name(symbol):  # Splitting would give it the same name as in another unit.
            module.rename(symbol, "__muzz_unnamed")
    with tempfile.TemporaryDirectory(dir=cache_directory() / PIECES) as scratch:
        output, bitcode = Path(scratch, "whole.o"), module.bitcode()
        run(toolchain.tool("llvm-split"), f"-j{pieces}", "-o", f"{scratch}/", "-", stdin=bitcode)
        files = [f"{scratch}/{piece}" for piece in range(pieces)]
        objcopy = toolchain.tool("llvm-objcopy")
        thread_locals = _list(module, filter(module.is_thread_local, module.globals()), scratch)

        def compile_piece(file: str) -> None:
            with EditableModule(toolchain.libllvm, Path(file).read_bytes()) as piece:
                Path(f"{file}.o").write_bytes(compiled(piece))
            # A piece lists each hidden symbol even if it never uses it, and then without a type.
            # For a thread-local variable the linker takes that for a conflicting declaration.
            run(objcopy, f"--strip-unneeded-symbols={thread_locals}", f"{file}.o")

        in_parallel(compile_piece, files)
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
