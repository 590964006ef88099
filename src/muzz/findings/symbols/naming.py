"""Names for the variables and locks of one run."""

import re
from collections import Counter

from muzz.executor.observation import Observation
from muzz.findings.detect.races import display_name
from muzz.findings.symbols.code import Code
from muzz.findings.symbols.symbolizer import Location

_CLASS = re.compile(r"(\w+)::~?\w+\(")
_WORD_BYTES = 8
_LARGEST_LOCK_BYTES = 56


class Names:
    """A global that is one thing goes by its own name, all else by what the source calls it."""

    def __init__(self, code: Code, seen: Observation) -> None:
        self._code = code
        self._seen = seen
        self._objects: dict[int, str] = {}
        self._uses: dict[str, int] = {}
        self._shared: set[str] = set()

    def memory(self, address: int, place: Location) -> str:
        """The variable that is read or written at `place`."""
        return self._name(address, self._code.sources.accessed(place), _WORD_BYTES)

    def object(self, address: int, place: Location, *, lock: bool = True) -> str:
        """A lock or the like. It keeps its first name, which no other object gets."""
        if address not in self._objects:
            name = self._plain(address, place, lock)
            if not name:
                return ""
            if name in self._shared and (owner := _CLASS.search(place.function)):
                name = f"{owner[1]}::{name}"
            uses = self._uses[name] = self._uses.get(name, 0) + 1
            self._objects[address] = name if uses == 1 else f"{name} (#{uses})"
        return self._objects[address]

    def expect(self, objects: dict[int, Location]) -> None:
        """Members of one name in several of these objects will go by their classes too."""
        counts = Counter(self._plain(address, place, True) for address, place in objects.items())
        self._shared = {name for name, count in counts.items() if count > 1 and name.isidentifier()}

    def adopt(self, address: int, name: str) -> None:
        """Keeps to a name that the finding has used already."""
        if name and address not in self._objects:
            self._objects[address] = name
            stem = name.partition(" (#")[0]
            self._uses[stem] = self._uses.get(stem, 0) + 1

    def _plain(self, address: int, place: Location, lock: bool) -> str:
        spelt = self._code.sources.operand(place, locking=lock)
        return self._name(address, spelt, _LARGEST_LOCK_BYTES)

    def _name(self, address: int, spelt: str, largest: int) -> str:
        symbol = self._code.variable(address, self._seen)
        if symbol and (
            not spelt or (not symbol.offset and symbol.size <= largest and "." not in spelt)
        ):
            return display_name(symbol)
        return spelt
