"""Locksets: the locks that are held at an instruction on every path from its function's entry.

Each lock is a bit, and a state has the bits of the locks that may be free. One more bit says
that the function may have released a lock that its caller took.
"""

from muzz.analysis.externals import Role
from muzz.analysis.facts import Facts
from muzz.analysis.icfg import Icfg
from muzz.analysis.solver import Object, Pointer
from muzz.llvm.ir import Value

_CALLERS_LOCK = 1
_ALL_FREE = -1
_ON_ENTRY = _ALL_FREE & ~_CALLERS_LOCK

_Lock = frozenset[tuple[Object, int | None]]


class Locksets:
    """Computes locksets bottom-up along the call graph.

    A function's summary is the locks that it releases for its caller, and those that it still holds
    when it returns.
    """

    def __init__(self, facts: Facts, icfg: Icfg) -> None:
        self._facts, self._icfg = facts, icfg
        bits: dict[_Lock, int] = {}
        # These hold the bits of the locks (released, taken), by call and by function.
        self._effects: dict[Value, tuple[int, int]] = {}
        self._summaries: dict[Value, tuple[int, int]] = {}
        self._states: dict[Value, int] = {}
        for site, call in facts.sites(Role.LOCK).items():
            self._effects[site] = 0, bits.setdefault(self._lock(call.subject), 2 << len(bits))
        for site, call in facts.sites(Role.UNLOCK).items():
            released = self._lock(call.subject)
            self._effects[site] = sum(b for lock, b in bits.items() if lock & released) or -2, 0
        users = icfg.inherited((facts.threading[site].caller, 1) for site in self._effects)
        for function in icfg.callees_first(users):
            self._summarize(function)

    def unlocked(self, at: Value, entered_unlocked: bool) -> bool:
        """Whether an instruction may run with no lock held."""
        return self._states.get(at, _ON_ENTRY) | entered_unlocked == _ALL_FREE

    def _lock(self, subject: Pointer | None) -> _Lock:
        if subject is None:
            return frozenset()
        solver = self._facts.solver
        locations = (solver.locations[place] for place in solver.points[subject.node])
        return frozenset(
            (target, None if stride or subject.stride else offset + subject.offset)
            for target, offset, stride in locations
        )

    def _effect(self, at: Value) -> tuple[int, int]:
        if at in self._effects:
            return self._effects[at]
        released, taken = 0, None
        for callee in self._icfg.targets(at):
            releases, takes = self._summaries.get(callee, (0, 0))
            released |= releases
            taken = takes if taken is None else taken & takes
        return released, taken or 0

    def _step(self, at: Value, free: int) -> int:
        released, taken = self._effect(at)
        if released and not released & ~free:
            free |= _CALLERS_LOCK
        return (free | released) & ~taken

    def _summarize(self, function: Value) -> None:
        states = self._icfg.flow(function, _ON_ENTRY, self._step)
        self._states |= states
        released = 0
        for at, free in states.items():
            if not (releases := self._effect(at)[0]) & ~free:
                released |= releases
        ends = [states[end] for end in self._icfg.returns(function) if end in states]
        free = _CALLERS_LOCK if ends else _ALL_FREE
        for state in ends:
            free |= state
        self._summaries[function] = released, ~free
