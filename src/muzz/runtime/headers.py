"""Reads the runtime's C headers, so that no constant is written a second time in Python."""

import enum
import re
from importlib import resources
from typing import Any

import cffi

# cffi reads neither the preprocessor's lines nor attributes, and Python needs only the types.
_TYPE = re.compile(r"^(?:enum|struct) \w+ \{(?:[^\n]*|.*?^)\};", re.MULTILINE | re.DOTALL)


class Header:
    """The enums and structs of one header."""

    def __init__(self, name: str) -> None:
        self.ffi = cffi.FFI()
        text = resources.files("muzz.runtime").joinpath(name).read_text()
        self.ffi.cdef("\n".join(_TYPE.findall(text)))

    def constants(self, name: str, prefix: str) -> Any:
        """`enum muzz_<name>`, with `MUZZ_<prefix>` cut from its members' names."""
        members = self.ffi.typeof(f"enum muzz_{name}").relements
        return enum.IntEnum(name, {k.removeprefix(f"MUZZ_{prefix}"): v for k, v in members.items()})
