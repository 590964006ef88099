"""The C API of the libLLVM that belongs to the user's clang, through cffi and with no headers.

Every LLVM handle is declared as an integer. Handles are then plain `int`s: cheap to pass, good
as dictionary keys, and 0 when null.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

# cffi's front end parses C in Python, which takes longer than preparing a small program. Its back
# end reads the type of one function at a time, and that is all that is needed here.
import _cffi_backend

from muzz.errors import MuzzError

_DECLARATOR = re.compile(r"(?P<star>\*?)(?P<name>LLVM\w+)\((?P<parameters>(?:[^()]|\(.*?\))*)\)")

# Makes and reads C data (`ffi.new("uintptr_t[]", handles)`, `ffi.string`) for every binding.
ffi = _cffi_backend.FFI()


class _Functions:
    """Declared functions, each of which becomes an attribute when it is first asked for."""

    def __init__(self, library: Any, declarations: str) -> None:
        self._library = library
        self._types: dict[str, str] = {}
        plain = re.sub(r"\bLLVM\w+Ref\b", "uintptr_t", declarations).replace("LLVMBool", "int")
        for statement in plain.split(";"):
            found = list(_DECLARATOR.finditer(statement))
            for each in found:
                result = statement[: found[0].start()] + each["star"]
                self._types[each["name"]] = f"{result}(*)({each['parameters']})"

    def __getattr__(self, name: str) -> Any:
        function = self._library.load_function(ffi.typeof(self._types[name]), name)
        setattr(self, name, function)
        return function


@cache
def bind(libllvm: Path, declarations: str) -> Any:
    """The functions in `declarations`, as attributes of the result.

    Each file declares what it calls; enums are declared as `int`. A symbol is looked up on first
    use, so declaring one that only some versions of LLVM have is harmless.
    """
    try:
        return _Functions(_cffi_backend.load_library(str(libllvm)), declarations)
    except OSError as error:
        raise MuzzError(f"cannot load {libllvm}: {error}. Run `muzz doctor`.") from error


def text(pointer: Any, length: int) -> str:
    """A string that LLVM returned with its length. Names and paths need not be valid UTF-8."""
    if not length:
        return ""
    return bytes(ffi.buffer(pointer, length)).decode(errors="surrogateescape")
