"""Names for the variables and locks of one run.

A global goes by its place in the debug information, with its real subscripts: `forks[3]`. Anything
else goes by what the line that touches it says. The name of a lock comes with its address, for
`numbering` to settle.
"""

import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from muzz.executor.observation import Address, Observation
from muzz.findings.symbols import spelling
from muzz.findings.symbols.code import Code, innermost, responsible
from muzz.findings.symbols.numbering import addressed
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
_OPERANDS = {
    "operator[]": re.compile(r"\[(?:[^][]|\[[^][]*\])*\]$"),
    "operator*": re.compile(r"^\*"),
}
_ON_DESCRIPTOR = re.compile(
    r"(p?read|p?write|send|recv|f?sync|f?stat|ftruncate|lseek)(v|to|from|msg|64)?|accept4?"
    r"|connect|bind|listen|close|shutdown|[gs]etsockopt|fcntl|ioctl|flock|dup"
)


class _Use(NamedTuple):
    place: Location
    op: int
    thread: int | None = None


class Names:
    """Every instance gives the same names for one run, so a finding's parts agree."""

    def __init__(self, code: Code, seen: Observation) -> None:
        self._code = code
        self._seen = seen

    def memory(
        self,
        address: int,
        place: Location,
        *,
        writes: bool = False,
        size: int = 1,
        callee: str = "",
    ) -> str:
        """The variable that is read or written at `place`, or by a library's `callee` there."""
        code = self._code
        text = code.sources.line(place.file, place.line)
        spelt = spelling.accessed(text, place.column - 1, writes=writes)
        # What such an operator touches is the container or pointer, not the element.
        if callee in _OPERANDS:
            spelt = _OPERANDS[callee].sub("", spelt)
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
            last = _LAST_NAME.search(spelt)
            alias = code.sources.field_aliases(place.file).get(last[1], "") if last else ""
            if any(_agree(each, field) for each in alias.split(".")):
                return spelt
            return spelling.with_field(text, field.rpartition(".")[2]) or field
        return spelt

    def borrowed(self, name: str, source: Location, place: Location) -> str:
        """For an access with no name at `place`, which the line at `source` calls `name`."""
        if not name or (source.file, source.line) == (place.file, place.line):
            return name
        text = self._code.sources.line(place.file, place.line)
        last = _LAST_NAME.search(name)
        if own := last and spelling.with_field(text, last[1]):
            return own
        is_there = spelling.mentions(text, name)
        return name if is_there else f"what {self._code.cite(source)} calls {name}"

    def freed(self, place: Location) -> str:
        """The pointer that is freed at `place`."""
        callees = [site.name for site in self._code.sites_at(place) if site.kind == "free"]
        text = self._text(place)
        # In `items.push_back(x)`, neither name is that of the memory that is freed.
        if callees and re.search(rf"\b({re.escape(callees[0])}|delete)\b", text):
            return spelling.operand(text, place.column - 1, callees[0])
        return ""

    def object(
        self, address: int, place: Location, op: int = Op.LOCK, thread: int | None = None
    ) -> str:
        """A lock or the like, on which a thread does `op` at `place`."""
        if op not in _NOUNS or not address:
            return ""
        name = self._global(address) or self._local(address, _Use(place, op, thread))
        return addressed(name, address) if name else ""

    def callee(self, site: int) -> str:
        """What a line calls. The optimiser may have made an `fwrite` of its `fprintf`."""
        name, place = self._code.program.sites[site].name, self._code.site(site)
        text = self._text(place) if place.own else ""
        return name if name in text else spelling.called(text, place.column - 1) or name

    def system_call(self, site: int, stack: tuple[Address, ...]) -> str:
        """The call that has entered the kernel, with its descriptor: "recv on client->fd"."""
        call, place = self._code.program.sites[site], self._code.site(site)
        # A site is that of the thread's latest call, which may have returned to prebuilt code.
        caller = innermost(self._code.stack(stack)) if stack and place.own else place
        if call.kind != "call" or (caller.file, caller.line) != (place.file, place.line):
            return ""
        text = self._text(place)
        if _ON_DESCRIPTOR.fullmatch(call.name) and call.name in text:
            descriptor = spelling.operand(text, place.column - 1, call.name)
            return " on ".join(filter(None, (call.name, descriptor)))
        return self.callee(site)

    def _local(self, address: int, use: _Use) -> str:
        # A destructor that unlocks calls the lock nothing, and a helper calls every lock the same.
        uses = [use, *self._uses.get(address, ())]
        ranked = sorted(uses, key=lambda each: (each.place.helper, each.thread != use.thread))
        spellings = (self._spelt(each.place, each.op) for each in ranked)
        return next(filter(None, spellings), "") or self._described(address, [*uses[1:], use])

    def _described(self, address: int, uses: list[_Use]) -> str:
        """An object with no name goes by where it was allocated, or else by its first use."""
        place, op, _ = next((each for each in uses if each.place.own), uses[0])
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
        # A name that is reserved, like that of libstdc++'s pool of waiters, is none of the user's.
        if not symbol or symbol.bare_name.startswith("__"):
            return ""
        path = self._code.path_in(symbol, _SMALLEST_LOCK_BYTES)
        return symbol.bare_name + path if path or self._code.is_whole(symbol) else ""

    @cached_property
    def _uses(self) -> dict[int, list[_Use]]:
        """Where and how each object is used, in the order of the run."""
        code, seen = self._code, self._seen
        uses: dict[int, list[_Use]] = defaultdict(list)
        indices = np.flatnonzero(np.isin(seen.steps["op"], list(_NOUNS)))
        rows = seen.steps[indices][["object", "site", "op", "thread"]].tolist()
        stacks = (seen.step_stacks.get(index, ()) for index in indices.tolist())
        for (address, site, op, thread), stack in dict.fromkeys(zip(rows, stacks, strict=True)):
            places = code.place_of(site, stack), code.site(site)
            uses[address] += (_Use(place, op, thread) for place in places)
        for each in seen.survivors:
            if each.op in _NOUNS and each.waiting:
                frames = code.stack(each.stack)
                places = responsible(frames), innermost(frames)
                uses[each.object] += (_Use(place, each.op, each.thread) for place in places)
                uses[each.object].append(_Use(code.site(each.holder_site), each.op, each.holder))
        return {address: list(dict.fromkeys(found)) for address, found in uses.items()}

    def _spelt(self, place: Location, op: int) -> str:
        callees = [site.name for site in self._code.sites_at(place) if site.kind == "call"]
        text = self._text(place)
        callee = next((each for each in callees if each and each in text), "")
        # A wait on a condition variable ends by locking the mutex that is its second argument.
        waits = re.search("(cond|cnd)_.*wait|condition_variable", " ".join(callees))
        is_futex = op in (Op.FUTEX_WAIT, Op.FUTEX_WAKE)
        if is_futex and callee not in ("", "syscall") and not spelling.is_lock_like(callee):
            return ""  # Any call of a library may take a lock of its own, which it is not passed.
        second = callee == "syscall" or bool(waits and op == Op.LOCK)
        name = spelling.operand(text, place.column - 1, callee, int(second), waits=op == Op.WAIT)
        return name if place.own else ""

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
