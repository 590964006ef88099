"""Puts together the story of a traced run: its steps, its waits, and its critical decisions."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from muzz.executor.observation import Observation, Survivor
from muzz.findings.detect.actions import READS, awaiting, not_yet
from muzz.findings.detect.grouping import FOR_CALLER, access_mark
from muzz.findings.detect.locks import Holdings
from muzz.findings.detect.races import access_verb, name_at
from muzz.findings.detect.symptom import Stuck, Symptom
from muzz.findings.explain.critical import Critical
from muzz.findings.explain.phrases import Act, Phrases
from muzz.findings.explain.selection import Selection
from muzz.findings.model import MAX_TIMELINE_STEPS, Frame, Step, Switch, Wait
from muzz.findings.symbols.code import Code
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Op

# Each stuck thread gets a lane in the HTML timeline, and more than these would not be readable.
_MAX_WAIT_STEPS = 16
# A thread spins if its current read also occurs among this many of its latest steps.
_SPIN_STEPS = 8
# The rest of the timeline is reserved for switches, waits and the failure itself.
_CONTEXT_STEPS = MAX_TIMELINE_STEPS - 80
# Lines that have the same step index are sorted in this order.
_SWITCH, _ORDINARY, _ENDING = range(3)
_PLAIN = (Op.READ, Op.WRITE)


class _Line(NamedTuple):
    """A `Step` whose locks are yet to be worked out."""

    step: int
    order: int
    thread: int
    action: str
    place: Location
    variable: str = ""
    role: Literal["step", "switch", "access", "wait", "failure"] = "step"
    key: bool = True
    operation: tuple[int, int] | None = None
    """The operation that it speaks of, and its object."""
    has_locks: bool = True


class Timeline:
    """Works out the `steps`, `waits` and `switch` of a finding from a traced run."""

    def __init__(
        self,
        seen: Observation,
        symptom: Symptom,
        code: Code,
        frame: Callable[[Location], Frame],
        critical: list[Critical],
    ) -> None:
        """`frame` turns a location into the form that a finding stores."""
        self._seen, self._symptom, self._code, self._frame = seen, symptom, code, frame
        self._selection = Selection(seen, symptom, code)
        needed = [(self._selection.intervention(index), without) for index, without in critical]
        # A preemption at exit only gives the other threads time to fail, so it comes last.
        self._needed = sorted(needed, key=lambda each: (each[0].pending or (0,))[0] == Op.EXIT)
        self._phrases = Phrases(seen, code)
        self._holdings = Holdings(seen.steps)
        self.steps = tuple(map(self._step, sorted(self._lines(), key=lambda line: line[:2])))
        self.waits = tuple(self._waits())
        self.switch = self._switch()
        self.pivots = self._pivots()
        self.wanted_stacks = self._phrases.wanted_stacks

    def _switch(self) -> Switch | None:
        """The critical decisions in words, if any is known."""
        if not self._needed:
            return None
        critical, without = self._needed[0]
        causes = Counter(self._phrases.cause(each) for each, _ in self._needed)
        cause, *others = (
            words if count == 1 else f"{words}, at least {count} times"
            for words, count in causes.items()
        )
        text = f"The run {'avoids this bug' if without.symptoms else 'passes'} unless {cause}."
        if self._symptom.kind == "race" and (suspects := self._suspects(without.seen)):
            text, others = f"The two accesses meet when {cause}.", []
            if set(self._symptom.sites) in suspects:
                text += " Without that, they are still unordered."
        return Switch(
            text=text,
            others=tuple(f"It also needs this: {each}." for each in others),
            thread=critical.thread,
            target=critical.target,
            place=self._frame(self._phrases.place_of(critical)),
        )

    def _pivots(self) -> list[str]:
        """The marks of the accesses that decide the failure. A race on one is taken to cause it."""
        code, phrases, symptom = self._code, self._phrases, self._symptom
        stops = [each for each, _ in self._needed if each.decision.kind == "preempt"]
        acts = [phrases.act(index) for index in self._selection.last_reads[:1] if not stops]
        for stop in stops:
            acts += [phrases.pending_act(stop)] if stop.pending else []
            if stop.before is not None and not (stop.pending and stop.pending[0] in _PLAIN):
                acts.append(phrases.act(stop.before))
        frames = symptom.traces[0].frames if symptom.traces else ()
        call = code.primitive_call(frames, code.variable(symptom.address, self._seen))
        accesses = [(symptom.place, call), *((phrases.place(a), phrases.call(a)) for a in acts)]
        return list(dict.fromkeys(f"race|{access_mark(code, *each)}" for each in accesses))

    def _suspects(self, seen: Observation) -> list[set[int]]:
        """The pairs of sites that are unordered in another run, and would be part of this race."""
        code, symptom = self._code, self._symptom
        marks = {mark.partition(FOR_CALLER)[0] for mark in symptom.identity.marks}
        return [
            pair
            for pair in (set(each.sites) for each in seen.suspects)
            if pair == set(symptom.sites)
            or marks & {f"race|{code.sources.fine_anchor(code.site(site))}" for site in pair}
        ]

    def _lines(self) -> Iterator[_Line]:
        selection, phrases = self._selection, self._phrases
        interventions = dict.fromkeys([*selection.interventions, *(i for i, _ in self._needed)])
        for each in interventions:
            thread = each.target if each.decision.kind == "timeout" else each.thread
            words = phrases.decision(each), phrases.place_of(each)
            yield _Line(each.step, _SWITCH, thread, *words, role="switch", operation=each.pending)
        for critical, without in self._needed[:1]:
            if put_off := selection.put_off(critical, without.seen):
                op, _, site = put_off
                name, place = phrases.name(Act(*put_off, critical.thread)), self._code.site(site)
                yield _Line(critical.step, _SWITCH, critical.thread, not_yet(op, name), place, name)
        replaced = {*selection.accesses, self._failing_step()}
        shown = self._shown([each.step for each in interventions])
        yield from (self._ordinary(index) for index in shown if index not in replaced)
        yield from self._endings()

    def _ordinary(self, index: int) -> _Line:
        act, key = self._phrases.act(index), index in self._selection.key
        action, place = self._phrases.step(index)
        action = ", ".join(filter(None, (action, self._selection.weak_ends.get(index))))
        words = action, place, self._phrases.name(act)
        # An access with neither a name nor a line of the user's would explain nothing.
        key = key and (act.op not in _PLAIN or place.own or bool(words[2]))
        return _Line(index, _ORDINARY, act.thread, *words, key=key, operation=(act.op, act.target))

    def _endings(self) -> Iterator[_Line]:
        symptom, selection = self._symptom, self._selection
        end = selection.end if self._failing_step() is None else selection.end - 1
        if symptom.kind == "race":
            later = end if selection.accesses[1] is None else selection.accesses[1]
            pair = symptom.traces[:2]
            for trace, other, index in zip(pair, pair[::-1], selection.accesses, strict=False):
                verb, name = access_verb(trace), name_at(trace, other, self._seen, self._code)
                name = name or ("" if verb == "frees" else symptom.variable)
                variable = self._code.variable(symptom.address, self._seen)
                within = self._code.within(self._code.primitive_call(trace.frames, variable))
                action = f"{verb} {name or 'memory'}{within}"
                line = _Line(later, _ORDINARY, trace.thread or 0, action, trace.place, name)
                # Without its step, nothing is known of the locks around an access.
                if index is None:
                    yield line._replace(has_locks=False)
                else:
                    yield line._replace(step=index, role="access")
        elif symptom.action:
            words = symptom.action, symptom.place, symptom.variable
            line = _Line(end, _ENDING, symptom.traces[0].thread or 0, *words, role="failure")
            # A test framework holds locks of its own while it reports a failure.
            yield line._replace(has_locks=symptom.kind != "failure")
        for stuck in [each for each in symptom.stuck if each.culprit][:_MAX_WAIT_STEPS]:
            words = self._awaiting(stuck), stuck.place, stuck.name
            yield _Line(end, _ENDING, stuck.survivor.thread, *words, role="wait")

    def _failing_step(self) -> int | None:
        """The step that is itself the failure, if one is."""
        end, symptom = self._selection.end, self._symptom
        if not end or not symptom.action or not symptom.address:
            return None
        last = self._seen.steps[end - 1]
        same_line = self._code.site(int(last["site"])).line == symptom.place.line
        is_failure = last["object"] == symptom.address or (same_line and symptom.kind == "memory")
        return end - 1 if is_failure and last["thread"] == symptom.traces[0].thread else None

    def _shown(self, switches: list[int]) -> list[int]:
        """All steps of a short run. Of a long one, those around the ones that matter."""
        end, key = self._selection.end, self._selection.key
        if end <= _CONTEXT_STEPS:
            return list(range(end))
        centres = {*key, *switches, end - 1}
        radius = max(_CONTEXT_STEPS // len(centres) - 1, 0) // 2
        near = {i for centre in centres for i in range(centre - radius, centre + radius + 1)}
        return sorted(index for index in near if 0 <= index < end)

    def _step(self, line: _Line) -> Step:
        for _ in self._holdings.advance(line.step):
            pass
        op, target = line.operation or (None, 0)
        locks = self._locks(line.thread, target if op == Op.UNLOCK else 0) if line.has_locks else ()
        action = line.action
        if op == Op.END and locks and line.role == "step":
            action, locks = f"{action}, and so never unlocks {', '.join(locks)}", ()
        return Step(
            index=line.step,
            thread=line.thread,
            action=action,
            place=self._frame(line.place),
            variable=line.variable,
            locks=locks,
            unseen_locks=line.role == "access" and self._may_hold_unseen_lock(line),
            role=line.role,
            key=line.key,
        )

    def _may_hold_unseen_lock(self, line: _Line) -> bool:
        """Whether a thread has done anything that can take a home-made or a library's lock."""
        steps = self._seen.steps[: line.step]
        ops = [Op.ATOMIC_UPDATE, Op.SEMAPHORE_WAIT, Op.FUTEX_WAIT]
        ops += [Op.CALL] if self._seen.result["libraries"] else []
        return bool(np.isin(steps["op"][steps["thread"] == line.thread], ops).any())

    def _taking(self, wait: Survivor) -> Location | None:
        """Where the lock that a thread waits for was taken."""
        if (place := self._code.place_of(0, wait.holder_stack)).own:
            return place
        holds = () if wait.holder is None else self._holdings.held(wait.holder)
        for hold in holds:
            if hold.lock == wait.object:
                return self._phrases.place(self._phrases.act(hold.step))
        return self._code.site(wait.holder_site) if wait.holder_site else None

    def _waits(self) -> Iterator[Wait]:
        for stuck in self._symptom.stuck:
            wait = stuck.survivor
            taken = self._taking(wait)
            yield Wait(
                thread=wait.thread,
                action=self._awaiting(stuck),
                place=self._frame(stuck.place),
                holder=wait.holder,
                holder_place=self._frame(taken) if taken else None,
                locks=self._locks(wait.thread),
                variable=stuck.name,
                culprit=stuck.culprit,
            )

    def _awaiting(self, stuck: Stuck) -> str:
        """In a hang, a thread's latest step says something only if it does little but repeat it."""
        wait, steps = stuck.survivor, self._seen.steps
        last = steps["site"][steps["thread"] == wait.thread][-_SPIN_STEPS:]
        spins = wait.op in READS and int((last == wait.site).sum()) > 1
        if self._symptom.kind == "hang" and not wait.waiting and not spins:
            return "runs on"
        return awaiting(wait.op, wait.object, stuck.name)

    def _locks(self, thread: int, but: int = 0) -> tuple[str, ...]:
        held = (hold for hold in self._holdings.held(thread) if hold.lock != but)
        return tuple(self._phrases.name(self._phrases.act(hold.step)) or "a lock" for hold in held)
