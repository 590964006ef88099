"""Turns a variant's finished module into machine code."""

import os
import tempfile
from pathlib import Path

from muzz.build.tools import in_parallel, run
from muzz.llvm.editing import EditableModule
from muzz.llvm.kinds import Linkage
from muzz.llvm.toolchain import Toolchain

_FLAGS = (
    *("-O2", "-fno-pic", "-w", "-Xclang", "-disable-llvm-passes"),
    # Merging the like ends of branches would blur their lines.
    *("-mllvm", "-enable-tail-merge=0"),
    # Following variables through the largest functions takes a quarter of the time.
    *("-mllvm", "-livedebugvalues-input-bb-limit=200"),
    *("-mllvm", "-livedebugvalues-input-dbg-value-limit=200"),
)
# The number of parts does not depend on the machine, so that addresses do not either.
_PART_BYTES = 2 << 20
_MOST_PARTS = 8


def generate(toolchain: Toolchain, module: EditableModule, output: Path, hurry: bool) -> None:
    """Writes an object. With `hurry`, a large module takes more work, spread over processors."""
    bitcode = module.bitcode()
    parts = min(len(bitcode) // _PART_BYTES, _MOST_PARTS)
    command = (toolchain.clang, *_FLAGS, "-c", "-x", "ir")
    if not hurry or parts < 2 or module.assembly():
        run(*command, "-", "-o", output, stdin=bitcode)
        return
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        run(toolchain.tool("llvm-split"), f"-j{parts}", "-o", f"{scratch}/", "-", stdin=bitcode)
        files = [f"{scratch}/{part}" for part in range(parts)]
        in_parallel(lambda file: run(*command, file, "-o", f"{file}.o"), files)
        run(toolchain.clang, "-r", "-nostdlib", *(f"{file}.o" for file in files), "-o", output)
        # Splitting made static symbols global, where they could displace a library's.
        static = Path(scratch, "static")
        static.write_bytes(os.fsencode("\n".join(_static_symbols(module))))
        run(toolchain.tool("llvm-objcopy"), f"--localize-symbols={static}", output)


def _static_symbols(module: EditableModule) -> list[str]:
    static = (Linkage.INTERNAL, Linkage.PRIVATE)
    return [module.name(each) for each in module.symbols() if module.linkage(each) in static]
