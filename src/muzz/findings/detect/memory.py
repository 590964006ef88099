"""Builds the symptoms of memory errors, of leaks, and of runs that hold too much memory."""

import re
from itertools import takewhile

from msgspec.structs import replace

from muzz.executor.observation import Fault, InvalidUse, Observation
from muzz.findings.detect.failures import failing_stack, sentence
from muzz.findings.detect.grouping import freed_mark, use_mark
from muzz.findings.detect.races import access_verb, accessed_by
from muzz.findings.detect.sanitizers import Access, Report
from muzz.findings.detect.symptom import Symptom, Trace, identify, within
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code, responsible
from muzz.findings.symbols.symbolizer import Location

# Errors go by AddressSanitizer's names, in the fast variant too.
_BAD_ACCESSES = {
    "heap-use-after-free": "in memory that was freed",
    "heap-buffer-overflow": "outside its heap block",
    "stack-buffer-overflow": "outside its variable on the stack",
    "stack-buffer-underflow": "outside its variable on the stack",
    "global-buffer-overflow": "outside its global variable",
    "stack-use-after-return": "on the stack of a function that has returned",
    "stack-use-after-scope": "in a variable whose scope has ended",
    "use-after-thread-exit": "on the stack or in the thread-local storage of a thread that ended",
    "use-after-poison": "in memory that the program has poisoned",
    "container-overflow": "past the last element of its container",
}
_BAD_CALLS = {
    "double-free": "frees memory that was freed already",
    "bad-free": "frees a pointer that no allocation returned",
    "free": "frees a pointer that no allocation returned",
    "memcpy-param-overlap": "copies between ranges that overlap",
    "alloc-dealloc-mismatch": "frees memory in another way than it was allocated",
    "new-delete-type-mismatch": "deletes an object as one of another size",
}


def memory_symptom(use: InvalidUse, seen: Observation, code: Code) -> Symptom:
    """The invalid access or free that ended a run of the fast variant."""
    access = Access("write" if use.writes else "read", use.size, seen.address) if use.size else None
    failure = Trace(seen.message, seen.failing_thread, failing_stack(seen, code), access)
    if use.in_startup:
        failure = Trace(
            seen.message, use.in_startup.thread, code.stack(use.in_startup.stack), access
        )
    history = [
        Trace(label, event.thread, code.stack(event.stack))
        for label, event in (("freed", use.freed), ("allocated", use.allocated))
        if event
    ]
    if use.function:
        history.append(Trace("declared in", None, code.stack([use.function])))
    extent = ""
    if (target := use.target) is not None:
        variable = None if use.function else code.variable(target.start, seen)
        what = variable.name if variable else "a variable" if use.function else "a block"
        if use.allocated and _is_input(code.stack(use.allocated.stack)):
            what = "an input"
            history.pop()
        offset = seen.address - target.start
        size = _bytes(target.stop - target.start)
        extent = f", at offset {offset:,} of {what}{', which has' if variable else ' of'} {size}"
    return _symptom(seen.message, failure, history, extent, seen, code)


def reported_symptom(report: Report, seen: Observation, code: Code) -> Symptom:
    """An invalid access or free that a sanitizer reported."""
    first = next((section for section in report.sections if section.frames), report.sections[0])
    thread = seen.failing_thread if first.thread is None else first.thread
    failure = Trace(report.error, thread, code.stack(first.frames), first.access)
    freed = report.section("freed by") or report.section("Previous write")
    history = [
        Trace(label, section.thread, code.stack(section.frames))
        for label, section in (("freed", freed), ("allocated", report.section("allocated by")))
        if section and section.frames
    ]
    extent = ""
    if first.access and (block := report.block):
        extent = f", at offset {first.access.address - block.start:,} of a block of "
        extent += _bytes(len(block))
    return _symptom(report.error, failure, history, extent, seen, code)


def leak_symptom(fault: Fault, code: Code) -> Symptom | None:
    """A lost block, unless the loader or a library has allocated it with no call by the program."""
    frames = code.stack(fault.stack)
    place = responsible(frames)
    if not place.own or any(frame.module.startswith("ld-linux") for frame in frames):
        return None
    action = f"allocates {_bytes(fault.detail)}"
    return Symptom(
        kind="leak",
        identity=identify("leak", [code.sources.anchor(place)], [], [place]),
        summary=sentence(fault.thread, action, place, ", to which nothing points at the end"),
        place=place,
        traces=(Trace("allocated", fault.thread, frames),),
        action="has lost the last pointer to the block",
    )


def out_of_memory_symptom(seen: Observation, code: Code) -> Symptom:
    """Shows what each running thread was doing, the one that was stopped first.

    Where a run passes the limit is chance, so all of a program's are one finding.
    """
    running = [each for each in seen.survivors if not each.waiting]
    running.sort(key=lambda each: each.thread != seen.failing_thread)
    traces = tuple(Trace("running", each.thread, code.stack(each.stack)) for each in running[:4])
    place = responsible(traces[0].frames) if traces else Location()
    doing = f", while {thread_label(seen.failing_thread)} runs{within(place)}" if traces else ""
    return Symptom(
        kind="out-of-memory",
        identity=identify("out-of-memory", ["limit"], [], []),
        summary=f"The program takes {seen.message or 'more memory than -m allows'}{doing}.",
        place=place,
        traces=traces,
    )


def _symptom(
    error: str, failure: Trace, history: list[Trace], extent: str, seen: Observation, code: Code
) -> Symptom:
    if access := failure.access:
        label = f"{access.verb} of {_bytes(access.size)}"
        failure = Trace(label, failure.thread, failure.frames, access)
        place = failure.place
        name = accessed_by(failure, seen, code)
        where = _BAD_ACCESSES.get(error, f"where it may not ({error})")
        what = f"{name} {where}" if name else re.sub("^in ", "", where)
        action = f"{access_verb(failure)} {what}"
    else:
        place, name = responsible(failure.frames), ""
        action = _BAD_CALLS.get(error, f"makes a memory error ({error})")

    line, overflows = code.sources.anchor(place), "overflow" in error
    anchor, caller = use_mark(code, failure.frames, overflows=overflows) if access else (line, "")
    key, end = anchor, ""
    if history and history[0].label == "freed" and not overflows:
        # One early free harms every later use, so the free names the bug.
        release = responsible(history[0].frames)
        key = freed_mark(code, release)
        freer = thread_label(history[0].thread or 0)
        end = f" by {freer}{within(release)}{_through(history[0].frames)}"
        if by_exit := _exit_call(history[0].frames):
            end = f" when {freer} called exit at {code.cite(by_exit)}"
        if by_exit or not release.own:
            # The line does not say what it frees, so where the block was made is part of the name.
            origin = responsible(history[-1].frames)
            key += f":{code.sources.anchor(origin) if origin.own else anchor}"
    identity = identify("memory", [key], [anchor], [place])
    if caller and key.endswith(anchor) and not overflows:
        identity = replace(identity, former=(f"memory|{key.removesuffix(anchor)}{line}",))
    return Symptom(
        kind="memory",
        identity=identity,
        summary=sentence(failure.thread or 0, action, place, end + extent + caller),
        place=place,
        traces=(failure, *history),
        action=action,
        address=access.address if access else seen.address,
        variable=name,
    )


def _through(frames: tuple[Location, ...]) -> str:
    """Names the helper, if any, that the responsible line has called."""
    release = responsible(frames)
    helpers = [each for each in takewhile(lambda each: each is not release, frames) if each.own]
    return f" (through {helpers[-1].name})" if helpers else ""


def _is_input(allocation: tuple[Location, ...]) -> bool:
    """Whether a block is the copy of the input that the runtime passes to a harness."""
    callers = (frame for frame in allocation if "/memory/" not in frame.file)
    return next(callers, Location()).name == "call_harness"


def _exit_call(frames: tuple[Location, ...]) -> Location | None:
    """The user's call of `exit`, if this stack is that of a destructor which `exit` runs."""
    calls = (i for i, frame in enumerate(frames) if frame.name == "exit" and not frame.own)
    return next((frame for i in calls for frame in frames[i:] if frame.own), None)


def _bytes(count: int) -> str:
    return f"{count:,} byte{'s' * (count != 1)}"
