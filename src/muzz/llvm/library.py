"""The C API of the libLLVM that belongs to the user's clang, through cffi and with no headers.

Every LLVM handle is declared as an integer. Handles are then plain `int`s: cheap to pass, good
as dictionary keys, and 0 when null.
"""

from functools import cache
from pathlib import Path
from typing import Any

import cffi

from muzz.errors import MuzzError

_HANDLES = """
    Attribute BasicBlock Builder Comdat Context DIBuilder DiagnosticInfo Error MemoryBuffer
    Metadata Module NamedMDNode PassBuilderOptions Target TargetData TargetMachine Type Use Value
"""
_PRELUDE = "typedef int LLVMBool;" + "".join(
    f"typedef uintptr_t LLVM{name}Ref;" for name in _HANDLES.split()
)

# Makes and reads C data (`ffi.new("uintptr_t[]", handles)`, `ffi.string`) for every binding.
ffi = cffi.FFI()


@cache
def bind(libllvm: Path, declarations: str) -> Any:
    """The functions in `declarations`, as attributes of the result.

    Each file declares what it calls; enums are declared as `int`. A symbol is looked up on first
    use, so declaring one that only some versions of LLVM have is harmless.
    """
    binding = cffi.FFI()
    binding.cdef(_PRELUDE + declarations)
    try:
        return binding.dlopen(str(libllvm))
    except OSError as error:
        raise MuzzError(f"cannot load {libllvm}: {error}. Run `muzz doctor`.") from error


def text(pointer: Any, length: int) -> str:
    """A string that LLVM returned with its length. Names and paths need not be valid UTF-8."""
    if not length:
        return ""
    return bytes(ffi.buffer(pointer, length)).decode(errors="surrogateescape")
