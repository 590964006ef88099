"""Turns addresses into source locations and the names of variables."""

import os
import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import msgspec

from muzz.executor.observation import Address
from muzz.findings.symbols.symbolizer_host import SymbolizerHost

_SYSTEM_MODULE = re.compile(
    r"(ld-linux|linux-vdso|\[vdso\]|lib(c|m|dl|rt|pthread|gcc_s|unwind|atomic|omp|archer)[.-]"
    r"|lib(std)?c\+\+)"
)
_SYSTEM_FILE = re.compile(
    r"^/usr/(include|lib|lib64)/|/include/c\+\+/|/lib/clang/|compiler-rt/|muzz/runtime/"
)
_OPERATOR = re.compile(r"\boperator(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+| \w+(?:\[\])?)", re.ASCII)
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[[^][]*\]")
# Linking and optimising number the functions and variables that would have one name.
_NUMBERED = re.compile(r"(\.\d+)+$| \((\.\d+)+\)$")
# A lambda has the whole name of its function before its own, with any `requires` clause.
_CONSTRAINT = re.compile(r" requires .*?(?=::(\$_\d+|'lambda\d*')?::|$)")
_QUALIFIERS = re.compile(r"( const| volatile| &+)+(?=::|$)")


@dataclass(frozen=True)
class Location:
    """A place in source code. A field that is unknown is empty or 0."""

    function: str = ""
    file: str = ""
    line: int = 0
    column: int = 0
    function_line: int = 0
    module: str = ""
    """Given for a shared library only."""
    helper: bool = field(default=False, compare=False)
    """This line only aborts, allocates, frees, locks or waits for the function's caller."""

    @cached_property
    def folded(self) -> bool:
        """Whether reports hide this frame: it is in libc, libstdc++, a sanitizer or muzz."""
        if self.file:
            return bool(_SYSTEM_FILE.search(self.file))
        return not self.module or bool(_SYSTEM_MODULE.match(self.module))

    @property
    def in_runtime(self) -> bool:
        """Whether this is in muzz's own code."""
        return "muzz/runtime/" in self.file or self.function.startswith(("muzz_", "__muzz_"))

    @property
    def own(self) -> bool:
        """Whether this is in the user's source."""
        return bool(self.file) and not self.folded

    @property
    def name(self) -> str:
        """The function's bare name."""
        return bare_name(self.function)


@cache
def bare_name(function: str) -> str:
    """A name without scope and types, which is the same with and without debug information."""
    # The brackets in names such as `operator<` do not pair up, so those names are encoded first.
    text, removed = _OPERATOR.sub(lambda found: found[0].encode().hex().join("@@"), function), 1
    while removed:
        text, removed = _BRACKETED.subn("", text)
    text = _QUALIFIERS.sub("", _CONSTRAINT.sub("", text).rstrip())
    name = re.split(r"::|\s", text.strip())[-1].partition(".")[0]
    return re.sub(r"@((?:[0-9a-f]{2})+)@", lambda found: bytes.fromhex(found[1]).decode(), name)


@dataclass(frozen=True, slots=True)
class Global:
    """A variable with static storage, and a position in it."""

    name: str
    offset: int
    size: int

    @property
    def bare_name(self) -> str:
        """Its name without its scope, or what the compiler added to it."""
        return re.split(r"::|\.", _NUMBERED.sub("", self.name))[-1].partition("[")[0]


class _Code(msgspec.Struct, rename="pascal"):
    function_name: str = ""
    file_name: str = ""
    line: int = 0
    column: int = 0
    start_line: int = 0


class _Data(msgspec.Struct, rename="pascal"):
    name: str = ""
    start: str = ""
    size: str = ""


class _Answer(msgspec.Struct, rename="pascal"):
    symbol: list[_Code] = []
    data: _Data | None = None


class Symbolizer:
    """Decodes the answers of llvm-symbolizer, and caches them by address."""

    def __init__(self, host: SymbolizerHost) -> None:
        self._host = host
        self._locations: dict[Address, tuple[Location, ...]] = {}
        self._globals: dict[Address, Global | None] = {}

    def locations(self, address: Address) -> tuple[Location, ...]:
        """The function at `address`, then those that it was inlined into."""
        if address not in self._locations:
            name = Path(address.module).name
            module = name if ".so" in name else ""
            system = bool(_SYSTEM_MODULE.match(module))
            self._locations[address] = tuple(
                _location(code, module, system)
                for code in self._ask("CODE", address).symbol or [_Code()]
            )
        return self._locations[address]

    def variable(self, address: Address) -> Global | None:
        """The global or static variable at `address`."""
        if address not in self._globals:
            data = self._ask("DATA", address).data
            self._globals[address] = None
            if data and data.name and data.start and data.size:
                offset, size = address.offset - int(data.start, 16), int(data.size, 16)
                if 0 <= offset < size:
                    self._globals[address] = Global(data.name, offset, size)
        return self._globals[address]

    def _ask(self, kind: str, address: Address) -> _Answer:
        answer = self._host.symbolize(kind, address).decode(errors="replace")
        return msgspec.json.decode(answer, type=_Answer)


def _location(code: _Code, module: str, system: bool) -> Location:
    function = _NUMBERED.sub("", code.function_name)
    # Without debug information the symbol table may still name an object file.
    if system or not (code.line or code.start_line):
        return Location(function, module=module)
    file = os.path.normpath(code.file_name)
    return Location(function, file, code.line, code.column, code.start_line, module)
