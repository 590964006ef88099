"""Numbers for the locks of a finding that its words alone would not tell apart.

A lock's name is first written with its address. Once all the sentences are known, an address gives
way to a number such as `(#2)` where two locks are spelled alike, or one lock in two ways.
Everywhere else it is dropped.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

_ADDRESSED = re.compile(r"([^\s`]+) \(at (0x[0-9a-f]+)\)")


def addressed(name: str, address: int) -> str:
    """The name of a lock, in the form that `Numbering` takes."""
    return f"{name} (at {address:#x})"


class Numbering:
    """Rewrites any of the sentences that it was made from."""

    def __init__(self, main: Iterable[str], context: Iterable[str] = ()) -> None:
        """A lock of the `main` sentences gets no number for the sake of the `context` alone."""
        told = [use for text in main for use in _ADDRESSED.findall(text)]
        all_told = told + [use for text in context for use in _ADDRESSED.findall(text)]
        in_main = {address for _, address in told}
        numbered = _unclear(told) + [each for each in _unclear(all_told) if each not in in_main]
        self._numbers = {address: number for number, address in enumerate(numbered, 1)}

    def __call__(self, text: str) -> str:
        """A sentence as it is to be shown."""
        return _ADDRESSED.sub(self._name, text)

    def _name(self, use: re.Match[str]) -> str:
        return f"{use[1]} (#{self._numbers[use[2]]})" if use[2] in self._numbers else use[1]


def numbered(text: str) -> str:
    """A sentence that stands alone, as it is to be shown."""
    return Numbering([text])(text)


def _unclear(uses: list[tuple[str, str]]) -> list[str]:
    """The addresses that share a name or have several, in the order of their first use."""
    addresses, names = defaultdict(set), defaultdict(set)
    for name, address in uses:
        addresses[name].add(address)
        names[address].add(name)
    return [
        address
        for address, spellings in names.items()
        if len(spellings) > 1 or any(len(addresses[name]) > 1 for name in spellings)
    ]
