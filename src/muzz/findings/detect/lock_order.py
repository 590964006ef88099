"""Cycles in the order in which a run's threads nested their locks."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from muzz.executor.observation import Acquisition, Observation
from muzz.findings.detect.symptom import Symptom, Trace, identify, within
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code, responsible
from muzz.findings.symbols.naming import Names
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Limit, Op

# The number of paths grows exponentially, so the search tries only so many beyond single nestings.
_MAX_EXTENSIONS = 20_000


class _Nesting(NamedTuple):
    """A thread took `inner` while it held `outer`, and all of `gates` exclusively."""

    outer: Acquisition
    inner: Acquisition
    gates: frozenset[int]


def lock_order_symptoms(seen: Observation, code: Code) -> list[Symptom]:
    """The cycles that could be deadlocks.

    Their nestings must be by different threads, no two of which hold a common lock meanwhile.
    """
    symptoms = (_symptom(cycle, seen, code) for cycle in _cycles(_nestings(seen)))
    return list({symptom.identity.key: symptom for symptom in symptoms}.values())


def _nestings(seen: Observation) -> dict[int, list[_Nesting]]:
    found: dict[tuple[object, ...], _Nesting] = {}
    for inner in seen.acquisitions:
        held = [seen.acquisitions[each] for each in inner.held]
        gates = frozenset(hold.lock for hold in held if hold.op != Op.READ_LOCK)
        # A thread that only tries a lock does not wait for it.
        for outer in held if inner.op != Op.TRY_LOCK else ():
            likeness = outer.lock, inner.lock, inner.thread, inner.stack, gates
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
        elif len(path) < Limit.MAX_CYCLE and last.inner.lock > first.outer.lock:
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

    def stack(taking: Acquisition) -> tuple[Location, ...]:
        return code.stack(taking.stack) or (code.site(taking.site),)

    traces, deeds, places = [], [], []
    for outer, inner, _ in cycle:
        held, taken = (
            names.object(each.address, responsible(stack(each))) or "a lock"
            for each in (outer, inner)
        )
        places.append(place := responsible(stack(inner)))
        traces.append(Trace(f"locks {taken} while it holds {held}", inner.thread, stack(inner)))
        traces.append(Trace(f"had locked {held}", outer.thread, stack(outer)))
        deeds.append(f"{thread_label(inner.thread)} locks {held} and then {taken}{within(place)}")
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
