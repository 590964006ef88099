"""Data races, from ThreadSanitizer's reports."""

import re

from muzz.executor.observation import Observation
from muzz.findings.detect.publication import grouping_marks
from muzz.findings.detect.sanitizers import Report, Section
from muzz.findings.detect.symptom import Symptom, Trace, identify, within
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code, responsible
from muzz.findings.symbols.symbolizer import Global

_ALLOCATOR = re.compile(r"alloc|memalign|free$|^operator (new|delete)")
_SANITIZER = re.compile(r"_*(tsan|interceptor|sanitizer)|operator (new|delete)")
_DESCRIPTOR = re.compile(r"file descriptor \d+")


def race_symptom(report: Report, seen: Observation, code: Code) -> Symptom | None:
    """The race in a report, unless a library's unseen synchronisation may account for it."""
    sections = [each for each in report.sections if each.access][:2]
    if len(sections) < 2:
        return None
    later, earlier = (access_trace(each, code) for each in sections)
    if _may_be_ordered_unseen(earlier, later):
        return None
    assert earlier.access and later.access
    address = max(earlier.access.address, later.access.address)
    places = earlier.place, later.place
    accesses = [code.sources.fine_anchor(place) for place in places]
    traces, marks, key = [earlier, later], [*accesses], accesses

    for one, other in ((earlier, later), (later, earlier)):
        if one.access and one.access.verb == "write":
            marks += grouping_marks(code, one.place, other.place)

    spelt = [
        name for t in (later, earlier) if not _is_allocation(t) and (name := accessed_by(t, code))
    ]
    name = spelt[0] if spelt else ""
    symbol = code.variable(address, seen)
    location = report.section("Location is ")
    if symbol:
        marks.append(f"{symbol.name}+{symbol.offset}")
        if symbol.size <= max(earlier.access.size, later.access.size):
            # Whichever pair of accesses shows first, the id is then the same.
            key, name = [marks[-1]], display_name(symbol)
        name = name or display_name(symbol)
    elif location and (block := location.block):
        birth = Trace("allocated", location.thread, code.stack(location.frames))
        traces.append(birth)
        origin = code.sources.anchor(responsible(birth.frames))
        marks.append(f"{origin}[{len(block)}]+{address - block.start}")
        if _is_allocation(earlier) or _is_allocation(later):
            marks.append(f"lifetime:{origin}[{len(block)}]")
    elif location and (descriptor := _DESCRIPTOR.search(location.title)):
        name = descriptor[0]

    first, second = (f"{thread_label(t.thread or 0)} {access_verb(t)}" for t in (earlier, later))
    elsewhere = within(earlier.place) if earlier.place.name != later.place.name else ""
    return Symptom(
        kind="race",
        identity=identify("race", key, marks, places),
        summary=f"{first} {name or 'memory'}{elsewhere} and {second} it{within(later.place)}, "
        "with nothing to order the two.",
        place=later.place,
        traces=tuple(traces),
        address=address,
        variable=name,
        symbol=symbol.name if symbol else "",
    )


def access_trace(section: Section, code: Code) -> Trace:
    """The stack of one access in a sanitizer's report."""
    access = section.access
    assert access
    label = f"{access.verb} of {access.size} byte{'s' * (access.size != 1)}"
    return Trace(label, section.thread, code.stack(section.frames), access)


def accessed_by(trace: Trace, code: Code) -> str:
    """What the source calls the memory of an access."""
    if _is_allocation(trace):
        return code.sources.operand(trace.place) if access_verb(trace) == "frees" else ""
    return code.sources.accessed(trace.place)


def access_verb(trace: Trace) -> str:
    """Such as "reads", "atomically writes" or "frees"."""
    assert trace.access
    if _is_allocation(trace):
        return "frees" if re.search("free|delete", trace.frames[0].name) else "allocates"
    return trace.access.verb.replace("atomic", "atomically") + "s"


def display_name(symbol: Global) -> str:
    """A variable's name without its scope, or what the compiler added to it."""
    parts = re.split(r"::|\.", symbol.name)
    return next((part for part in reversed(parts) if not part.isdigit()), symbol.name)


def _may_be_ordered_unseen(*traces: Trace) -> bool:
    """ThreadSanitizer sees an uninstrumented library's calls of memcpy, but not its atomics.

    What such a library copies on the user's behalf still races with the user's own accesses.
    What it allocates and frees, or does on a thread of its own, it guards by its own means.
    """
    foreign = [trace for trace in traces if _is_foreign(trace)]
    return len(foreign) == len(traces) or any(
        _is_allocation(trace) or not any(frame.own and not frame.module for frame in trace.frames)
        for trace in foreign
    )


def _is_foreign(trace: Trace) -> bool:
    for depth, frame in enumerate(trace.frames):
        in_runtime = "muzz/runtime/" in frame.file or "compiler-rt/" in frame.file
        intercepts = not frame.file and (depth == 0 or _SANITIZER.match(frame.function))
        if not in_runtime and not intercepts:
            # Strings are compiled into the C++ library, and have no synchronisation at all.
            return (bool(frame.module) or not frame.file) and "basic_string<" not in frame.function
    return True


def _is_allocation(trace: Trace) -> bool:
    top = trace.frames[:1]
    return any(not frame.own and _ALLOCATOR.search(frame.name) for frame in top)
