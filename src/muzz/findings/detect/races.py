"""Builds the symptom of a data race, from our detector's witness or ThreadSanitizer's report."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import dropwhile
from typing import NamedTuple

from muzz.executor.observation import Address, Observation, Race, RacingAccess, Suspect, WeakLink
from muzz.findings.detect.grouping import (
    access_mark,
    call_marks,
    field_marks,
    freed_mark,
    global_mark,
    grouping_marks,
    use_mark,
)
from muzz.findings.detect.sanitizers import Access, Report, Section
from muzz.findings.detect.symptom import Symptom, Trace, identify, within
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code, innermost, library_callee, responsible
from muzz.findings.symbols.naming import Names
from muzz.findings.symbols.symbolizer import Location

_ALLOCATOR = re.compile(
    r"(\w*_)?(\w{0,2}alloc(array)?|memalign|c?free(_sized)?)|operator (new|delete).*"
)
_SANITIZER = re.compile(r"_*(tsan|interceptor|sanitizer)|operator (new|delete)")
_DESCRIPTOR = re.compile(r"file descriptor \d+")


class _Block(NamedTuple):
    """A block of the heap."""

    addresses: range
    allocation: Trace
    origin: Location
    """The line that stands for all blocks of its kind."""


def witnessed_symptoms(seen: Observation, code: Code) -> list[Symptom]:
    """The races that our detector has proof of. Those that blame no atomic come first."""
    sites, symptoms, met = code.program.sites, [], set()
    for race in sorted(seen.races, key=lambda race: race.link is not None):
        pair = race.first.site, race.second.site
        is_repeat = (pair, race.link is None) in met and not sites_with_callers(race, code)
        met.add((pair, race.link is None))
        if not is_repeat and not any(sites.context(each).may_race for each in pair):
            symptoms.append(witnessed_symptom(race, seen, code))
    return symptoms


def sites_with_callers(race: Race, code: Code) -> set[int]:
    """A race's sites in a primitive that is not inlined. Other callers' races have them too."""
    return {each.site for each in (race.first, race.second) if _is_in_shared_code(each, code)}


def caller_mark(suspect: Suspect, code: Code) -> str:
    """The mark of the second access of a suspect that has a stack, if it is a primitive's."""
    frames = _own_stack(suspect.stack, code)
    call = code.primitive_call(frames, None)
    return f"race|{access_mark(code, innermost(frames), call)}" if call else ""


def _is_in_shared_code(access: RacingAccess, code: Code) -> bool:
    call = code.primitive_call(code.stack(access.stack), None)
    frames = (code.stack([address]) for address in access.stack)
    return bool(call and not any(call.callee in each and call.caller in each for each in frames))


def race_symptom(report: Report, seen: Observation, code: Code) -> Symptom | None:
    """The race in a report, unless a library's unseen synchronisation may account for it."""
    sections = [each for each in report.sections if each.access][:2]
    if len(sections) < 2:
        return None
    later, earlier = (access_trace(each, code) for each in sections)
    if _may_be_ordered_unseen(earlier, later):
        return None
    block, name = None, ""
    if location := report.section("Location is "):
        if addresses := location.block:
            allocation = Trace("allocated", location.thread, code.stack(location.frames))
            block = _Block(addresses, allocation, responsible(allocation.frames))
        elif descriptor := _DESCRIPTOR.search(location.title):
            name = descriptor[0]
    symptom = _symptom(earlier, later, seen, code, block=block, name=name)
    # Helgrind also watches our runtime, whose variables are none of the program's business.
    return None if symptom.symbol.lstrip("_").startswith("muzz_") else symptom


def access_trace(section: Section, code: Code) -> Trace:
    """The stack of one access in a sanitizer's report."""
    assert section.access
    return _trace(section.access, section.thread, code.stack(section.frames))


def _trace(access: Access, thread: int | None, frames: tuple[Location, ...]) -> Trace:
    trace = Trace("", thread, frames, access)
    verb = "free" if access_verb(trace) == "frees" else access.verb
    return replace(trace, label=f"{verb} of {access.size} byte{'s' * (access.size != 1)}")


def witnessed_symptom(race: Race, seen: Observation, code: Code) -> Symptom:
    """One race that our detector has proof of."""
    first, second = (_witnessed_trace(each, code) for each in (race.first, race.second))
    block = None
    if race.allocation_site:
        origin, event = code.site(race.allocation_site), race.allocated
        thread, frames = (
            (event.thread, _own_stack(event.stack, code)) if event else (None, (origin,))
        )
        block = _Block(race.extent, Trace("allocated", thread, frames), origin)
    # To shared code, `hits.n` and `refs.n` of one block are both `Counter.n`. Offsets part them.
    offset = max(race.first.address, race.second.address) - race.extent.start if block else 0
    naming = {e.site: offset * _is_in_shared_code(e, code) for e in (race.first, race.second)}
    symptom = _symptom(
        first, second, seen, code, block=block, link=race.link, size=len(race.extent), naming=naming
    )
    symptom = replace(symptom, sites=(race.first.site, race.second.site))
    if race.link or race.first.frees == race.second.frees:
        return symptom
    free, use = (first, second) if race.first.frees else (second, first)
    marks = freed_mark(code, responsible(free.frames)), use_mark(code, use.frames)[0]
    return replace(symptom, other_order=identify("memory", marks[:1], marks, []))


def _own_stack(addresses: tuple[Address, ...], code: Code) -> tuple[Location, ...]:
    """A stack without our own frames, but for one that the program called by name, like `free`."""
    stack = code.stack(addresses)
    frames = tuple(dropwhile(lambda frame: frame.in_runtime, stack))
    called = stack[: len(stack) - len(frames)][-1:]
    return (*called, *frames) if called and "muzz_" not in called[0].name else frames


def _witnessed_trace(access: RacingAccess, code: Code) -> Trace:
    verb = "atomic " * access.is_atomic + ("write" if access.writes else "read")
    frames = _own_stack(access.stack, code) or (code.site(access.site),)
    if access.frees:
        # A tail call may have left no frame of that name.
        frames = (Location("free"), *dropwhile(lambda frame: frame.in_runtime, frames))
    return _trace(Access(verb, access.size, access.address), access.thread, frames)


def _symptom(
    earlier: Trace,
    later: Trace,
    seen: Observation,
    code: Code,
    *,
    block: _Block | None = None,
    link: WeakLink | None = None,
    name: str = "",
    size: int = 0,
    naming: Mapping[int, int] | None = None,
) -> Symptom:
    """`size` is that of the variable, where the symbol table counts its redzone too.

    `naming` is for `field_marks`.
    """
    assert earlier.access and later.access
    address = max(earlier.access.address, later.access.address)
    places = _, later_place = _blamed(earlier), _blamed(later)
    traces, symbol = [earlier, later], code.variable(address, seen)
    calls = [code.primitive_call(trace.frames, symbol) for trace in traces]
    key = [access_mark(code, *each) for each in zip(places, calls, strict=True)]
    # One line, such as a call of `exit`, can free blocks that have nothing else in common.
    marks = [m for m, each in zip(key, traces, strict=True) if not (block and _is_allocation(each))]
    for one, other, call in zip(traces, traces[::-1], calls, strict=True):
        if one.access and one.access.verb == "write":
            marks += grouping_marks(code, one.place, other.place, call)
        marks += call_marks(code, call) if call else []

    # What is freed is often much more than what the two have in common.
    spelt = (accessed_by(each, seen, code) for each in sorted((earlier, later), key=_is_allocation))
    name = name or next(filter(None, spelt), "")
    fields = (
        []
        if symbol
        else field_marks(code, naming or {}, address, block.origin if block else Location())
    )
    marks += fields
    if symbol:
        marks.append(global_mark(code, symbol, [*earlier.frames, *later.frames]))
        if (size or symbol.size) <= max(earlier.access.size, later.access.size):
            # Whichever pair of accesses shows first, the id is then the same.
            key = [marks[-1]]
    elif block:
        traces.append(block.allocation)
        origin = f"{code.sources.anchor(block.origin)}[{len(block.addresses)}]"
        if block.origin.helper:
            origin += f"@{block.addresses.start:#x}"  # An `xmalloc` makes blocks of every kind.
        elif fields and block.origin.own and not any(map(_is_allocation, (earlier, later))):
            key = fields[:1]  # As for a global, this keeps the id the same.
        marks.append(f"{origin}+{address - block.addresses.start}")
        if _is_allocation(earlier) or _is_allocation(later):
            marks.append(f"lifetime:{origin}")

    ending = "with nothing to order the two"
    if link:
        ending, weak_ends = _blame(link, seen, code)
        traces += weak_ends
        # All the data that one weak atomic fails to publish is one bug.
        marks += (f"weak:{code.sources.fine_anchor(end.place)}" for end in weak_ends)
    first, second = (f"{thread_label(t.thread or 0)} {access_verb(t)}" for t in (earlier, later))
    elsewhere, here = (code.within(c) or within(p) for p, c in zip(places, calls, strict=True))
    elsewhere = "" if elsewhere == here else elsewhere
    later_name = accessed_by(later, seen, code)
    alike = later_name in ("", name) or _is_allocation(earlier) or _is_allocation(later)
    it = "it" if alike else f"the same memory as {later_name}"
    first += " the memory of" if name and _is_allocation(earlier) else ""
    shown = name if _is_allocation(earlier) else name_at(earlier, later, seen, code) or name
    return Symptom(
        kind="race",
        identity=identify("race", key, marks, places),
        summary=f"{first} {shown or 'memory'}{elsewhere} and {second} {it}{here}, {ending}.",
        place=later_place,
        traces=tuple(traces),
        address=address,
        variable=name,
        symbol=symbol.name if symbol else "",
        link=link,
    )


def _blamed(trace: Trace) -> Location:
    """An access's line. If a helper frees or locks there, that is its caller's."""
    is_call = _is_allocation(trace) or trace.is_threading_call
    return responsible(trace.frames) if is_call else trace.place


def _blame(link: WeakLink, seen: Observation, code: Code) -> tuple[str, list[Trace]]:
    """The words for an atomic that is too weak, and the places where it has to be stronger."""
    ends = [
        (code.site(site), noun, lack)
        for site, is_weak, noun, lack in (
            (link.store_site, link.store_is_weak, "store", "does not release"),
            (link.load_site, link.load_is_weak, "load", "does not acquire"),
        )
        if is_weak
    ]
    names = (
        Names(code, seen).memory(0, code.site(site), writes=site == link.store_site)
        for site in (link.store_site, link.load_site)
    )
    atomic = next((f"the atomic {name}" for name in names if name), "an atomic")
    faults = " and ".join(f"its {noun} at {code.cite(place)} {lack}" for place, noun, lack in ends)
    traces = [Trace(f"atomic {noun} that {lack}", None, (place,)) for place, noun, lack in ends]
    return f"and {atomic} is too weak to order the two: {faults}", traces


def accessed_by(trace: Trace, seen: Observation, code: Code) -> str:
    """What the source calls the memory of an access."""
    names, access = Names(code, seen), trace.access
    assert access
    if _is_allocation(trace):
        return names.freed(trace.place) if access_verb(trace) == "frees" else ""
    if trace.is_threading_call:
        return names.object(access.address, trace.place)
    writes = "write" in access.verb
    size, callee = access.size, library_callee(trace.frames)
    return names.memory(access.address, trace.place, writes=writes, size=size, callee=callee)


def name_at(trace: Trace, other: Trace, seen: Observation, code: Code) -> str:
    """As `accessed_by`, but where its line hides an access, it goes by the `other` of a race."""
    if (name := accessed_by(trace, seen, code)) or access_verb(trace) == "frees":
        return name
    name = accessed_by(other, seen, code)
    # A lock has a number to go by, and what is freed is more than one variable.
    is_plain = not (other.is_threading_call or _is_allocation(other))
    return Names(code, seen).borrowed(name, other.place, trace.place) if is_plain else name


def access_verb(trace: Trace) -> str:
    """Such as "reads", "atomically writes" or "frees"."""
    assert trace.access
    if _is_allocation(trace):
        return "frees" if re.search("free|delete", trace.frames[0].name) else "allocates"
    if trace.is_threading_call:
        return "destroys" if trace.access.verb == "write" else "uses"
    return trace.access.verb.replace("atomic", "atomically") + "s"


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
    return any(not frame.own and _ALLOCATOR.fullmatch(frame.name) for frame in top)
