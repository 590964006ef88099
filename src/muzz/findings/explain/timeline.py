"""Puts a traced run into words: its steps, its waits, and its critical decision."""

from collections.abc import Callable, Iterator
from typing import Any

from muzz.executor.observation import Observation
from muzz.findings.detect.actions import ACCESSES, EXITS, LOCKINGS, READS, awaiting, doing, not_yet
from muzz.findings.detect.locks import Holdings
from muzz.findings.detect.races import access_verb, accessed_by
from muzz.findings.detect.symptom import Stuck, Symptom
from muzz.findings.explain.critical import Critical
from muzz.findings.explain.selection import Intervention, Selection
from muzz.findings.model import MAX_TIMELINE_STEPS, Frame, Step, Switch, Wait, thread_label
from muzz.findings.symbols.code import Code
from muzz.findings.symbols.naming import Names
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Op
from muzz.schedule.decisions import KINDS

# Each stuck thread gets a lane in the HTML timeline, and more than these would not be readable.
_MAX_WAIT_STEPS = 16
# A thread spins if its current read also occurs among this many of its latest steps.
_SPIN_STEPS = 8
# The rest of the timeline is reserved for switches, waits and the failure itself.
_CONTEXT_STEPS = MAX_TIMELINE_STEPS - 80
# A larger value is probably a pointer or a float, which means nothing when shown as an integer.
_LARGEST_SHOWN_VALUE = 1 << 20
# Memory is reused, so only the latest steps on an address can be trusted to name it.
_ALIAS_STEPS = 16
# Lines that have the same step index are sorted in this order.
_SWITCH, _ORDINARY, _ENDING = range(3)


class Timeline:
    """Works out the `steps`, `waits` and `switch` of a finding from a traced run."""

    def __init__(
        self,
        seen: Observation,
        symptom: Symptom,
        code: Code,
        frame: Callable[[Location], Frame],
        critical: Critical | None,
    ) -> None:
        """`frame` turns a location into the form that a finding stores."""
        self._seen, self._symptom, self._code, self._frame = seen, symptom, code, frame
        self._selection = Selection(seen, symptom, code)
        self._critical = critical and self._selection.intervention(critical.decision)
        self._without = critical and critical.without
        self._names = Names(code, seen)
        self._holdings = Holdings(seen.steps)
        self._takings = {hold.step for hold in Holdings(seen.steps).advance(len(seen.steps))}
        lines = sorted(self._lines(), key=lambda line: line[:2])
        self.steps = tuple(self._step(index, **parts) for index, _, parts in lines)
        self.waits = tuple(self._waits())

    @property
    def switch(self) -> Switch | None:
        """The critical decision in words, if one is known."""
        if not (critical := self._critical):
            return None
        thread, target = thread_label(critical.thread), thread_label(critical.target)
        place = self._place_of(critical)
        where = f" at {self._code.cite(place)}" if place.line else ""
        event = KINDS[critical.decision.kind].cause.format(
            thread=thread,
            target=target,
            value=critical.decision.value,
            where=where,
            pending=self._pending(critical, ","),
        )
        assert self._without
        outcome = "avoids this bug" if self._without.symptoms else "passes"
        text = f"The run {outcome} unless {event}."
        if self._symptom.kind == "race" and self._suspects_race(self._without.seen):
            text = f"The two accesses meet when {event}. Without that, they are still unordered."
        return Switch(
            text=text, thread=critical.thread, target=critical.target, place=self._frame(place)
        )

    @property
    def pivots(self) -> list[Location]:
        """The accesses that decide the failure. A race on one of them is taken to cause it."""
        critical, steps = self._critical, self._seen.steps
        indices = self._selection.last_reads[:1]
        places = [self._symptom.place]
        if critical and critical.decision.kind == "preempt":
            places.append(self._place_of(critical))
            indices = [] if critical.before is None else [critical.before]
            if critical.pending and critical.pending[0] in (Op.READ, Op.WRITE):
                indices = []
        return places + [self._code.site(int(steps[index]["site"])) for index in indices]

    def _suspects_race(self, seen: Observation) -> bool:
        """Whether the race detector's clocks find the same two lines unordered in another run."""
        lines = {(place.file, place.line) for place in self._symptom.places}
        pairs = (map(self._code.site, each.sites) for each in seen.suspects)
        return any({(place.file, place.line) for place in pair} == lines for pair in pairs)

    def _lines(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        selection, critical = self._selection, self._critical
        interventions = dict.fromkeys([*selection.interventions, *filter(None, [critical])])
        for each in interventions:
            thread = each.target if each.decision.kind == "timeout" else each.thread
            parts = {"thread": thread, "place": self._place_of(each), "role": "switch"}
            yield each.step, _SWITCH, parts | {"action": self._intervened(each), "key": True}
        if (
            critical
            and self._without
            and (put_off := selection.put_off(critical, self._without.seen))
        ):
            op, target, site = put_off
            name = self._name(op, target, site)
            parts = {"thread": critical.thread, "place": self._code.site(site), "variable": name}
            yield critical.step, _SWITCH, parts | {"action": not_yet(op, name), "key": True}
        replaced = {*selection.accesses, self._failing_step()}
        for index in self._shown([each.step for each in interventions]):
            if index not in replaced:
                yield index, _ORDINARY, self._ordinary(index) | {"key": index in selection.key}
        yield from self._endings()

    def _endings(self) -> Iterator[tuple[int, int, dict[str, Any]]]:
        symptom, selection = self._symptom, self._selection
        end = selection.end if self._failing_step() is None else selection.end - 1
        if symptom.kind == "race":
            later = selection.accesses[1]
            for trace, index in zip(symptom.traces, selection.accesses, strict=False):
                name = accessed_by(trace, self._seen, self._code) or symptom.variable
                parts = {"thread": trace.thread or 0, "place": trace.place, "variable": name}
                parts |= {"action": f"{access_verb(trace)} {name or 'memory'}", "role": "access"}
                # Without its step, nothing is known of the locks around an access.
                unknown = {"locks": (), "role": "step"} if index is None else {}
                index = index if index is not None else end if later is None else later
                yield index, _ORDINARY, parts | unknown | {"key": True}
        elif symptom.action:
            parts = {"thread": symptom.traces[0].thread or 0, "place": symptom.place}
            parts |= {"action": symptom.action, "variable": symptom.variable}
            yield end, _ENDING, parts | {"role": "failure", "key": True}
        for stuck in [each for each in symptom.stuck if each.culprit][:_MAX_WAIT_STEPS]:
            wait = stuck.survivor
            parts = {"thread": wait.thread, "place": stuck.place, "variable": stuck.name}
            parts |= {"action": awaiting(wait.op, wait.object, stuck.name)}
            yield end, _ENDING, parts | {"role": "wait", "key": True}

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

    def _ordinary(self, index: int) -> dict[str, Any]:
        step = self._seen.steps[index]
        thread, site, op, target, value = step[["thread", "site", "op", "object", "value"]].item()
        name = self._name(op, target, site)
        action = doing(op, target, name)
        if op in LOCKINGS | {Op.TRY_LOCK} and index not in self._takings:
            action = f"finds {name or 'a lock'} locked"
        elif op in READS or op == Op.ATOMIC_UPDATE:
            signed = [
                v for v in (value, value - 2**32, value - 2**64) if abs(v) < _LARGEST_SHOWN_VALUE
            ]
            action += f" ({'' if op in READS else 'from '}{signed[0]})" if signed else ""
        place = Location() if op == Op.START else self._code.site(site)
        parts = {"thread": thread, "action": action, "place": place, "variable": name}
        if weakness := self._selection.weak_ends.get(index):
            parts["action"] += f", {weakness}"
        if op == Op.END and value:
            parts["action"] = "ends because it was cancelled"
        elif op == Op.EXIT and (self._is_exiting(thread, index) or not self._calls_exit(site)):
            action = "ends the process" if self._is_exiting(thread, index) else "begins to exit"
            parts |= {"action": action, "place": Location()}
        return parts | {"op": op, "target": target}

    def _is_exiting(self, thread: int, index: int) -> bool:
        """Exiting takes two steps, with the handlers and destructors between them."""
        steps = self._seen.steps[:index]
        return bool(((steps["thread"] == thread) & (steps["op"] == Op.EXIT)).any())

    def _calls_exit(self, site: int) -> bool:
        """When `main` returns, the step has the site of whichever call came last."""
        return self._code.program.sites[site].name in EXITS

    def _step(self, index: int, *, thread: int, place: Location, **parts: Any) -> Step:
        for _ in self._holdings.advance(index):
            pass
        op, target = parts.pop("op", None), parts.pop("target", 0)
        locks = self._locks(thread, but=target if op == Op.UNLOCK else 0)
        if op == Op.END and locks:
            parts["action"] += f", and so never unlocks {', '.join(locks)}"
            locks = ()
        parts.setdefault("locks", locks)
        return Step(index=index, thread=thread, place=self._frame(place), **parts)

    def _waits(self) -> Iterator[Wait]:
        for stuck in self._symptom.stuck:
            wait = stuck.survivor
            action = awaiting(wait.op, wait.object, stuck.name)
            if self._symptom.kind == "hang" and not wait.waiting and not self._spins(stuck):
                action = "runs on"
            taken = self._frame(self._code.site(wait.holder_site)) if wait.holder_site else None
            yield Wait(
                thread=wait.thread,
                action=action,
                place=self._frame(stuck.place),
                holder=wait.holder,
                holder_place=taken,
                locks=self._locks(wait.thread),
                variable=stuck.name,
                culprit=stuck.culprit,
            )

    def _spins(self, stuck: Stuck) -> bool:
        """Whether a thread does little but repeat one read."""
        wait, steps = stuck.survivor, self._seen.steps
        last = steps["site"][steps["thread"] == wait.thread][-_SPIN_STEPS:]
        return wait.op in READS and int((last == wait.site).sum()) > 1

    def _locks(self, thread: int, but: int = 0) -> tuple[str, ...]:
        held = (hold for hold in self._holdings.held(thread) if hold.lock != but)
        return tuple(self._name(hold.op, hold.lock, hold.site) or "a lock" for hold in held)

    def _name(self, op: int, target: int, site: int) -> str:
        place = self._code.site(site)
        if op == Op.FREE:
            return self._names.freed(place)
        if op in ACCESSES:
            return self._names.memory(target, place, writes=op not in READS) or self._alias(target)
        return self._names.object(target, place, op)

    def _alias(self, address: int) -> str:
        """What other lines call some memory, for an access that a macro hides."""
        steps = self._seen.steps[self._seen.steps["object"] == address][-_ALIAS_STEPS:]
        names = (
            self._names.memory(address, self._code.site(site), writes=op not in READS)
            for site, op in dict.fromkeys(steps[["site", "op"]].tolist()[::-1])
            if op in ACCESSES
        )
        return next(filter(None, names), "")

    def _site_of(self, intervention: Intervention) -> int:
        return self._code.program.sites.find(intervention.decision.site) or 0

    def _place_of(self, intervention: Intervention) -> Location:
        site, pending = self._site_of(intervention), intervention.pending
        if intervention.decision.kind != "timeout":
            returns = pending and pending[0] == Op.EXIT and not self._calls_exit(site)
            return Location() if returns else self._code.site(site)
        later = self._seen.steps[intervention.step :]
        woken = later["site"][later["thread"] == intervention.target][:1]
        return self._code.site(int(woken[0])) if len(woken) else Location()

    def _pending(self, intervention: Intervention, comma: str = "") -> str:
        if intervention.pending is None:
            return ""
        op, target = intervention.pending
        if op == Op.EXIT:
            exiting = self._is_exiting(intervention.thread, intervention.step)
            return f"{comma} just before it {'ends the process' if exiting else 'exits'}"
        action = doing(op, target, self._name(op, target, self._site_of(intervention)))
        return f"{comma} {'as' if op == Op.CREATE else 'just before'} it {action}"

    def _intervened(self, intervention: Intervention) -> str:
        decision = intervention.decision
        return KINDS[decision.kind].step.format(
            thread=thread_label(intervention.thread),
            target=thread_label(intervention.target),
            value=decision.value,
            pending=self._pending(intervention),
        )
