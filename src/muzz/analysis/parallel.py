"""May-happen-in-parallel: which forks may have a thread running at each instruction.

Each fork site is a bit. A fork's threads are over once one of its joins has been passed and no
other lies ahead, so a loop of joins ends them when the loop ends.
"""

from muzz.analysis.externals import Role
from muzz.analysis.facts import Facts
from muzz.analysis.icfg import Icfg
from muzz.analysis.solver import Object
from muzz.llvm.ir import Value

# This bit stands for threads that no join ends: the current thread when forked code is analysed,
# and any thread that unseen code starts.
ALWAYS = 1


class LiveThreads:
    """Finds the live threads within a function, given those that are live on entry to it."""

    def __init__(self, facts: Facts, icfg: Icfg) -> None:
        self._icfg = icfg
        solver = facts.solver
        # Unseen code could start a thread on any function or object that it has been given.
        self._forks = dict.fromkeys(facts.unseen_calls, ALWAYS)
        callers = dict(facts.unseen_calls)
        bits: dict[Object, int] = {}
        for site, call in facts.sites(Role.FORK).items():
            for thread in solver.objects(call.subject.node) if call.subject else ():
                self._forks[site] = bits.setdefault(thread, 2 << len(bits))
                callers[site] = call.caller
        self._joins: dict[Value, int] = {}
        for site, call in facts.sites(Role.JOIN).items():
            handles = solver.objects(call.subject.node) if call.subject else set()
            lost = any(handle.escaped for handle in handles)
            self._joins[site] = sum(
                bit
                for thread, bit in bits.items()
                if thread in handles or (lost and thread.escaped)
            )
            callers[site] = call.caller

        self._forks_in = icfg.inherited((callers[s], b) for s, b in self._forks.items())
        self._joins_in = icfg.inherited((callers[s], b) for s, b in self._joins.items())
        # Until a function has been worked out, as in recursion, all its threads outlive it.
        self._outliving = dict(self._forks_in)
        self._over: dict[Value, int] = {}
        for function in icfg.callees_first(self._forks_in.keys() | self._joins_in.keys()):
            self._find_ends(function)
            self._outliving[function] = self.after(function, 0)

    def changes_in(self, function: Value) -> bool:
        """False if the same threads run throughout the function."""
        return function in self._outliving

    def during(self, function: Value, entry: int) -> dict[Value, int]:
        """The forks that may be live at each instruction."""
        over = self._over
        states = self._icfg.flow(
            function, entry, lambda at, live: live & ~over.get(at, 0) | self._started(at)
        )
        return {at: live & ~over.get(at, 0) for at, live in states.items()}

    def after(self, function: Value, entry: int) -> int:
        """The forks that may be live when the function returns."""
        if not self.changes_in(function):
            return entry
        states, live = self.during(function, entry), 0
        for end in self._icfg.returns(function):
            live |= states.get(end, 0)
        return live

    def _bits(self, at: Value, own: dict[Value, int], of_callees: dict[Value, int]) -> int:
        bits = own.get(at, 0)
        for callee in self._icfg.targets(at):
            bits |= of_callees.get(callee, 0)
        return bits

    def _started(self, at: Value) -> int:
        return self._bits(at, self._forks, self._outliving)

    def _find_ends(self, function: Value) -> None:
        if function not in self._joins_in:
            return

        def joined(at: Value, bits: int) -> int:
            return (bits | self._bits(at, self._joins, self._joins_in)) & ~self._started(at)

        def still_to_join(at: Value, bits: int) -> int:
            bits |= self._bits(at, self._joins, self._joins_in)
            return bits & ~self._bits(at, self._forks, self._forks_in)

        ahead = self._icfg.flow(function, 0, still_to_join, backward=True)
        for at, passed in self._icfg.flow(function, 0, joined).items():
            if over := passed & ~still_to_join(at, ahead[at]):
                self._over[at] = over
