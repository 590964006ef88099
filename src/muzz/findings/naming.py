"""Names for the variables and locks of one run."""

from muzz.executor.observation import Observation
from muzz.findings.code import Code
from muzz.findings.races import display_name
from muzz.findings.symbols import Location

_WORD_BYTES = 8
_LARGEST_LOCK_BYTES = 56


class Names:
    """A global that is one thing goes by its own name, all else by what the source calls it."""

    def __init__(self, code: Code, seen: Observation) -> None:
        self._code = code
        self._seen = seen
        self._objects: dict[int, str] = {}
        self._uses: dict[str, int] = {}

    def memory(self, address: int, place: Location) -> str:
        """The variable that is read or written at `place`."""
        return self._name(address, self._code.sources.accessed(place), _WORD_BYTES)

    def object(self, address: int, place: Location) -> str:
        """A lock or the like. It keeps its first name, which no other object gets."""
        if address not in self._objects:
            name = self._name(address, self._code.sources.operand(place), _LARGEST_LOCK_BYTES)
            if not name:
                return ""
            uses = self._uses[name] = self._uses.get(name, 0) + 1
            self._objects[address] = name if uses == 1 else f"{name} (#{uses})"
        return self._objects[address]

    def adopt(self, address: int, name: str) -> None:
        """Keeps to a name that the finding has used already."""
        if name and address not in self._objects:
            self._objects[address] = name
            stem = name.partition(" (#")[0]
            self._uses[stem] = self._uses.get(stem, 0) + 1

    def _name(self, address: int, spelt: str, largest: int) -> str:
        symbol = self._code.variable(address, self._seen)
        if symbol and (
            not spelt or (not symbol.offset and symbol.size <= largest and "." not in spelt)
        ):
            return display_name(symbol)
        return spelt
