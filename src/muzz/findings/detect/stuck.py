"""Deadlocks and hangs: which threads are to blame, and which only wait for those."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec

from muzz.executor.observation import Observation, Survivor
from muzz.findings.detect.actions import ACCESSES, CALLS, LOCKINGS, ON_THREADS, READS, awaiting
from muzz.findings.detect.symptom import Stuck, Symptom, Trace, identify, within
from muzz.findings.kinds import Kind
from muzz.findings.model import Identity, thread_label
from muzz.findings.symbols.code import Code, innermost, responsible
from muzz.findings.symbols.naming import Names
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Op, Outcome

# A wait on a condition variable, with no predicate and no macro that may hold a loop.
_BARE_WAIT = re.compile(r"\b(pthread_cond|cnd)_wait\s*\(|(\.|->)wait\(\s*\w+\s*\)")
_ENDLESSLY = "without end"
_MAX_STACKS = 8
_FEW_STEPS = 10_000
_MAX_NAMED_IN_SUMMARY = 3


class Standstill:
    """The threads that were left when a run could not end."""

    def __init__(self, seen: Observation, code: Code) -> None:
        self._code = code
        self._names = Names(code, seen)
        self._threads = {survivor.thread: survivor for survivor in seen.survivors}
        self._seen = seen

    def deadlock(self) -> Symptom:
        """Blames a cycle, a lock left locked, a lost wake-up, or else a wait in vain."""
        if not self._threads:
            return self._symptom("deadlock", identify("deadlock", [], [], []), [], "No thread runs")
        if handlers := [each for each in self._threads.values() if each.op == Op.REENTER]:
            identity = self._identify([f"handler:{self._anchor(handlers[0])}"], [], handlers)
            text = f"{self._deed(handlers[0])}, and needs a lock that the interrupted call holds"
            return self._symptom("deadlock", identity, handlers, text)
        chains = [self._chain(survivor) for survivor in self._threads.values()]
        if cycles := [self._cycle(chain) for chain in chains if self._holder(chain[-1])]:
            return self._cyclic(min(cycles, key=len))
        blocked = [(s, chain) for chain in chains for s in chain if _wants_lock(s)]
        if abandoned := [s for s, _ in blocked if s.holder not in self._threads]:
            victim = abandoned[0]
            end = f", which {thread_label(victim.holder or 0)} did not unlock before it ended"
            identity = self._identify([self._left_locked(victim)], [], [victim])
            return self._symptom("deadlock", identity, [victim], self._deed(victim) + end)
        if blocked:
            victim, chain = blocked[0]
            culprits, key, last = chain[chain.index(victim) :], self._left_locked(victim), chain[-1]
            end = f", which {thread_label(victim.holder or 0)} holds while {self._deed(last)}"
            identity = self._identify([key], [self._in_vain(last)], [victim])
            symptom = self._symptom("deadlock", identity, culprits, self._deed(victim) + end)
            former = [key, f"wait:{self._anchor(last)}"]
        else:
            # Idle workers wait for ever too, but the wait that matters holds up the end.
            last = next((c[-1] for c in chains if c[-1].op != Op.DRAIN), chains[0][-1])
            again = ", again after every timeout" * (last.timed and last.op != Op.SLEEP)
            end = f"{again}, and no thread is left to end the wait"
            symptom = self._endless_wait(last, self._in_vain, end)
            former = [f"wait:{self._anchor(each)}" for each in self._alike(last)]
        lost = self._threads.get(-1 if self._seen.lost_waiter is None else self._seen.lost_waiter)
        # A bystander that waits in no loop goes on after any wake-up, so that shows nothing.
        if lost and (lost is last or self._rechecking(lost)):
            # Where the other threads have come to a halt behind this one is chance.
            end = ", and no wake-up comes, though it would go on after one"
            symptom = self._endless_wait(lost, self._lost, end)
        marks = tuple(sorted({f"deadlock|{each}" for each in former}))
        return replace(symptom, identity=msgspec.structs.replace(symptom.identity, former=marks))

    def hang(self) -> Symptom:
        """Blames the functions that loop. At which of their lines the run was ended is chance."""
        busy = [s for s in self._threads.values() if not s.waiting or s.timed]
        # A loop in prebuilt code takes no steps, and may keep the other threads from their turns.
        is_stalled = self._seen.outcome == Outcome.TIMEOUT and all(s.op != Op.WORK for s in busy)
        if not busy or (is_stalled and self._seen.result["steps"] < _FEW_STEPS):
            busy = [s for s in self._threads.values() if s.thread == self._seen.failing_thread]
        busy.sort(key=lambda survivor: survivor.waiting)
        places = [self._place(survivor) for survivor in busy]
        loops = list(map(self._loop, busy))
        keys = [self._function_key(*each) for each in zip(busy, loops, strict=True)]
        marks = [*keys, *(self._function_key(each, self._place(each)) for each in busy)]
        # A thread that only times out again and again is waiting for the ones that run.
        running = [each for each in busy if not each.waiting or each.op == Op.SLEEP] or busy
        by_loop = defaultdict(list)
        for each in running:
            by_loop[within(self._loop(each))].append(thread_label(each.thread))
        (where, first), *others = by_loop.items() or [("", ["The program"])]
        text = f"{_listed(first)} {'run' if len(first) > 1 else 'runs'} {_ENDLESSLY}{where}"
        for where, names in others[: _MAX_NAMED_IN_SUMMARY - 1]:
            text += f", as {'do' if len(names) > 1 else 'does'} {_listed(names)}{where}"
        symptom = self._symptom("hang", identify("hang", keys, marks, places), busy, text)
        return replace(symptom, place=loops[0]) if loops else symptom

    def _loop(self, survivor: Survivor) -> Location:
        """A thread's innermost frame that has a loop. Those inside it come and go."""
        code = self._code
        for frame in self._frames(survivor):
            sites = code.sites_in([frame.name]) if frame.own and not frame.helper else ()
            if any(code.program.sites[each].kind == "loop" for each in sites):
                return frame
        return self._place(survivor)

    def _caller(self, waiter: Survivor) -> Location:
        """The user's line that called the function in which a thread waits, or an empty one."""
        frames, place = self._frames(waiter), self._place(waiter)
        caller = responsible(frames[frames.index(place) + 1 :] if place.own else ())
        return caller if caller.own else Location()

    def _rechecking(self, waiter: Survivor) -> Location | None:
        """The line in whose loop a thread waits: that of the wait, or else of its caller."""
        place, sources = self._place(waiter), self._code.sources
        if not _BARE_WAIT.search(sources.line(place.file, place.line)):
            return place
        return next(filter(sources.may_be_in_loop, (place, self._caller(waiter))), None)

    def _lost(self, waiter: Survivor) -> str:
        """The mark of a lost wake-up. Each caller of a mere wrapper has its own condition."""
        line, place = self._rechecking(waiter), self._place(waiter)
        called = f" for {self._code.sources.anchor(line)}" if line and line != place else ""
        return f"lost:{self._anchor(waiter)}{called}"

    def _endless_wait(self, waiter: Survivor, mark: Callable[[Survivor], str], end: str) -> Symptom:
        alike = self._alike(waiter)
        identity = self._identify([mark(waiter)], list(map(mark, alike)), [waiter])
        return self._symptom("deadlock", identity, alike, self._deed(waiter) + end)

    def _alike(self, waiter: Survivor) -> list[Survivor]:
        """A thread, and then the others that wait for the same thing."""
        others = (each for each in self._threads.values() if each is not waiter)
        return [waiter, *(s for s in others if (s.op, s.object) == (waiter.op, waiter.object))]

    def _in_vain(self, waiter: Survivor) -> str:
        """The mark of a wait for something that never happens.

        The fault then lies elsewhere, and a queue's or a barrier's one wait serves all its users.
        So this takes in the line that called the waiting function, and the test.
        """
        caller = self._caller(waiter)
        test, framework = self._seen.test, self._code.program.framework
        name = (framework.family(test.name) if framework else test.name) if test else ""
        called = self._code.sources.anchor(caller) if caller.own else ""
        return f"in vain:{self._anchor(waiter)} for {called} in {name}"

    def _cyclic(self, cycle: list[Survivor]) -> Symptom:
        lockers = [survivor for survivor in cycle if _wants_lock(survivor)]
        if len(lockers) == 1:
            # Whoever comes next gets stuck, and wherever: the fault is where the lock was taken.
            key = [self._left_locked(lockers[0])]
            cycle = [lockers[0], *(survivor for survivor in cycle if survivor is not lockers[0])]
        else:
            key = [self._anchor(survivor) for survivor in lockers or cycle]
        if len(cycle) == 1:
            text = f"{self._deed(cycle[0])}{', which it holds itself' if lockers else ''}"
        elif len(cycle) <= _MAX_NAMED_IN_SUMMARY:
            text = f"Threads wait for each other: {_listed(map(self._deed, cycle))}"
        else:
            text = f"{len(cycle)} threads wait for each other in a ring: {self._deed(cycle[0])}"
            text += ", and so on"
        return self._symptom("deadlock", self._identify(key, [], lockers or cycle), cycle, text)

    def _chain(self, survivor: Survivor) -> list[Survivor]:
        """A thread, the one that it waits for, and so on."""
        chain = {survivor.thread: survivor}
        while (holder := self._holder(survivor)) and holder.thread not in chain:
            survivor = chain[holder.thread] = holder
        return list(chain.values())

    def _cycle(self, chain: list[Survivor]) -> list[Survivor]:
        return chain[[each.thread for each in chain].index(chain[-1].holder or 0) :]

    def _holder(self, survivor: Survivor) -> Survivor | None:
        return None if survivor.holder is None else self._threads.get(survivor.holder)

    def _left_locked(self, victim: Survivor) -> str:
        taken = self._code.place_of(victim.holder_site, victim.holder_stack)
        if taken.own and not taken.helper:
            return f"held:{self._code.sources.anchor(taken)}"
        if symbol := self._code.variable(victim.object, self._seen):
            return f"held:{self._code.sources.anchor(taken)}:{symbol.name}+{symbol.offset}"
        return f"wanted:{self._anchor(victim)}"

    def _identify(self, key: list[str], marks: list[str], blamed: list[Survivor]) -> Identity:
        return identify("deadlock", key, marks, map(self._place, blamed))

    def _frames(self, survivor: Survivor) -> tuple[Location, ...]:
        frames = self._code.stack(survivor.stack)
        return frames if innermost(frames).line else (self._code.site(survivor.site), *frames)

    def _place(self, survivor: Survivor) -> Location:
        return responsible(self._frames(survivor))

    def _anchor(self, survivor: Survivor) -> str:
        """With no line of the user's, what the thread does and where it was started must do."""
        anchor, place = self._code.sources.anchor, self._place(survivor)
        if place.own or survivor.thread >= len(self._seen.threads):
            return anchor(place)
        origin = self._code.site(self._seen.threads[survivor.thread].created_at)
        return f"{place.module}:{awaiting(survivor.op, 0, '') * survivor.waiting}:{anchor(origin)}"

    def _function_key(self, survivor: Survivor, place: Location) -> str:
        """Names a thread's function: by its first line, if others have the same bare name."""
        code = self._code
        if not place.own:
            return self._anchor(survivor)
        namesakes = {code.site(each).function for each in code.sites_in([place.name])}
        if place.function_line and (len(namesakes) > 1 or place.name == "operator()"):
            return code.sources.anchor(replace(place, line=place.function_line))
        return place.name

    def _name(self, survivor: Survivor) -> str:
        if survivor.op in CALLS:
            return self._code.program.sites[survivor.site].name
        if survivor.op == Op.IO:
            return self._names.system_call(survivor.site, survivor.stack)
        place = self._place(survivor)
        if survivor.op in ACCESSES:
            return self._names.memory(survivor.object, place, writes=survivor.op not in READS)
        return self._names.object(survivor.object, place, survivor.op, survivor.thread)

    def _deed(self, survivor: Survivor) -> str:
        action = awaiting(survivor.op, survivor.object, self._name(survivor))
        return f"{thread_label(survivor.thread)} {action}{within(self._place(survivor))}"

    def _symptom(
        self, kind: Kind, identity: Identity, culprits: list[Survivor], text: str
    ) -> Symptom:
        blamed = {survivor.thread for survivor in culprits}
        others = [s for s in self._threads.values() if s.thread not in blamed]
        stuck = tuple(
            Stuck(s, self._place(s), self._name(s), s.thread in blamed) for s in culprits + others
        )
        shown = culprits
        if not any(map(_wants_lock, culprits)):
            # Whoever should have ended the wait may be stuck too. Alike threads count once.
            unlike = {self._frames(s): s for s in reversed(others) if s.op not in ON_THREADS}
            shown = culprits[: _MAX_STACKS // 2] + list(unlike.values())
        return Symptom(
            kind=kind,
            identity=identity,
            summary=f"{text}.",
            place=stuck[0].place if stuck else Location(),
            traces=tuple(
                Trace("waiting" if s.waiting else "running", s.thread, self._frames(s))
                for s in shown[:_MAX_STACKS]
            ),
            variable=stuck[0].name if stuck else "",
            stuck=stuck,
        )


def unproven(symptom: Symptom) -> Symptom:
    """The same symptom, in words that do not claim that a run which was cut short has no end."""
    if symptom.kind != "hang":
        return symptom
    return replace(symptom, summary=symptom.summary.replace(_ENDLESSLY, "for a long time", 1))


def _wants_lock(survivor: Survivor) -> bool:
    return survivor.op in LOCKINGS and survivor.holder is not None


def _listed(parts: Iterable[str]) -> str:
    items = list(parts)
    if len(items) > _MAX_NAMED_IN_SUMMARY:
        items[_MAX_NAMED_IN_SUMMARY - 1 :] = [f"{len(items) - _MAX_NAMED_IN_SUMMARY + 1} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))
