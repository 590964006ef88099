"""What `muzz run` says once the program has stopped: how it ended, and where each thread was."""

import signal
from collections.abc import Iterator

from muzz.executor.observation import Observation, Survivor
from muzz.findings.detect.actions import awaiting
from muzz.findings.detect.symptom import Symptom
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code, innermost
from muzz.findings.symbols.naming import Names
from muzz.findings.symbols.numbering import Numbering
from muzz.findings.symbols.symbolizer import Location
from muzz.report.terminal import Line
from muzz.report.wording import counted, duration, shorten
from muzz.runtime.protocol import Op, Outcome
from muzz.schedule.decisions import KINDS
from muzz.schedule.machine import is_of_machine

# These keep the account of a large pool within a screen or two.
_MOST_GROUPS = 24
_MOST_FRAMES = 6
_MOST_NAMED = 8


def account(
    seen: Observation, symptoms: list[Symptom], code: Code, seconds: float
) -> Iterator[Line]:
    """`seconds` is how long the run took."""
    passed = seen.outcome <= Outcome.REJECTED and not seen.code and not symptoms
    steps, threads = int(seen.result["steps"]), int(seen.result["threads"])
    yield [
        (f"{code.program.path.name} {_ending(seen)}", f"bold {'green' if passed else 'red'}"),
        f" after {duration(seconds)} and {counted(steps, 'step')}. ",
        f"It started {counted(threads, 'thread')}.",
    ]
    groups: dict[tuple[str, str, tuple[Location, ...]], list[int]] = {}
    survivors, names = {each.thread: each for each in seen.survivors}, Names(code, seen)
    for number, thread in enumerate(seen.threads):
        routine = innermost(code.stack([thread.routine] if thread.routine else [])[::-1])
        survivor = survivors.get(number)
        frames = _own_frames(survivor, code) if survivor else ()
        doing = _doing(survivor, seen, code, names) if survivor else "ended"
        doing = doing if survivor or thread.ended else "was running"
        groups.setdefault((routine.name if number else "", doing, frames), []).append(number)
    shown = Numbering([*(each.summary for each in symptoms), *(doing for _, doing, _ in groups)])
    for symptom in symptoms:
        yield ["  ", (symptom.kind, "bold red"), f"{_at(symptom.place)}: {shown(symptom.summary)}"]
    yield from _choices(seen, code)
    yield []
    for (name, doing, frames), numbers in list(groups.items())[:_MOST_GROUPS]:
        yield ["  ", (_labels(numbers), "bold"), f" ({name})" * bool(name), f": {shown(doing)}"]
        for frame in frames:
            yield [f"      {frame.name}", (_at(frame), "dim")]
    if len(groups) > _MOST_GROUPS:
        rest = sum(map(len, list(groups.values())[_MOST_GROUPS:]))
        yield [(f"  and {counted(rest, 'more thread')}", "dim")]


def _choices(seen: Observation, code: Code) -> Iterator[Line]:
    """What was unusual about the machine, and which calls failed."""
    numbers = {thread.path: number for number, thread in enumerate(seen.threads)}
    decisions = seen.schedule.decisions if seen.schedule else ()
    for each in [each for each in decisions if KINDS[each.kind].injected or is_of_machine(each)]:
        kind, site = KINDS[each.kind], code.program.sites.find(each.site) or 0
        call = code.program.sites[site].name or "a call"
        words = kind.step.format(value=kind.shown(each.value), call=call)
        yield [f"  {thread_label(numbers[each.thread])} {words}", (_at(code.site(site)), "dim")]


def _ending(seen: Observation) -> str:
    if seen.outcome == Outcome.OK:
        return f"exited with status {seen.code}"
    if seen.outcome == Outcome.CRASH:
        return f"was killed by signal {seen.code} ({signal.strsignal(seen.code)})"
    endings: dict[int, str] = {
        Outcome.REJECTED: "rejected its input",
        Outcome.MEMORY: "made a memory error",
        Outcome.DEADLOCK: "deadlocked",
        Outcome.LIVELOCK: "was getting nowhere, and was stopped",
        Outcome.TIMEOUT: "reached the time limit (-t), and was stopped",
        Outcome.OUT_OF_MEMORY: "reached the memory limit (-m), and was stopped",
        Outcome.SERVING: f"was only waiting for clients, in {seen.message}, and was stopped",
        Outcome.UNCONTROLLED: f"was stopped, since muzz cannot control {seen.message},",
    }
    return endings.get(seen.outcome, f"was stopped ({seen.message or 'it was killed'})")


def _doing(survivor: Survivor, seen: Observation, code: Code, names: Names) -> str:
    if not survivor.waiting:
        if survivor.thread != seen.failing_thread:
            return "was ready to run"
        return "ended the run" if seen.outcome <= Outcome.MEMORY else "was running"
    if survivor.op == Op.IO:
        name = names.system_call(survivor.site, survivor.stack)
    else:
        place = code.place_of(survivor.site, survivor.stack)
        name = names.object(survivor.object, place, survivor.op, survivor.thread)
    wait = awaiting(survivor.op, survivor.object, name)
    if survivor.holder is not None and thread_label(survivor.holder) not in wait:
        wait += f", which {thread_label(survivor.holder)} holds"
    return wait + ", with a timeout" * survivor.timed


def _own_frames(survivor: Survivor, code: Code) -> tuple[Location, ...]:
    return tuple(frame for frame in code.stack(survivor.stack) if frame.own)[:_MOST_FRAMES]


def _labels(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _MOST_NAMED:,} more" if len(numbers) > _MOST_NAMED else ""
    return ", ".join(map(thread_label, numbers[:_MOST_NAMED])) + more


def _at(place: Location) -> str:
    return f" at {shorten(place.file)}:{place.line}" if place.line else ""
