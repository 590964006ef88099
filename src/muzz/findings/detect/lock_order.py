"""Cycles in the order in which a traced run took its locks."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from muzz.executor.observation import Observation
from muzz.findings.detect.locks import Hold, Holdings
from muzz.findings.detect.symptom import Symptom, Trace, identify, within
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code
from muzz.findings.symbols.naming import Names
from muzz.runtime.protocol import Op

# The number of paths grows exponentially with their length, so the search for cycles is bounded:
# by the locks in a cycle, and by the paths that it tries beyond the single nestings.
MAX_CYCLE = 6
_MAX_EXTENSIONS = 20_000


class _Nesting(NamedTuple):
    """A thread took `inner` while it held `outer`, and all of `gates` exclusively."""

    outer: Hold
    inner: Hold
    gates: frozenset[int]


def lock_order_symptoms(seen: Observation, code: Code) -> list[Symptom]:
    """The cycles that could be deadlocks.

    Their nestings must be by different threads, no two of which hold a common lock meanwhile.
    """
    symptoms = (_symptom(cycle, seen, code) for cycle in _cycles(_nestings(seen)))
    return list({symptom.identity.key: symptom for symptom in symptoms}.values())


def _nestings(seen: Observation) -> dict[int, list[_Nesting]]:
    holdings = Holdings(seen.steps)
    found: dict[tuple[object, ...], _Nesting] = {}
    for inner in holdings.advance(len(seen.steps)):
        held = holdings.held(inner.thread)
        gates = frozenset(hold.lock for hold in held if hold.op != Op.READ_LOCK)
        # A thread that only tries a lock does not wait for it.
        for outer in held if inner.op != Op.TRY_LOCK else ():
            likeness = outer.lock, inner.lock, inner.thread, inner.site, gates
            found.setdefault(likeness, _Nesting(outer, inner, gates))
    by_outer = defaultdict(list)
    for nesting in found.values():
        by_outer[nesting.outer.lock].append(nesting)
    return by_outer


def _cycles(nestings: dict[int, list[_Nesting]]) -> Iterator[list[_Nesting]]:
    paths = [[nesting] for group in nestings.values() for nesting in group]
    limit = len(paths) + _MAX_EXTENSIONS
    # Breadth first, so that the limit costs only the longest cycles.
    for path in paths:
        first, last = path[0], path[-1]
        if len(path) > 1 and last.inner.lock == first.outer.lock and _blocks(first, last):
            yield sorted(path, key=lambda nesting: nesting.inner.step)
        elif len(path) < MAX_CYCLE and last.inner.lock > first.outer.lock:
            # A cycle is only followed from its lowest lock, so that it is found once.
            for other in nestings.get(last.inner.lock, ()):
                apart = all(
                    each.inner.thread != other.inner.thread and each.gates.isdisjoint(other.gates)
                    for each in path
                )
                if apart and _blocks(other, last) and len(paths) < limit:
                    paths.append([*path, other])


def _blocks(holder: _Nesting, waiter: _Nesting) -> bool:
    """Whether the waiter has to wait for the holder. One reader does not keep out another."""
    return not holder.outer.op == waiter.inner.op == Op.READ_LOCK


def _symptom(cycle: list[_Nesting], seen: Observation, code: Code) -> Symptom:
    names = Names(code, seen)
    traces, deeds = [], []
    for outer, inner, _ in cycle:
        held, taken = (names.object(h.lock, code.site(h.site)) or "a lock" for h in (outer, inner))
        place = code.site(inner.site)
        traces.append(Trace(f"locks {taken} while it holds {held}", inner.thread, (place,)))
        traces.append(Trace(f"had locked {held}", outer.thread, (code.site(outer.site),)))
        deeds.append(f"{thread_label(inner.thread)} locks {held} and then {taken}{within(place)}")
    places = [code.site(nesting.inner.site) for nesting in cycle]
    key = [code.sources.anchor(place) for place in places]
    return Symptom(
        kind="lock-order",
        identity=identify("lock-order", key, [], places),
        summary=f"Locks are taken in a cycle, which can deadlock: {', and '.join(deeds)}.",
        place=places[-1],
        traces=tuple(traces),
        step=cycle[-1].inner.step + 1,
        steps=tuple(hold.step for nesting in cycle for hold in (nesting.outer, nesting.inner)),
    )
