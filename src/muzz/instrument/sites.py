"""Sites: the places in a program at which the runtime learns what a thread is about to do."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from hashlib import blake2b
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeAlias, get_args

import msgspec

Kind: TypeAlias = Literal[
    "read", "write", "atomic", "fence", "pause", "call", "free", "loop", "result"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
UNKNOWN_KEY = "unknown"
_KEY_BYTES = 8
# A row holds: kind, volatile, file, line, column, function, name. Text is an index into `strings`.
_ROW = 7
# The linker and the optimiser tell functions of one name apart by a number that is not stable.
_SUFFIX = re.compile(r"\.\d+|(?<=\$_)\d+")


class Site(NamedTuple):
    """One site. Its place is the innermost frame outside system headers."""

    id: int
    key: str
    """Names the site in another build too, even after lines have moved."""
    kind: Kind
    volatile: bool
    file: str
    line: int
    column: int
    function: str
    name: str
    """The callee of a call, or the variable or field of an access; empty if it is not known."""


class Context(NamedTuple):
    """The code around a plain access, by which races are grouped. Numbers are those of sites."""

    section: int = 0
    """The first access since the function began or last synchronised."""
    update: int = 0
    """For a write that is one of several which change the same state, the first of them."""
    is_tested: bool = False
    """Whether a branch depends on the value that is read."""
    tests: tuple[int, ...] = ()
    """The reads whose values decide whether this access is made."""
    may_race: bool = False
    """Its races are intended: it stands for an atomic, or its function is not to be sanitized."""


class _Stored(msgspec.Struct):
    keys: bytes
    rows: bytes
    strings: list[bytes]
    contexts: msgspec.Raw
    """Decoded only when a race is found."""
    libraries: list[str]


class SiteTable:
    """A program's sites by number. Site 0 is "unknown", and counts in the length."""

    def __init__(self, stored: _Stored) -> None:
        self._keys = stored.keys
        self._rows = memoryview(stored.rows).cast("I")
        self._strings = stored.strings
        self._encoded_contexts = stored.contexts
        self.libraries = stored.libraries
        """The prebuilt libraries that the program calls, as `hidden_state` numbers them."""

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a table. Sites are decoded only when they are asked for."""
        return cls(msgspec.msgpack.decode(path.read_bytes(), type=_Stored))

    def __len__(self) -> int:
        return len(self._rows) // _ROW

    def __getitem__(self, site: int) -> Site:
        site = int(site)
        if not 0 <= site < len(self):
            raise IndexError(site)
        kind, volatile, file, line, column, function, name = self._rows[site * _ROW :][:_ROW]
        text = self._text
        return Site(
            site,
            self._keys[site * _KEY_BYTES : (site + 1) * _KEY_BYTES].hex() if site else UNKNOWN_KEY,
            KINDS[kind],
            bool(volatile),
            text(file),
            line,
            column,
            text(function),
            text(name),
        )

    def find(self, key: str) -> int | None:
        """The site that has this key, if this build has one."""
        return self._by_key.get(key)

    def context(self, site: int) -> Context:
        """The code around a site. It is empty for all but plain accesses."""
        return self._contexts.get(site, Context())

    def of_kind(self, *kinds: Kind) -> list[int]:
        """The sites of these kinds, in order."""
        wanted = {KINDS.index(kind) for kind in kinds}
        return [site for site, kind in enumerate(self._rows[::_ROW]) if site and kind in wanted]

    def volatile(self) -> list[int]:
        """The sites of volatile accesses."""
        return [site for site, volatile in enumerate(self._rows[1::_ROW]) if volatile]

    @cached_property
    def _by_key(self) -> dict[str, int]:
        keys = [UNKNOWN_KEY, *self._keys.hex(" ", _KEY_BYTES).split()[1:]]
        return dict(zip(keys, range(len(keys)), strict=True))

    @cached_property
    def _contexts(self) -> dict[int, Context]:
        return msgspec.msgpack.decode(self._encoded_contexts, type=dict[int, Context])

    def _text(self, index: int) -> str:
        return self._strings[index].decode(errors="replace")


class Subject(NamedTuple):
    """Memory, as far as one unit can tell. Naming it takes the types of the whole program."""

    variable: str | None
    """The symbol, if it is a global."""
    candidates: tuple[tuple[str, int], ...]
    """The offset in that variable, or else the structs that it may lie in, each with the offset."""
    size: int


class Found(NamedTuple):
    """A site as its unit knows it."""

    symbol: str
    """That of its function."""
    series: str
    """A key counts the like sites before it. Those of a series are counted apart, so that a new
    sort of site leaves the keys in stored schedules as they were."""
    keyed_function: str
    """The source function in its key, which is that of `place` unless it had no line."""
    kind: Kind
    place: tuple[str, int, int, str]
    name: str | Subject
    volatile: bool


class UnitSites(NamedTuple):
    """The sites of one unit, which numbers them from 1."""

    found: list[Found]
    contexts: dict[int, Context]


class SiteWriter:
    """Joins the sites of a program's units into one table."""

    def __init__(self, functions: list[int]) -> None:
        """`functions` are those of the merged program, in whose order like sites are counted."""
        self._positions = {function: position for position, function in enumerate(functions)}
        self._likenesses: dict[int, list[tuple[int, tuple[str, ...]]]] = defaultdict(list)
        self._rows = array("I", [KINDS.index("call"), *[0] * (_ROW - 1)])
        self._strings = {"": 0}
        self._contexts: dict[int, Context] = {}

    def add(
        self, sites: UnitSites, symbol_of: Callable[[str], int], name_of: Callable[[Subject], str]
    ) -> None:
        """Appends a unit's sites. `symbol_of` finds one of its functions in the merged program."""
        base = len(self._rows) // _ROW - 1
        index, name_of = cache(self._index), cache(name_of)
        for symbol, group in groupby(enumerate(sites.found, base + 1), lambda row: row[1].symbol):
            stem = _SUFFIX.sub("", symbol)
            alike = self._likenesses[self._positions.get(symbol_of(symbol), len(self._positions))]
            for site, (_, series, keyed, kind, place, name, volatile) in group:
                file, line, column, function = place
                text = name if isinstance(name, str) else name_of(name)
                alike.append((site, (stem + series, keyed, kind, text)))
                row = (index(file), line, column, index(function), index(text))
                self._rows.extend((KINDS.index(kind), volatile, *row))
        for site, (section, update, is_tested, tests, may_race) in sites.contexts.items():
            moved = tuple([test + base for test in tests])
            context = Context(section + base, update and update + base, is_tested, moved, may_race)
            self._contexts[site + base] = context

    def save(self, path: Path, libraries: list[str]) -> None:
        """Writes what `SiteTable.load` reads."""
        keys = [bytes(_KEY_BYTES)] * (len(self._rows) // _ROW)
        ranks: dict[tuple[str, ...], int] = {}
        for position in sorted(self._likenesses):
            for site, likeness in self._likenesses[position]:
                rank = ranks[likeness] = ranks.get(likeness, 0) + 1
                identity = ascii((likeness, rank)).encode()
                keys[site] = blake2b(identity, digest_size=_KEY_BYTES).digest()
        strings = [text.encode(errors="surrogateescape") for text in self._strings]
        contexts = msgspec.Raw(msgspec.msgpack.encode(self._contexts))
        stored = _Stored(b"".join(keys), self._rows.tobytes(), strings, contexts, libraries)
        path.write_bytes(msgspec.msgpack.encode(stored))

    def _index(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))
