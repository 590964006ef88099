"""The words for each step and each decision of one traced run."""

import re
from typing import NamedTuple

import numpy as np

from muzz.executor.observation import Address, Observation
from muzz.findings.detect.actions import ACCESSES, CALLS, LOCKINGS, READS, doing
from muzz.findings.detect.locks import Holdings
from muzz.findings.explain.selection import Intervention
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Call, Code, library_callee
from muzz.findings.symbols.naming import Names
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Op
from muzz.schedule.decisions import KINDS

# A larger value is probably a pointer or a float, which means nothing when shown as an integer.
_LARGEST_SHOWN_VALUE = 1 << 20
# Memory is reused, so only the latest steps on an address can be trusted to name it.
_ALIAS_STEPS = 16
_EXITS = frozenset({"exit", "_exit", "_Exit", "quick_exit", "err", "errx", "error"})
_COMPARE_EXCHANGE = re.compile(r"compare_(exchange|and_swap)|cmpxchg|(?<![a-z])cas(?![a-z])", re.I)
_CALL = re.compile(r"\w+\s*\(")
# These steps are made by no call of the program's, or have their line by other means.
_STACKLESS = frozenset({Op.START, Op.END, Op.LINGER, Op.EXIT, Op.DRAIN})


def shown_value(value: int) -> str:
    """A value in memory as a small integer, or "" if it is none."""
    signed = (value, value - 2**32, value - 2**64)
    return next((str(each) for each in signed if abs(each) < _LARGEST_SHOWN_VALUE), "")


class Act(NamedTuple):
    """Something that a thread does or is about to do."""

    op: int
    target: int
    site: int
    thread: int
    stack: tuple[Address, ...] = ()


class Phrases:
    """Each phrase follows a thread's name, unless it says otherwise."""

    def __init__(self, seen: Observation, code: Code) -> None:
        self._seen, self._code = seen, code
        self._names = Names(code, seen)
        self._takings = {hold.step for hold in Holdings(seen.steps).advance(len(seen.steps))}
        self.wanted_stacks: set[int] = set()
        """The steps that lacked a stack, which alone tells who called a wrapper or a library."""

    def act(self, index: int) -> Act:
        """What a step does."""
        op, target, site, thread = self._seen.steps[index][
            ["op", "object", "site", "thread"]
        ].item()
        stack = self._seen.step_stacks.get(index, ())
        if not stack and op not in _STACKLESS:
            self.wanted_stacks.add(index)
        return Act(op, target, site, thread, stack)

    def place(self, act: Act) -> Location:
        """The line that an operation belongs to."""
        return self._code.place_of(act.site, act.stack, call=act.op not in ACCESSES)

    def call(self, act: Act) -> Call | None:
        """The call of the primitive, if any, that makes an access."""
        if act.op not in ACCESSES:
            return None
        code = self._code
        return code.primitive_call(code.stack(act.stack), code.variable(act.target, self._seen))

    def name(self, act: Act) -> str:
        """What the object of an operation is called; "" if it has no name."""
        op, target, place = act.op, act.target, self.place(act)
        if op in CALLS:
            return self._names.callee(act.site)
        if op == Op.IO:
            return self._names.system_call(act.site, act.stack)
        if op == Op.FREE:
            return self._names.freed(place)
        if op in ACCESSES:
            name = self._names.memory(target, place, writes=op not in READS, callee=self._in(act))
            return name or self._alias(target, place)
        return self._names.object(target, place, op, act.thread)

    def step(self, index: int) -> tuple[str, Location]:
        """What a step does, and where."""
        act, value = self.act(index), int(self._seen.steps[index]["value"])
        op, target, site, thread, _ = act
        name, place = self.name(act), self.place(act)
        if op in LOCKINGS | {Op.TRY_LOCK} and index not in self._takings:
            return f"finds {name or 'a lock'} locked", place
        if op == Op.WAIT and not value and self._latest(thread, index) == (Op.WAIT, target):
            return f"stops waiting on {name or 'a condition variable'}", place
        if op == Op.END and value:
            return "ends because it was cancelled", place
        if op == Op.EXIT and self._is_exiting(thread, index):
            return "ends the process", Location()
        if op == Op.EXIT and not self._calls_exit(site):
            return "begins to exit", Location()
        action = self._doing(act) + self._value(act, value) + self._code.within(self.call(act))
        return action, Location() if op == Op.START else place

    def decision(self, intervention: Intervention) -> str:
        """A decision as a line of the timeline."""
        return self._format(KINDS[intervention.decision.kind].step, intervention, "")

    def cause(self, intervention: Intervention) -> str:
        """A decision as a whole clause, which completes "The run passes unless"."""
        return self._format(KINDS[intervention.decision.kind].cause, intervention, ",")

    def place_of(self, intervention: Intervention) -> Location:
        """Where a decision takes effect."""
        if intervention.decision.kind == "timeout":
            later = self._seen.steps["thread"][intervention.step :] == intervention.target
            woken = (np.flatnonzero(later)[:1] + intervention.step).tolist()
            return self.place(self.act(woken[0])) if woken else Location()
        if not intervention.pending:
            return self._code.site(self._site_of(intervention))
        act = self.pending_act(intervention)
        returns = act.op == Op.EXIT and not self._calls_exit(act.site)
        return Location() if returns else self.place(act)

    def pending_act(self, intervention: Intervention) -> Act:
        """What a thread was about to do when a decision stopped it."""
        assert intervention.pending
        act = Act(*intervention.pending, self._site_of(intervention), intervention.thread)
        if intervention.after is not None:
            made = self.act(intervention.after)
            return made if made.site == act.site else act
        left = (each for each in self._seen.survivors if each.thread == act.thread)
        stacks = (each.stack for each in left if each.site == act.site)
        return act if act.op in _STACKLESS else act._replace(stack=next(stacks, ()))

    def _doing(self, act: Act) -> str:
        name, place = self.name(act), self.place(act)
        line = self._code.sources.line(place.file, place.line)
        # The trace does not say whether a compare-exchange succeeds.
        if act.op == Op.ATOMIC_UPDATE and _COMPARE_EXCHANGE.search(line):
            return f"does a compare-exchange on {name or 'memory'}"
        return doing(act.op, act.target, name)

    def _in(self, act: Act) -> str:
        return library_callee(self._code.stack(act.stack))

    def _value(self, act: Act, value: int) -> str:
        """What a read finds, unless that may be some field inside the variable that is named."""
        op, place = act.op, self._code.site(act.site)
        line = self._code.sources.line(place.file, place.line)
        inside = op == Op.READ and (
            not place.own or self._in(act) or _CALL.match(line, place.column - 1)
        )
        shown = shown_value(value)
        if inside or not shown or op not in (*READS, Op.ATOMIC_UPDATE):
            return ""
        return f" ({'' if op in READS else 'was '}{shown})"

    def _format(self, wording: str, intervention: Intervention, comma: str) -> str:
        place = self.place_of(intervention)
        return wording.format(
            thread=thread_label(intervention.thread),
            target=thread_label(intervention.target),
            value=KINDS[intervention.decision.kind].shown(intervention.decision.value),
            call=self._code.program.sites[self._site_of(intervention)].name or "a call",
            where=f" at {self._code.cite(place)}" if place.line else "",
            pending=f"{comma} {self._pending(intervention)}" if intervention.pending else "",
        )

    def _pending(self, intervention: Intervention) -> str:
        act = self.pending_act(intervention)
        if act.op == Op.EXIT:
            exiting = self._is_exiting(intervention.thread, intervention.step)
            return f"just before it {'ends the process' if exiting else 'exits'}"
        deed = self._doing(act) + self._code.within(self.call(act))
        return f"{'as' if act.op == Op.CREATE else 'just before'} it {deed}"

    def _alias(self, address: int, here: Location) -> str:
        """What other lines call some memory, for an access that a macro hides."""
        steps = self._seen.steps[self._seen.steps["object"] == address][-_ALIAS_STEPS:]
        places = (
            (self._code.site(site), op)
            for site, op in dict.fromkeys(steps[["site", "op"]].tolist()[::-1])
            if op in ACCESSES
        )
        for place, op in places:
            if name := self._names.memory(address, place, writes=op not in READS):
                return self._names.borrowed(name, place, here)
        return ""

    def _latest(self, thread: int, index: int) -> tuple[int, int] | None:
        """The operation and object of a thread's last step before `index`."""
        own = np.flatnonzero(self._seen.steps["thread"][:index] == thread)
        return self._seen.steps[own[-1]][["op", "object"]].item() if len(own) else None

    def _is_exiting(self, thread: int, index: int) -> bool:
        """Exiting takes two steps, with the handlers and destructors between them."""
        steps = self._seen.steps[:index]
        return bool(((steps["thread"] == thread) & (steps["op"] == Op.EXIT)).any())

    def _calls_exit(self, site: int) -> bool:
        """When `main` returns, the step has the site of whichever call came last."""
        return self._code.program.sites[site].name in _EXITS

    def _site_of(self, intervention: Intervention) -> int:
        return self._code.program.sites.find(intervention.decision.site) or 0
