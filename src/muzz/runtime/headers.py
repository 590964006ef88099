"""Reads the runtime's C headers, so that no constant is written a second time in Python."""

import enum
import re
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from muzz.cache import cached

if TYPE_CHECKING:
    import numpy as np

# cffi reads neither the preprocessor's lines nor attributes, and Python needs only the types.
_TYPE = re.compile(r"^(enum|struct) (\w+) \{(?:[^\n]*|.*?^)\};", re.MULTILINE | re.DOTALL)


class Field(msgspec.Struct, array_like=True):
    """A member of a struct."""

    name: str
    offset: int
    type: str
    """As C spells it, without the bounds of an array."""
    shape: list[int]


class Layout(msgspec.Struct, array_like=True):
    """A struct's size and members."""

    size: int
    fields: list[Field]


class Header(msgspec.Struct):
    """The enums and structs of one header, by names such as `struct muzz_run`."""

    enums: dict[str, dict[str, int]]
    structs: dict[str, Layout]

    def constants(self, name: str, prefix: str) -> Any:
        """`enum muzz_<name>`, with `MUZZ_<prefix>` cut from its members' names."""
        members = self.enums[f"enum muzz_{name}"]
        return enum.IntEnum(name, {k.removeprefix(f"MUZZ_{prefix}"): v for k, v in members.items()})

    def dtype(self, name: str) -> "np.dtype[Any]":
        """The NumPy type of `struct muzz_<name>`."""
        import numpy as np  # Preparing needs only the constants, and this is a third of its start.

        layout = self.structs[f"struct muzz_{name}"]
        return np.dtype(
            {
                "names": [field.name for field in layout.fields],
                "formats": [self._dtype_of(field) for field in layout.fields],
                "offsets": [field.offset for field in layout.fields],
                "itemsize": layout.size,
            }
        )

    def _dtype_of(self, field: Field) -> "np.dtype[Any]":
        import numpy as np

        shape = field.shape
        dtype: np.dtype[Any]
        if field.type == "char":
            dtype, shape = np.dtype(f"S{shape[-1]}"), shape[:-1]
        elif field.type in self.structs:
            dtype = self.dtype(field.type.removeprefix("struct muzz_"))
        else:
            dtype = np.dtype(field.type.removesuffix("_t"))
        return np.dtype((dtype, tuple(shape))) if shape else dtype


def read_header(name: str) -> Header:
    """Parsing C would add a tenth of a second to every command, so the result is cached."""
    text = resources.files("muzz.runtime").joinpath(name).read_text()
    key = (text.encode(), Path(__file__).read_bytes())
    stored = cached("header", key, lambda: msgspec.json.encode(_parse(text)))
    return msgspec.json.decode(stored, type=Header)


def _parse(text: str) -> Header:
    import cffi

    ffi, header = cffi.FFI(), Header({}, {})
    definitions = list(_TYPE.finditer(text))
    ffi.cdef("\n".join(each[0] for each in definitions))
    for each in definitions:
        name = f"{each[1]} {each[2]}"
        ctype: Any = ffi.typeof(name)
        if ctype.kind == "enum":
            header.enums[name] = ctype.relements
        else:
            header.structs[name] = Layout(ffi.sizeof(ctype), [_field(*f) for f in ctype.fields])
    return header


def _field(name: str, member: Any) -> Field:
    ctype, shape = member.type, []
    while ctype.kind == "array":
        shape.append(ctype.length)
        ctype = ctype.item
    return Field(name, member.offset, ctype.cname, shape)
