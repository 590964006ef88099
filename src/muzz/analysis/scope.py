"""The paper's suspicious interleaving scope Lm, and the forked functions Ffork."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from muzz.analysis.externals import Role, symbol
from muzz.analysis.facts import Access, Facts
from muzz.analysis.icfg import Icfg
from muzz.analysis.locksets import Locksets
from muzz.analysis.parallel import ALWAYS, LiveThreads
from muzz.analysis.pointers import CALLS, analyze_pointers
from muzz.analysis.sharing import conflicting, conflicts, is_unseen, shared_objects
from muzz.analysis.solver import Object, Storage
from muzz.llvm.ir import Module, Value
from muzz.llvm.kinds import Opcode
from muzz.llvm.places import Places

_PASSING_ON = (*CALLS, Opcode.STORE, Opcode.RET)
_STANDARD_NAMESPACE = ("_ZSt", "_ZNSt", "_ZNKSt", "_ZZNSt", "_ZZSt")


class Summary(NamedTuple):
    """Counts over the reachable code. An access is an instruction that reads or writes memory."""

    functions: int
    instructions: int
    forks: int
    joins: int
    locks: int
    unlocks: int
    shared_objects: int
    unseen_calls: int
    accesses: int
    candidates: int
    accesses_in_scope: int


class Scope(NamedTuple):
    """The scope Lm as (absolute file, line), and the forked functions Ffork as symbols, sorted."""

    lines: list[tuple[str, int]]
    forked: list[str]
    summary: Summary


def find_scope(module: Module, exported: Collection[str] = ()) -> Scope:
    """Finds the statements that meet the paper's three conditions.

    They may run beside another thread (C1), hold no lock (C2), and use shared memory that is
    written meanwhile (C3).
    """
    facts = analyze_pointers(module, exported)
    icfg = Icfg(facts)
    parallel, unlocked = _regions(facts, icfg)
    racing, objects = conflicts(
        facts,
        [
            access
            for access in facts.accesses
            if access.instruction in parallel and access.instruction not in facts.threading
        ],
    )
    using = {access.instruction for access in racing}
    using = _dependents(facts, using) | _passing_on(facts, unlocked, objects)
    places = Places(module)
    statements = (using & unlocked) - _threading(facts)
    # What is inlined along with a threading call, as for `std::thread`, is part of that call.
    calls = {places.of(site) for site in facts.threading if site not in facts.targets}
    statements = {at for at in statements if places.of(at) not in calls}
    defined = _variables(facts, [a for a in racing if a.instruction in statements], objects)
    lines = {places.of(statement)[:2] for statement in statements if module.line(statement)}
    for directory, file, line in filter(None, map(module.location, defined)):
        lines.add((os.path.normpath(Path(directory, file)), line))

    accesses = {a.instruction for a in facts.accesses} - facts.threading.keys()
    escaped = facts.solver.objects(facts.solver.sink)
    summary = Summary(
        functions=len(facts.callees),
        instructions=sum(len(icfg.instructions(function)) for function in facts.callees),
        forks=len(facts.sites(Role.FORK)),
        joins=len(facts.sites(Role.JOIN, Role.END)),
        locks=len(facts.sites(Role.LOCK, Role.TRY_LOCK)),
        unlocks=len(facts.sites(Role.UNLOCK)),
        shared_objects=len(shared_objects(facts)) + sum(o.writable for o in escaped),
        unseen_calls=len(facts.unseen_calls),
        accesses=len(accesses),
        candidates=len(accesses & conflicting(facts)),
        accesses_in_scope=len(accesses & statements),
    )
    forked = {symbol(module.name(function)) for function in _forked(facts, icfg)}
    return Scope(sorted(lines), sorted(forked), summary)


def _regions(facts: Facts, icfg: Icfg) -> tuple[set[Value], set[Value]]:
    """The instructions that meet C1, and those that meet C1 and C2 on one and the same path."""
    threads, locks = LiveThreads(facts, icfg), Locksets(facts, icfg)
    work = [(root, True, ALWAYS) for root in facts.thread_roots()]
    live = ALWAYS if facts.has_unseen_callers else 0
    for entry in facts.entries:
        work.append((entry, True, live))
        live = threads.after(entry, live)

    entered: dict[tuple[Value, bool], int] = {}
    parallel: set[Value] = set()
    unlocked: set[Value] = set()
    while work:
        function, free, live = work.pop()
        before = entered.get((function, free))
        if not threads.changes_in(function):
            live = live and ALWAYS  # Nothing in here can end a thread, so any one will do.
        if before is not None and not live & ~before:
            continue
        live = entered[function, free] = live | (before or 0)
        if threads.changes_in(function):
            states = threads.during(function, live)
        else:
            states = dict.fromkeys(icfg.instructions(function), live)
        for at, running in states.items():
            bare = locks.unlocked(at, free)
            if running:
                parallel.add(at)
                if bare:
                    unlocked.add(at)
            for callee in icfg.targets(at):
                work.append((callee, bare, running))
    return parallel, unlocked


def _dependents(facts: Facts, sources: set[Value]) -> set[Value]:
    """`sources`, and what their functions compute from them, also by way of local variables."""
    module = facts.module
    found, work = set(sources), list(sources)
    while work:
        value = work.pop()
        if module.opcode(value) == Opcode.STORE:
            variable = module.operand(value, 1)
            local = module.opcode(variable) == Opcode.ALLOCA and value not in sources
            readers = module.users(variable) if local and variable not in found else []
            users = [user for user in readers if module.opcode(user) == Opcode.LOAD]
            if local:
                found.add(variable)
        else:
            users = module.users(value)
        for user in users:
            if user not in found and user not in facts.threading:
                found.add(user)
                work.append(user)
    return found


def _passing_on(facts: Facts, region: set[Value], objects: set[Object]) -> set[Value]:
    """The calls, stores and returns in `region` that pass on a pointer to one of `objects`."""
    module, known = facts.module, facts.values.known
    verdicts: dict[int, bool] = {}

    def is_shared(value: Value) -> bool:
        pointer = known.get(value)
        if pointer and pointer.node not in verdicts:
            targets = facts.solver.objects(pointer.node)
            verdicts[pointer.node] = any(t in objects or is_unseen(t) for t in targets)
        return pointer is not None and verdicts[pointer.node]

    def passed(at: Value, opcode: int) -> list[Value]:
        if opcode in CALLS:
            return module.arguments(at) if at in facts.targets else []
        return module.operands(at)[:1]

    return {
        at
        for at in region
        if (opcode := module.opcode(at)) in _PASSING_ON and any(map(is_shared, passed(at, opcode)))
    }


def _threading(facts: Facts) -> set[Value]:
    """The threading calls, and the instructions that only compute their arguments."""
    module = facts.module
    found = {site for site in facts.threading if site not in facts.targets}
    work = list(found)
    while work:
        for operand in module.operands(work.pop()):
            computes = module.opcode(operand) not in (0, *CALLS) and operand not in found
            if computes and found.issuperset(module.users(operand)):
                found.add(operand)
                work.append(operand)
    return found


def _variables(facts: Facts, accesses: list[Access], objects: set[Object]) -> set[Value]:
    """The global variables on which these accesses may conflict."""
    nodes = {access.address.node for access in accesses if access.address}
    return {
        target.origin
        for node in nodes
        for target in facts.solver.objects(node)
        if target.storage is Storage.GLOBAL and (target in objects or target.escaped)
    }


def _forked(facts: Facts, icfg: Icfg) -> set[Value]:
    """The functions that threads start in. For `std::thread`, the user's and not the library's."""
    module = facts.module
    roots = set(facts.forked)
    if facts.forks_unknown_function:
        roots |= {f for f in facts.called_from_outside if len(module.parameters(f)) == 1}

    def is_standard(function: Value) -> bool:
        return module.name(function).startswith(_STANDARD_NAMESPACE)

    def invoked(root: Value) -> set[Value]:
        found, seen, work = set(), {root}, [root]
        while work:
            for at in icfg.instructions(work.pop()):
                for callee in set(icfg.targets(at)) - seen:
                    if is_standard(callee):
                        seen.add(callee)
                        work.append(callee)
                    elif (place := module.location(at)) and place.file.endswith("/invoke.h"):
                        found.add(callee)
        return found

    # Where the user's function was inlined, the library's is all that is left of it.
    return set().union(*((is_standard(root) and invoked(root)) or {root} for root in roots))
