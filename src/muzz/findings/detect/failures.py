"""Builds the symptoms of crashes, misuses and thread leaks."""

import re
import signal
from collections import Counter
from itertools import islice, takewhile

from muzz.executor.observation import Fault, Observation
from muzz.findings.detect.symptom import Symptom, Trace, identify, within
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code, innermost, responsible
from muzz.findings.symbols.naming import Names
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Limit, Misuse, Op, PairKind, ResultFlag

# A fault in the first page comes from a null pointer plus the offset of a field.
_NULL_PAGE = 4096
# The first few frames are often those of one template, such as the destructors of a container.
_UNOWNED_FRAMES = 8
_ASSERTION = re.compile(r"Assertion [`'](.{1,200})' failed|assertion failed: \((.{1,200})\)$", re.M)
_EXCEPTION = re.compile(
    r"terminat\w+ (?:called after throwing an instance of '(.{1,200})'"
    r"|(?:due to|with) uncaught exception of type (\S{1,200}?)(?:: |$))",
    re.MULTILINE,
)
_SIGNALS: dict[int, str] = {
    signal.SIGABRT: "aborts",
    signal.SIGFPE: "divides by zero, or overflows in a division",
    signal.SIGILL: "runs into a trap or an illegal instruction",
    signal.SIGTRAP: "runs into a trap",
    signal.SIGPIPE: "writes to a pipe or socket that is closed",
}
_MISUSES = {
    Misuse.UNLOCK_UNLOCKED: ("unlocks {}, which is not locked", "a lock"),
    Misuse.UNLOCK_FOREIGN: ("unlocks {}, which another thread holds", "a lock"),
    Misuse.DESTROY_LOCKED: ("destroys {} while it is locked", "a lock"),
    Misuse.DESTROY_AWAITED: ("destroys {} while a thread waits on it", "an object"),
    Misuse.USE_DESTROYED: ("uses {} after it was destroyed", "an object"),
    Misuse.WAIT_UNLOCKED: ("waits on a condition variable without holding {}", "its mutex"),
    Misuse.WAIT_TWO_MUTEXES: (
        "waits on {} with another mutex than its other waiters use",
        "a condition variable",
    ),
    Misuse.JOIN_INVALID: ("joins {} that cannot be joined", "a thread"),
    Misuse.DETACH_INVALID: ("detaches {} that is joined or detached already", "a thread"),
}
# In a call of pthread_cond_wait, the operation tells which of the arguments is misused.
_MISUSED_BY = {Misuse.WAIT_UNLOCKED: Op.LOCK, Misuse.USE_DESTROYED: Op.LOCK}


def leaves_bad_alloc_uncaught(seen: Observation) -> bool:
    """Whether that, after an injected fault, is why a run has crashed."""
    return bool(seen.result["flags"] & ResultFlag.INJECTED) and "bad_alloc" in _signal_action(seen)


def crash_symptom(seen: Observation, code: Code) -> Symptom:
    """The fatal signal that ended a run."""
    frames = failing_stack(seen, code)
    aborted = seen.code == signal.SIGABRT
    place = responsible(frames) if aborted else innermost(frames)
    key = code.sources.anchor(place)
    action = _signal_action(seen)
    traces = [Trace(signal.strsignal(seen.code) or "crash", seen.failing_thread, frames)]
    names = [frame.name for frame in takewhile(lambda frame: not frame.own, frames)]
    if aborted and "~thread" in names:
        action = "destroys a std::thread that was neither joined nor detached"
    elif action.startswith("throws") and "__cxa_throw" not in names:
        # The stack has been unwound, so the line is one that any number of exceptions pass through.
        action = action.replace("throws", "passes on", 1)
        key += f":{action}"
    if not place.own and not place.module:
        # With no line of the user's, the library's functions and the thread's origin must do.
        functions = (frame.function for frame in frames if frame.file and not frame.in_runtime)
        origin = code.site(seen.threads[seen.failing_thread].created_at if seen.threads else 0)
        key = ":".join((action, *islice(functions, _UNOWNED_FRAMES), code.sources.anchor(origin)))
        traces += [Trace("started here", seen.failing_thread, (origin,))] if origin.own else []
    if leaves_bad_alloc_uncaught(seen):
        key = "std::bad_alloc"  # A program that does not catch it would have one for every `new`.
    if recursion := _recursion(seen, frames):
        place, key, action = recursion, f"recursion:{recursion.name}", "overflows its stack"
    elif seen.message == "stack-overflow":
        action = "overflows its stack"
    return Symptom(
        kind="crash",
        identity=identify("crash", [key], [], [place]),
        summary=sentence(seen.failing_thread, action, place),
        place=place,
        traces=tuple(traces),
        action=action,
    )


def fault_symptom(fault: Fault, seen: Observation, code: Code) -> Symptom:
    """A misuse or a thread leak."""
    frames = code.stack(fault.stack)
    if fault.kind == PairKind.LEAK:
        birth = seen.threads[fault.thread]
        place = code.site(birth.created_at)
        routine = innermost(code.stack([birth.routine] if birth.routine else []))
        key = [code.sources.anchor(place), f"runs:{routine.name}"]
        origin = f", which was started at {code.cite(place)}," if place.line else ""
        return Symptom(
            kind="thread-leak",
            identity=identify("thread-leak", key, [], [place]),
            summary=f"{thread_label(fault.thread)}{origin} "
            "ends and is neither joined nor detached.",
            place=place,
            traces=(Trace("started here", fault.thread, frames or (place,)),),
            action="is never joined or detached",
        )
    frames = frames if innermost(frames).own else (code.site(fault.site), *frames)
    place = responsible(frames)
    name = Names(code, seen).object(fault.object, place, _MISUSED_BY.get(fault.detail, Op.UNLOCK))
    template, unnamed = _MISUSES[fault.detail]
    action = template.format(name or unnamed)
    return Symptom(
        kind="misuse",
        identity=identify("misuse", [code.sources.anchor(place)], [], [place]),
        summary=sentence(fault.thread, action, place),
        place=place,
        traces=(Trace(action, fault.thread, frames),),
        action=action,
        step=fault.step,
        address=fault.object,
        variable=name,
    )


def failing_stack(seen: Observation, code: Code) -> tuple[Location, ...]:
    """The stack of the thread that ended the run."""
    survivor = next((s for s in seen.survivors if s.thread == seen.failing_thread), None)
    if survivor is None:
        return ()
    frames = code.stack(survivor.stack)
    place, site = innermost(frames), code.site(survivor.site)
    if not place.line and site.line and (site.name == place.name or not place.own):
        # The compiler made one call of several, and could give it no line.
        return tuple(site if frame is place else frame for frame in frames) or (site,)
    return frames


def _signal_action(seen: Observation) -> str:
    if seen.code == signal.SIGABRT:
        last_words = seen.output[-4096:].decode(errors="replace")
        if assertions := _ASSERTION.findall(last_words):
            return f"fails the assertion `{''.join(assertions[-1])}`"
        if exceptions := _EXCEPTION.findall(last_words):
            return f"throws a {''.join(exceptions[-1])} that nothing catches"
    if seen.code in (signal.SIGSEGV, signal.SIGBUS):
        null = 0 < seen.address < _NULL_PAGE or (not seen.address and seen.code == signal.SIGSEGV)
        return "follows a null or wild pointer" if null else "accesses an invalid address"
    return _SIGNALS.get(seen.code, f"is killed by signal {seen.code}")


def _recursion(seen: Observation, frames: tuple[Location, ...]) -> Location | None:
    """The recursive function, if a stack overflowed. The frame that faults varies between runs."""
    if seen.code != signal.SIGSEGV or seen.address < _NULL_PAGE or len(frames) < Limit.MAX_FRAMES:
        return None
    counts = Counter(frame.name for frame in frames if frame.own)
    repeated = [frame for frame in frames if frame.own and counts[frame.name] > 4]
    return min(repeated, key=lambda frame: (frame.name, frame.line), default=None)


def sentence(thread: int, action: str, place: Location, end: str = "") -> str:
    """Says what a thread did, and in which function."""
    who = f"{thread_label(thread)},{within(place)}," if within(place) else thread_label(thread)
    return f"{who} {action}{end}."
