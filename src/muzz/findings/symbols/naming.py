"""Names for the variables and locks of one run.

A global goes by its place in the debug information, with its real subscripts: `forks[3]`. Anything
else goes by what the line that touches it says. Where one such spelling stands for several locks,
each gets a number that it keeps throughout the finding: `from->lock (#2)`.
"""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np

from muzz.executor.observation import Observation
from muzz.findings.symbols import spelling
from muzz.findings.symbols.code import Code, responsible
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Op

# Each operation on a lock or the like, and what its object is called if it has no name.
_NOUNS = {
    **dict.fromkeys((Op.LOCK, Op.TRY_LOCK, Op.READ_LOCK, Op.WRITE_LOCK, Op.UNLOCK), "lock"),
    **dict.fromkeys((Op.WAIT, Op.SIGNAL, Op.BROADCAST), "condition variable"),
    **dict.fromkeys((Op.SEMAPHORE_WAIT, Op.SEMAPHORE_POST), "semaphore"),
    **dict.fromkeys((Op.FUTEX_WAIT, Op.FUTEX_WAKE), "futex"),
    Op.BARRIER: "barrier",
    Op.DESTROY: "object",
}
# No lock is smaller than this. A global array of bytes that holds one is some allocator's arena.
_SMALLEST_LOCK_BYTES = 4
# The arguments of a call may go on for a few lines.
_CALL_LINES = 4
_PART = re.compile(r"\.\w+|(?:\[\d*\])+")
_LAST_NAME = re.compile(r"(\w+)(?:\[.*\])?$")


class Names:
    """Every instance gives the same names for one run, so a finding's parts agree."""

    def __init__(self, code: Code, seen: Observation) -> None:
        self._code = code
        self._seen = seen

    def memory(self, address: int, place: Location, *, writes: bool = False, size: int = 1) -> str:
        """The variable that is read or written at `place`."""
        code = self._code
        text = code.sources.line(place.file, place.line)
        spelt = spelling.accessed(text, place.column - 1, writes=writes)
        kinds = ("write" if writes else "read", "atomic")
        compiled = {site.name for site in code.sites_at(place) if site.kind in kinds}
        symbol = code.variable(address, self._seen)
        if symbol:
            parts = _PART.findall(code.path_in(symbol, size))
            for name in sorted(compiled):
                if _PART.sub("", name) == symbol.bare_name:
                    # The compiler's name stops at a struct that is touched as a whole.
                    depth = len(_PART.findall(name))
                    whole = "".join(parts[depth:]).startswith(".")
                    return symbol.bare_name + "".join(parts[:depth] if whole else parts)
            if not spelt or code.is_whole(symbol):
                return symbol.bare_name + "".join(parts)
        # The optimiser can leave an access with the column of another.
        if len(compiled) == 1 and (field := compiled.pop()) and not _agree(spelt, field):
            return field
        return spelt

    def freed(self, place: Location) -> str:
        """The pointer that is freed at `place`."""
        callees = [site.name for site in self._code.sites_at(place) if site.kind == "free"]
        text = self._text(place)
        # In `items.push_back(x)`, neither name is that of the memory that is freed.
        if callees and re.search(rf"\b({re.escape(callees[0])}|delete)\b", text):
            return spelling.operand(text, place.column - 1, callees[0])
        return ""

    def object(self, address: int, place: Location, op: int = Op.LOCK) -> str:
        """A lock or the like, on which a thread does `op` at `place`."""
        if op not in _NOUNS or not address:
            return ""
        if name := self._global(address):
            return name
        uses = self._uses.get(address, [])
        # A helper calls every lock the same, and a destructor that unlocks calls it nothing.
        others = [each for each in uses if not each[0].helper]
        tried = [*others, (place, op)] if place.helper else [(place, op), *others]
        name = next(filter(None, (self._spelt(*each) for each in (*tried, *uses))), "")
        if not name:
            name = self._described(address, [*uses, (place, op)])
        return f"{name} (#{self._numbers[address]})" if name and address in self._numbers else name

    def _described(self, address: int, uses: list[tuple[Location, int]]) -> str:
        """An object with no name goes by where it was allocated, or else by its first use."""
        place, op = next((each for each in uses if each[0].own), uses[0])
        made = self._code.site(self._allocation_sites.get(address, 0))
        if made.own and not made.helper:
            return f"the {_NOUNS[op]} allocated at {self._code.cite(made)}"
        return f"the {_NOUNS[op]} first used at {self._code.cite(place)}" if place.own else ""

    @cached_property
    def _allocation_sites(self) -> dict[int, int]:
        steps = self._seen.steps
        steps = steps[np.isin(steps["op"], list(_NOUNS.keys() - {Op.WAIT})) & (steps["value"] > 0)]
        return dict(steps[["object", "value"]].tolist())

    def _global(self, address: int) -> str:
        symbol = self._code.variable(address, self._seen)
        if not symbol:
            return ""
        path = self._code.path_in(symbol, _SMALLEST_LOCK_BYTES)
        return symbol.bare_name + path if path or self._code.is_whole(symbol) else ""

    @cached_property
    def _uses(self) -> dict[int, list[tuple[Location, int]]]:
        """Where and how each object is used, beginning with the threads that are stuck."""
        code, uses = self._code, defaultdict(list)
        for survivor in self._seen.survivors:
            if survivor.op in _NOUNS and survivor.waiting:
                place = responsible(code.stack(survivor.stack))
                uses[survivor.object].append((place, survivor.op))
                if survivor.holder_site:
                    uses[survivor.object].append((code.site(survivor.holder_site), survivor.op))
        steps = self._seen.steps[np.isin(self._seen.steps["op"], list(_NOUNS))]
        for address, site, op in dict.fromkeys(steps[["object", "site", "op"]].tolist()):
            uses[address].append((code.site(site), op))
        return dict(uses)

    @cached_property
    def _numbers(self) -> dict[int, int]:
        """A number for each object that has a spelling in common with another."""
        spellings = {use: self._spelt(*use) for uses in self._uses.values() for use in uses}
        users = defaultdict(set)
        for address, uses in self._uses.items():
            names = {spellings[use] for use in uses} - {""}
            for name in names or {self._described(address, uses)}:
                users[name].add(address)
        alike = {address for group in users.values() if len(group) > 1 for address in group}
        numbered = (each for each in self._uses if each in alike and not self._global(each))
        return {address: number for number, address in enumerate(numbered, 1)}

    def _spelt(self, place: Location, op: int) -> str:
        callees = [site.name for site in self._code.sites_at(place) if site.kind == "call"]
        text = self._text(place)
        callee = next((each for each in callees if each and each in text), "")
        # A wait on a condition variable ends by locking the mutex that is its second argument.
        waits = re.search("(cond|cnd)_.*wait|condition_variable", " ".join(callees))
        second = callee == "syscall" or bool(waits and op == Op.LOCK)
        return spelling.operand(text, place.column - 1, callee, int(second)) if place.own else ""

    def _text(self, place: Location) -> str:
        """The source from the start of a place's line to the end of its statement."""
        line = self._code.sources.line
        text = " ".join(line(place.file, place.line + offset) for offset in range(_CALL_LINES))
        end = text.find(";", place.column)
        return text[: end + 1] or text


def _agree(spelt: str, field: str) -> bool:
    """Whether the source's spelling of an access can mean the field that the compiler names."""
    last = _LAST_NAME.search(spelt)
    through_pointer = spelt.startswith("*") or spelt.endswith("]")
    return bool(last and (through_pointer or last[1] in re.findall(r"\w+", field)))
