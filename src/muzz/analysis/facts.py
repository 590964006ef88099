"""What the pointer analysis finds, for the analyses that build on it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from muzz.analysis.externals import Role
from muzz.analysis.solver import Pointer, Solver
from muzz.analysis.values import Values
from muzz.llvm.ir import Module, Value


class Access(NamedTuple):
    """One use of memory by an instruction. Size 0 is any part of the object."""

    instruction: Value
    function: Value
    address: Pointer | None
    size: int
    writes: bool


class Timing(Enum):
    """When and where the callee of a call runs."""

    NOW = auto()
    # On a new thread.
    FORKED = auto()
    # At some other time, on any thread: exit handlers and the like.
    LATER = auto()


class Call(NamedTuple):
    """A call in the program, or one that a library makes for it (which has no `operands`)."""

    instruction: Value
    caller: Value
    arguments: list[Pointer | None]
    result: Pointer | None
    operands: list[Value]
    timing: Timing = Timing.NOW


class ThreadingCall(NamedTuple):
    """`subject` is the lock, or the thread handle, that the call acts on."""

    caller: Value
    role: Role
    subject: Pointer | None


@dataclass
class Facts:
    """The results of the pointer analysis. The keys of `callees` are the reachable functions."""

    module: Module
    solver: Solver
    values: Values
    accesses: list[Access] = field(default_factory=list)
    entries: list[Value] = field(default_factory=list)
    callees: dict[Value, set[Value]] = field(default_factory=dict)
    targets: defaultdict[Value, set[Value]] = field(default_factory=lambda: defaultdict(set))
    threading: dict[Value, ThreadingCall] = field(default_factory=dict)
    forked: set[Value] = field(default_factory=set)
    forks_unknown_function: bool = False
    called_from_outside: set[Value] = field(default_factory=set)
    # Calls into code that we cannot see and that may start threads, with their callers.
    unseen_calls: dict[Value, Value] = field(default_factory=dict)
    has_unseen_callers: bool = False
    # Pointers that libraries carry from one thread to another.
    handed_over: list[Pointer] = field(default_factory=list)

    def note_callee(self, call: Call, callee: Value) -> None:
        """Add an edge to the thread-aware call graph. 0 is a function that we cannot name."""
        if not callee:
            self.forks_unknown_function |= call.timing is Timing.FORKED
        elif call.timing is Timing.NOW:
            self.callees[call.caller].add(callee)
            self.targets[call.instruction].add(callee)
        elif call.timing is Timing.FORKED:
            self.forked.add(callee)
        else:
            self.called_from_outside.add(callee)

    def sites(self, *roles: Role) -> dict[Value, ThreadingCall]:
        """The threading calls that have one of these roles."""
        return {site: call for site, call in self.threading.items() if call.role in roles}

    def reachable(self, roots: Iterable[Value]) -> set[Value]:
        """The functions that `roots` may run on their own thread, themselves included."""
        found = set(roots)
        frontier = found
        while frontier:
            frontier = {callee for caller in frontier for callee in self.callees[caller]} - found
            found |= frontier
        return found

    def may_have_threads(self) -> bool:
        """False only if the program is sure to stay single-threaded."""
        return bool(self.sites(Role.FORK) or self.unseen_calls or self.has_unseen_callers)

    def thread_roots(self) -> set[Value]:
        """Where a thread other than the main one may enter the program's code."""
        return self.forked | self.called_from_outside if self.may_have_threads() else set()
