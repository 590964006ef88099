"""A run that held more memory than it may."""

from muzz.executor.observation import Observation
from muzz.findings.detect.symptom import Symptom, Trace, identify, within
from muzz.findings.model import thread_label
from muzz.findings.symbols.code import Code, responsible
from muzz.findings.symbols.symbolizer import Location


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
