"""Turns a confirmed failure into a `Finding`.

A finding quotes all that reports need of the program and its source, so that it can be shown on a
machine that has neither.
"""

import dataclasses
import re
import zlib
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from muzz.executor.observation import Observation
from muzz.findings.confirm.rerun import Case
from muzz.findings.detect.differences import other_plans
from muzz.findings.detect.symptom import Symptom, Trace
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Trial
from muzz.findings.explain.critical import calm_case, find_critical
from muzz.findings.explain.timeline import Timeline
from muzz.findings.explain.weak_memory import with_weak_memory
from muzz.findings.exploring import Explorer
from muzz.findings.identifiers import id_of
from muzz.findings.model import (
    MAX_OUTPUT_CHARACTERS,
    Finding,
    Frame,
    Origin,
    Stack,
    Step,
    Thread,
    Wait,
    thread_label,
)
from muzz.findings.symbols.code import Code, innermost
from muzz.findings.symbols.numbering import Numbering
from muzz.findings.symbols.source import squeeze
from muzz.findings.symbols.symbolizer import Location
from muzz.runtime.protocol import Limit, Outcome, RunFlag

# The source pane of the HTML report shows this many lines on each side of a frame's line.
_QUOTED_AROUND = 3
# Lines this near to the bug are checksummed, which should cover the rest of its function.
_REMEMBERED_AROUND = 60
# A deadlock names the threads that have ended, in a sentence that must stay readable.
_MAX_ENDED_THREADS = 8
# The name of a C++ template's instance can run to many kilobytes.
_MAX_FUNCTION_CHARACTERS = 300
# Tracing a longer run, or one that a limit ended, would take many seconds. Its finding has the
# failure, the waits and the stacks, but not the steps that led there.
_MAX_TRACED_STEPS = 500_000
# What clang adds to a function's name for the body of one of its OpenMP directives.
_OUTLINED = re.compile(r"(?<=\w)\.omp_outlined.*")
_CUT_OFF = (Outcome.TIMEOUT, Outcome.OUT_OF_MEMORY)
_Deed = TypeVar("_Deed", Step, Wait)


def describe(
    pool: ExecutorPool, case: Case, *, thorough: bool = False, rerun: bool = True
) -> Finding:
    """Builds the finding for a case.

    With `rerun`, the case is run again to list its steps. With `thorough`, further runs look for
    the critical decision, which is one that the failure cannot do without.
    """
    calm = calm_case(pool, case) if thorough else None
    case = calm or case
    traced, symptom, points = _traced(pool, case) if rerun else (case.trial, case.symptom, ())
    seen = traced.seen
    thorough = thorough and seen.schedule is not None and len(seen.steps) > 0
    critical = find_critical(pool, traced, case, points) if thorough and not calm else []
    frames = _Frames(pool.code, symptom)
    timeline = Timeline(seen, symptom, pool.code, frames.frame, critical)
    if timeline.wanted_stacks and (again := _with_stacks(pool, traced, timeline.wanted_stacks)):
        seen, symptom = again.seen, again.symptoms[traced.symptoms.index(symptom)]
        frames = _Frames(pool.code, symptom)
        timeline = Timeline(seen, symptom, pool.code, frames.frame, critical)
    injected = (Trace("a call fails", e.thread, pool.code.stack(e.stack)) for e in seen.injections)
    stacks = tuple(
        Stack(
            trace.label,
            trace.thread,
            tuple(map(frames.frame, _without_runtime(trace.frames))),
            _is_cut(trace, seen, pool.code),
        )
        for trace in (*symptom.traces, *dict.fromkeys(injected))
    )
    switch = timeline.switch
    pivots = timeline.pivots if thorough and symptom.kind != "race" else []
    named = {stack.thread for stack in stacks} | {step.thread for step in timeline.steps}
    named |= {each for wait in timeline.waits for each in (wait.thread, wait.holder)}
    named |= {switch.target if switch else None}
    identity = replace(case.identity, surroundings=_surroundings(pool.code, symptom))
    finding = Finding(
        id=id_of(identity.key),
        kind=symptom.kind,
        summary=symptom.summary,
        place=frames.frame(symptom.place),
        identity=identity,
        origin=Origin(
            program=pool.program.path.name,
            digest=pool.program.digest,
            variant=case.trial.setup.variant,
            target=pool.target,
        ),
        input=seen.input,
        schedule=case.schedule,
        replay_rate=case.rate,
        threaded=bool(seen.result["threads"]) or len(seen.threads) > 1,
        test=pool.target.test.name if pool.target.test else symptom.test,
        variable=symptom.variable,
        stacks=stacks,
        threads=_threads(seen, named, bool(timeline.waits), frames),
        steps=timeline.steps,
        total_steps=int(seen.result["steps"]),
        waits=timeline.waits,
        switch=switch,
        calm=bool(calm) or not (case.schedule is None or case.schedule.decisions),
        always=_always(pool, case) if thorough and symptom.kind == "failure" else None,
        stall_ns=0 if symptom.kind == "hang" else seen.stall_ns,
        pivots=tuple(pivots),
        suppression=_suppression(symptom),
        root=frames.root,
        sources=frames.sources,
        output=seen.output[-MAX_OUTPUT_CHARACTERS:].decode(errors="replace"),
    )
    run = dataclasses.replace(traced, seen=seen)
    return with_weak_memory(pool, _numbered(finding), run, thorough)


def _numbered(finding: Finding) -> Finding:
    """Settles which of a finding's locks need a number."""
    switch = finding.switch
    told: list[Step | Wait] = [*finding.waits, *(step for step in finding.steps if step.key)]
    main = [finding.summary, *(text for each in told for text in (each.action, *each.locks))]
    main += (switch.text, *switch.others) if switch else ()
    context = (text for step in finding.steps for text in (step.action, *step.locks))
    number = Numbering(main, context)

    def deed(each: _Deed) -> _Deed:
        action, variable = number(each.action), number(each.variable)
        return replace(each, action=action, variable=variable, locks=tuple(map(number, each.locks)))

    if switch:
        switch = replace(switch, text=number(switch.text), others=tuple(map(number, switch.others)))
    return replace(
        finding,
        summary=number(finding.summary),
        variable=number(finding.variable),
        stacks=tuple(replace(each, label=number(each.label)) for each in finding.stacks),
        steps=tuple(map(deed, finding.steps)),
        waits=tuple(map(deed, finding.waits)),
        switch=switch,
    )


def _always(pool: ExecutorPool, case: Case) -> int:
    """See `Finding.always`."""
    seen = case.trial.seen
    if case.schedule is None or case.trial.compared:
        return 0
    if not seen.result["threads"]:
        return 1
    points = Explorer(pool, FIBERS, seen.input, 0).widened(case.schedule, [], case.trial)
    plans = other_plans(seen)
    trials = (pool.run(FIBERS, seen.input, points, plan) for plan in plans)
    # A run that is cut short has not passed.
    passes = (t.seen.outcome == Outcome.OK and not t.showing(case.identity) for t in trials)
    return 0 if any(passes) else len(plans)


def checksum(line: str) -> str:
    """The checksum of a source line, in the form that `Identity.surroundings` stores."""
    return f"{zlib.crc32(squeeze(line).encode(errors='replace')):08x}"


class _Frames:
    """Turns locations into frames, and quotes the source around each."""

    def __init__(self, code: Code, symptom: Symptom) -> None:
        self.code = code
        own = [frame.file for trace in symptom.traces for frame in trace.frames if frame.own]
        self.root = code.root([*filter(None, [symptom.place.file]), *own])
        self.sources: dict[str, dict[int, str]] = {}

    def frame(self, place: Location) -> Frame:
        file = place.file
        if self.root and not place.folded and Path(file).is_relative_to(self.root):
            file = str(Path(file).relative_to(self.root))
        if place.own and place.line:
            last = min(place.line + _QUOTED_AROUND, len(self.code.sources.lines(place.file)))
            for number in range(max(place.line - _QUOTED_AROUND, 1), last + 1):
                self.sources.setdefault(file, {})[number] = self.code.sources.line(
                    place.file, number
                )
        function = _OUTLINED.sub(" (OpenMP region)", place.function)[:_MAX_FUNCTION_CHARACTERS]
        if place.folded:
            # Where a library or muzz is installed says nothing, and differs between machines.
            return Frame(function, Path(file).name, place.line, place.module, folded=True)
        return Frame(function, file, place.line, "" if file else place.module)


def _traced(pool: ExecutorPool, case: Case) -> tuple[Trial, Symptom, tuple[str, ...]]:
    """Runs the case again with a trace, which includes plain accesses if the bug still shows.

    Also returns the accesses that were made scheduling points, even those that were not reached.
    """
    seen = case.trial.seen
    is_long = seen.outcome in _CUT_OFF or seen.result["steps"] > _MAX_TRACED_STEPS
    if case.schedule is None or is_long:
        return case.trial, case.symptom, ()
    data, setup = seen.input, case.trial.setup.adding(RunFlag.TRACE)
    functions = [trace.place.name for trace in case.symptom.traces]
    wide = Explorer(pool, setup, data, 0).widened(case.schedule, functions, case.trial)
    for schedule in dict.fromkeys([wide, case.schedule]):
        trial = pool.run(setup, data, schedule)
        # More points can shift a time slice, and the steps must be those of the stored schedule.
        made = trial.seen.schedule
        if schedule != case.schedule and made and made.preemptions != schedule.preemptions:
            continue
        if symptom := trial.repeating(case.symptom, case.symptom.kind):
            return trial, symptom, schedule.sites
    return case.trial, case.symptom, ()


def _with_stacks(pool: ExecutorPool, traced: Trial, steps: set[int]) -> Trial | None:
    """A traced run once more, with the stacks of these steps, unless it goes another way."""
    seen, wanted = traced.seen, tuple(sorted(steps)[-Limit.MAX_STEP_STACKS :])
    if seen.schedule is None or not traced.setup.flags & RunFlag.TRACE:
        return None
    setup = dataclasses.replace(traced.setup, stack_steps=wanted)
    again = pool.run(setup, seen.input, seen.schedule)
    identities = [[each.identity for each in run.symptoms] for run in (traced, again)]
    is_same = np.array_equal(again.seen.steps["site"], seen.steps["site"])
    return again if is_same and identities[0] == identities[1] else None


def _without_runtime(frames: tuple[Location, ...]) -> list[Location]:
    """Of muzz's own frames, only those that the program called mean anything to its author."""
    return [
        frame
        for frame, caller in zip(frames, (*frames[1:], None), strict=False)
        if not frame.in_runtime
        or (caller and caller.file and not caller.in_runtime and "muzz_" not in frame.name)
    ]


def _is_cut(trace: Trace, seen: Observation, code: Code) -> bool:
    """Whether a stack is one of those that filled all the room that a run has for one."""
    stacks = [each.stack for each in seen.survivors] + [each.stack for each in seen.faults]
    full = (code.stack(stack) for stack in stacks if len(stack) >= Limit.MAX_FRAMES)
    return any(frames[1:] == trace.frames[1 - len(frames) :] for frames in full)


def _suppression(symptom: Symptom) -> str:
    """The narrowest rule, in ThreadSanitizer's format, that hides a race."""
    if symptom.kind != "race":
        return ""
    if symptom.symbol:
        return f"race:^{symptom.symbol}$"
    # The function that writes takes part in every race on the variable.
    accesses = [trace for trace in symptom.traces[:2] if trace.place.own]
    writer = min(accesses, key=lambda trace: "read" in trace.label, default=None)
    return f"race_top:^{writer.place.function}$" if writer else ""


def _threads(
    seen: Observation, named: set[int | None], with_ended: bool, frames: _Frames
) -> tuple[Thread, ...]:
    ended = [number for number, thread in enumerate(seen.threads) if thread.ended and with_ended]
    threads = []
    for number in sorted({n for n in named if n is not None} | set(ended[-_MAX_ENDED_THREADS:])):
        name = thread_label(number)
        if number >= len(seen.threads):
            threads.append(Thread(number=number, path="", name=name))
            continue
        thread = seen.threads[number]
        routine = innermost(frames.code.stack([thread.routine] if thread.routine else [])[::-1])
        birthplace = frames.code.site(thread.created_at)
        threads.append(
            Thread(
                number=number,
                path=thread.path,
                name=f"{name} ({routine.name})" if number and routine.name else name,
                created_at=frames.frame(birthplace) if birthplace.line else None,
                ended=thread.ended,
            )
        )
    return tuple(threads)


def _surroundings(code: Code, symptom: Symptom) -> str:
    sums = {
        checksum(code.sources.line(place.file, number))
        for place in symptom.places
        for number in range(place.line - _REMEMBERED_AROUND, place.line + _REMEMBERED_AROUND)
    }
    return " ".join(sorted(sums - {checksum("")}))
