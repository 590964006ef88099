"""Picks the few steps of a traced run that explain its symptom."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from muzz.executor.observation import Observation
from muzz.findings.detect.actions import ACCESSES, LOCKINGS, ON_THREADS, READS
from muzz.findings.detect.locks import Holdings
from muzz.findings.detect.symptom import Symptom, Trace
from muzz.findings.symbols.code import Code
from muzz.runtime.protocol import Op
from muzz.schedule.record import Decision

# A step takes two lines in the terminal, and these limits keep an explanation to about one screen.
_KEY_STEPS = 9
_MAX_INTERVENTIONS = 6
_MAX_CULPRITS = 6
# Related steps are examined one by one in Python, so only the latest of a long run are.
_LOOK_BACK = 2000
# A failing condition usually compares two values, so the last two shared reads are shown.
_LAST_READS = 2
# A step more than this far back in its thread is unlikely to be why it was stopped or waits.
_RECENT_STEPS = 8
# The two halves of one update are seldom further apart than this many steps.
_LOOK_AHEAD = 32
_CHANGES = [*(ACCESSES - READS), Op.FREE, Op.CALL]


@dataclass(frozen=True, slots=True)
class Intervention:
    """A decision that departs from the default schedule, and its position among the steps."""

    decision: Decision
    step: int
    """The first step after it."""
    thread: int
    target: int
    before: int | None
    """The last step of `thread` before it."""
    after: int | None
    """Its first step after it."""
    pending: tuple[int, int] | None
    """The operation that `thread` was about to do, and its object."""


class Selection:
    """Holds the indices, in the trace, of the steps that an explanation shows."""

    def __init__(self, seen: Observation, symptom: Symptom, code: Code) -> None:
        self._seen, self._code, self._steps = seen, code, seen.steps
        self._is_lock_stuck = bool(symptom.stuck) and symptom.stuck[0].survivor.op in LOCKINGS
        self.accesses = self._racing(symptom) if symptom.kind == "race" else []
        """A race's two steps; None for one that was no scheduling point."""
        self.end = len(seen.steps) if symptom.step is None else min(symptom.step, len(seen.steps))
        """The symptom has shown before this step."""
        if self.accesses and self.accesses[1] is not None:
            self.end = self.accesses[1] + 1
        elif self.accesses and self.accesses[0] is not None and symptom.sites and not symptom.link:
            self.end = self.accesses[0] + 1  # The second thread stood before its access to the end.
        unusual = [
            index
            for index, decision in enumerate(seen.schedule.decisions if seen.schedule else ())
            if decision.kind != "forced" and seen.decision_steps[index] < max(self.end, 1)
        ]
        self.interventions = [self.intervention(index) for index in unusual[-_MAX_INTERVENTIONS:]]
        self.last_reads = self._last_reads(symptom)
        """The failing thread's last reads of memory that other threads changed."""
        self.weak_ends = self._weak_ends(symptom)
        """The atomic store and load that fail to order a race, each with what it lacks."""
        self.key = self._choose(symptom)

    def intervention(self, index: int) -> Intervention:
        """Describes one of the run's decisions."""
        seen = self._seen
        assert seen.schedule
        decision, step = seen.schedule.decisions[index], seen.decision_steps[index]
        numbers = {thread.path: number for number, thread in enumerate(seen.threads)}
        thread = numbers.get(decision.thread, 0)
        own = np.flatnonzero(self._steps["thread"] == thread)
        before, after = own[own < step][-1:], own[own >= step][:1]
        # Without a trace, nothing shows that the thread has not gone on since.
        left = [(s.op, s.object) for s in seen.survivors if s.thread == thread and len(seen.steps)]
        pending = [*self._steps[after][["op", "object"]].tolist(), *left, None][0]
        target = numbers.get(decision.target, 0)
        last, first = ([*each.tolist(), None][0] for each in (before, after))
        return Intervention(decision, step, thread, target, last, first, pending)

    def put_off(
        self, preemption: Intervention, without: Observation
    ) -> tuple[int, int, int] | None:
        """The other half of a split update, as (operation, object, site), if it was never made.

        That is the preempted thread's next change to something that the failing thread went on to
        read. It shows in the run `without` the preemption.
        """
        after = self._steps[preemption.step : self.end]
        if preemption.decision.kind != "preempt" or preemption.thread in after["thread"]:
            return None
        if self._is_lock_stuck:
            return None
        read = after["object"][np.isin(after["op"], [*READS, Op.ATOMIC_UPDATE])]
        ahead = without.steps[preemption.step :][:_LOOK_AHEAD]
        changes = (ahead["thread"] == preemption.thread) & np.isin(ahead["op"], _CHANGES)
        found = np.flatnonzero(changes & np.isin(ahead["object"], read))
        # The preemption's own line already names the step that it comes before.
        return ahead[found[0]][["op", "object", "site"]].item() if found[:1].any() else None

    def _choose(self, symptom: Symptom) -> set[int]:
        if symptom.steps:
            return set(symptom.steps)
        steps = self._steps
        needed = {index for index in self.accesses if index is not None} | set(self.last_reads)
        informative = self._informative()
        for each in self.interventions[-3:] if symptom.kind != "race" else ():
            recent = np.flatnonzero(steps["thread"][: each.step] == each.thread)[-_RECENT_STEPS:]
            last = recent[informative[recent]][-1:].tolist()
            needed.update(last, self._meanwhile(each, last))
        objects = {symptom.address, *(int(steps[index]["object"]) for index in needed)}
        objects |= {each.pending[1] for each in self.interventions if each.pending}
        involved = {trace.thread for trace in symptom.traces}
        involved |= {each.thread for each in self.interventions}
        for trace in symptom.traces[1:] if symptom.kind == "memory" else ():
            needed.update(self._at(trace, steps["op"] == Op.FREE)[-1:])
        for stuck in [each for each in symptom.stuck if each.culprit][:_MAX_CULPRITS]:
            wait = stuck.survivor
            if wait.op in LOCKINGS and wait.holder is not None:
                holder = steps["thread"] == wait.holder
                taken = holder & (steps["object"] == wait.object) & (steps["op"] != Op.UNLOCK)
                needed.update(np.flatnonzero(taken)[-1:].tolist())
                needed.update(np.flatnonzero(holder & (steps["op"] == Op.END)).tolist())
            else:
                objects.add(wait.object)
                needed.update(np.flatnonzero(steps["op"] == Op.END)[-1:].tolist())
                needed.update(self._since_waiting(wait.thread) if wait.op == Op.WAIT else ())
        if symptom.kind == "thread-leak":
            own = np.isin(steps["op"], list(ON_THREADS)) & (
                steps["object"] == symptom.traces[0].thread
            )
            needed.update(np.flatnonzero(own).tolist())
        needed.update(self._lost_signals(symptom))
        needed.update(self._causes(symptom, involved), self.weak_ends)
        if symptom.kind == "race":
            return needed

        related = np.isin(steps["object"][: self.end], np.array(sorted(objects - {0}), np.uint64))
        related &= informative[: self.end]
        shown = set()
        for index in np.flatnonzero(related)[: -_LOOK_BACK - 1 : -1].tolist():
            op, thread, site, target = steps[index][["op", "thread", "site", "object"]].item()
            # Of threads with no part in the failure, show only changes, and each change only once.
            likeness = site, target, thread if thread in involved else None
            routine = thread not in involved and op in READS | LOCKINGS
            if len(needed) < _KEY_STEPS and likeness not in shown and not routine:
                needed.add(index)
            shown.add(likeness)
        return needed

    def _meanwhile(self, stop: Intervention, last: list[int]) -> Iterator[int]:
        """What others changed of a preempted thread's data, and the step with which it went on."""
        steps = self._steps[stop.step : self.end]
        resumed = np.flatnonzero(steps["thread"] == stop.thread)[:1].tolist()
        if stop.decision.kind != "preempt" or not resumed:
            return
        window = steps[: resumed[0]]
        pending = steps[resumed[0]]
        objects = {int(pending["object"]), *(int(self._steps[index]["object"]) for index in last)}
        for target in objects:
            changes = (window["object"] == target) & np.isin(window["op"], _CHANGES)
            for index in np.flatnonzero(changes)[:1].tolist():
                yield stop.step + index
                if pending["op"] in ACCESSES:
                    yield stop.step + resumed[0]

    def _since_waiting(self, thread: int) -> Iterator[int]:
        """A thread's last condition wait, and the last time that another has taken its mutex."""
        steps = self._steps
        for wait in np.flatnonzero(steps["thread"] == thread)[-1:].tolist():
            if steps["op"][wait] == Op.WAIT:
                takings = (steps["op"] == Op.LOCK) & (steps["object"] == steps["value"][wait])
                yield from (wait, *(np.flatnonzero(takings[wait:])[-1:] + wait).tolist())

    def _lost_signals(self, symptom: Symptom) -> Iterator[int]:
        """A signal that came while a thread was preempted on its way to a wait, and that wait."""
        steps, waits = self._steps, {each.survivor.thread: each.survivor for each in symptom.stuck}
        for stop in self.interventions:
            wait = waits.get(stop.thread)
            if not wait or wait.op != Op.WAIT or stop.after is None:
                continue
            there = np.flatnonzero(steps["object"] == wait.object)
            later = there[there >= stop.step]
            own = later[(steps["thread"][later] == stop.thread) & (steps["op"][later] == Op.WAIT)]
            signals = later[np.isin(steps["op"][later], (Op.SIGNAL, Op.BROADCAST))]
            if len(own) == 1 and len(signals) and signals[0] < stop.after:
                yield from (int(signals[0]), int(own[0]))

    def _causes(self, symptom: Symptom, involved: set[int | None]) -> Iterator[int]:
        """Steps that bring a failure about from afar: an exit, a cancellation, a lock kept."""
        steps = self._steps[: self.end]

        def where(op: int, target: int | None = None) -> list[int]:
            wanted = (steps["op"] == op) & (target is None or steps["object"] == target)
            return np.flatnonzero(wanted).tolist()

        yield from where(Op.EXIT)[:1]
        holders = {each.survivor.holder for each in symptom.stuck if each.culprit}
        if symptom.kind == "misuse":
            holdings = Holdings(self._steps)
            takings = [
                hold for hold in holdings.advance(self.end - 1) if hold.lock == symptom.address
            ]
            for hold in takings[-1:]:
                if hold in holdings.held(hold.thread):
                    holders.add(hold.thread)
                    yield from (hold.step, *where(Op.END, hold.thread))
        for thread in (involved | holders) - {None}:
            if cancellations := where(Op.CANCEL, thread):
                yield from (cancellations[-1], *where(Op.END, thread))

    def _weak_ends(self, symptom: Symptom) -> dict[int, str]:
        link, steps = symptom.link, self._steps[: self.end]
        if link is None:
            return {}
        for load in np.flatnonzero(steps["site"] == link.load_site)[-1:].tolist():
            stores = (steps["site"] == link.store_site) & (steps["object"] == steps[load]["object"])
            stores &= steps["thread"] != steps[load]["thread"]
            for store in np.flatnonzero(stores[:load])[-1:].tolist():
                return {
                    store: "without release" if link.store_is_weak else "",
                    load: "without acquire" if link.load_is_weak else "",
                }
        return {}

    def _started(self) -> npt.NDArray[np.bool_]:
        """Steps before the first thread starts are initialisation, which no schedule affects."""
        started = np.cumsum(np.isin(self._steps["op"], (Op.CREATE, Op.START))) > 0
        return started if started.any() else ~started

    def _informative(self) -> npt.NDArray[np.bool_]:
        """Marks the steps that could matter to another thread and that have a source line."""
        steps = self._steps
        started = self._started()
        changed = steps["object"][started & np.isin(steps["op"], _CHANGES)]
        constant = np.isin(steps["op"], list(READS)) & ~np.isin(steps["object"], changed)
        nowhere = [s for s in np.unique(steps["site"]).tolist() if not self._code.site(s).line]
        dull = np.isin(steps["op"], [*ON_THREADS, Op.UNLOCK]) | np.isin(steps["site"], nowhere)
        informative: npt.NDArray[np.bool_] = started & ~constant & ~dull
        return informative

    def _last_reads(self, symptom: Symptom) -> list[int]:
        if symptom.kind in ("race", "thread-leak") or not symptom.traces:
            return []
        if self._is_lock_stuck:
            return []
        steps = self._steps[: self.end]
        own = steps["thread"] == symptom.traces[0].thread
        changed = steps["object"][~own & np.isin(steps["op"], _CHANGES)]
        reads = own & np.isin(steps["op"], [*READS, Op.ATOMIC_UPDATE])
        if symptom.stuck:
            # Only the thread's most recent reads can have made it wait.
            reads[: np.flatnonzero(own)[-_RECENT_STEPS:].min(initial=len(steps))] = False
            if symptom.stuck[0].survivor.op == Op.WAIT:
                reads[: np.flatnonzero(own & (steps["op"] == Op.LOCK)).max(initial=0)] = False
        shared = reads & np.isin(steps["object"], changed) & self._informative()[: self.end]
        # A wait may turn on something that nobody changed, when somebody should have.
        reads &= self._started()[: self.end]
        chosen = reads if symptom.stuck and not shared.any() else shared
        found: dict[int, int] = {}
        for index in np.flatnonzero(chosen)[:-20:-1].tolist():
            found.setdefault(int(steps[index]["object"]), index)
        return list(found.values())[:_LAST_READS]

    def _racing(self, symptom: Symptom) -> list[int | None]:
        """Of the steps that could be the two accesses, the pair that lies closest."""
        found = []
        for trace, site in zip(symptom.traces, symptom.sites or (0, 0), strict=False):
            assert trace.access
            reading = np.isin(self._steps["op"], list(READS)) == ("read" in trace.access.verb)
            there = reading & (self._steps["object"] == trace.access.address)
            own = there & (self._steps["thread"] == trace.thread)
            if site:
                found.append(np.flatnonzero(own & (self._steps["site"] == site)).tolist())
            else:
                # The compiler may have merged the access with one on another line.
                anywhere = np.flatnonzero(own).tolist()
                found.append(self._at(trace, there) or anywhere or self._at(trace, reading))
        earlier, later = found
        previous = np.searchsorted(earlier, later) - 1
        pairs = [(earlier[i], j) for i, j in zip(previous.tolist(), later, strict=True) if i >= 0]
        if pairs:
            return list(min(pairs, key=lambda pair: pair[1] - pair[0]))
        if earlier and (symptom.sites or not later):
            return [earlier[-1], None]  # The run ended before the second was made.
        return [None, later[0] if later else None]

    def _at(self, trace: Trace, wanted: npt.NDArray[np.bool_]) -> list[int]:
        """The `wanted` steps that a trace's thread took on its line."""
        wanted = wanted & (self._steps["thread"] == trace.thread)
        line = trace.place.file, trace.place.line
        sites = [
            site
            for site in np.unique(self._steps["site"][wanted]).tolist()
            if (self._code.site(site).file, self._code.site(site).line) == line
        ]
        found: list[int] = np.flatnonzero(wanted & np.isin(self._steps["site"], sites)).tolist()
        return found
