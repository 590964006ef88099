"""Everything that went wrong in one recorded run."""

from dataclasses import replace

from muzz.build.variants import SANITIZED
from muzz.executor.observation import Fault, Observation
from muzz.findings.detect.failed_tests import abandoned_at, failure_symptoms
from muzz.findings.detect.failures import (
    crash_symptom,
    fault_symptom,
    leaves_bad_alloc_uncaught,
)
from muzz.findings.detect.lock_order import lock_order_symptoms
from muzz.findings.detect.memory import (
    leak_symptom,
    memory_symptom,
    out_of_memory_symptom,
    reported_symptom,
)
from muzz.findings.detect.races import race_symptom, witnessed_symptoms
from muzz.findings.detect.sanitizers import Report, parse_reports
from muzz.findings.detect.stuck import Standstill
from muzz.findings.detect.symptom import Symptom
from muzz.findings.detect.undefined import undefined_symptom
from muzz.findings.symbols.code import Code
from muzz.runtime.protocol import Outcome, PairKind

# AddressSanitizer also reports fatal signals and failed allocations, which are no invalid accesses.
# These are the words with which such reports begin.
_NO_INVALID_ACCESS = ("SEGV", "BUS", "FPE", "ILL", "ABRT", "stack-overflow", "requested", "allocat")


def diagnose(seen: Observation, code: Code) -> list[Symptom]:
    """A run's symptoms, with the one that ended it, if any, first."""
    failures = failure_symptoms(seen, code)
    if (end := abandoned_at(failures, seen, code)) is not None:
        # The case is torn down while its threads still work, so all that follows is the aftermath.
        races = tuple(each for each in seen.races if each.step <= end)
        faults = tuple(each for each in seen.faults if each.step < end)
        return [*failures, *_survived(replace(seen, races=races, faults=faults, report=""), code)]
    symptoms = [*failures, *_survived(seen, code)]
    if seen.outcome == Outcome.CRASH:
        # A framework catches what a test throws on the main thread, so this one is its own.
        in_framework = code.program.framework and not seen.failing_thread
        if not (in_framework and leaves_bad_alloc_uncaught(seen)):
            symptoms.insert(0, crash_symptom(seen, code))
    elif seen.invalid_use:
        symptoms.insert(0, memory_symptom(seen.invalid_use, seen, code))
    elif seen.outcome == Outcome.DEADLOCK:
        symptoms.insert(0, Standstill(seen, code).deadlock())
    elif seen.outcome in (Outcome.LIVELOCK, Outcome.TIMEOUT):
        symptoms.insert(0, Standstill(seen, code).hang())
    elif seen.outcome == Outcome.OUT_OF_MEMORY and seen.variant not in SANITIZED:
        symptoms.insert(0, out_of_memory_symptom(seen, code))
    if seen.in_child and symptoms:
        summary = f"{symptoms[0].summary} That is in a child process, which the program forked."
        symptoms[0] = replace(symptoms[0], summary=summary)
    return symptoms


def _survived(seen: Observation, code: Code) -> list[Symptom]:
    """What a sanitizer has reported, and the symptoms after which a run goes on."""
    reported = (report_symptom(each, seen, code) for each in parse_reports(seen.report))
    return [
        *filter(None, reported),
        *witnessed_symptoms(seen, code),
        *lock_order_symptoms(seen, code),
        *filter(None, (_fault_symptom(fault, seen, code) for fault in seen.faults)),
    ]


def _fault_symptom(fault: Fault, seen: Observation, code: Code) -> Symptom | None:
    if fault.kind == PairKind.UNDEFINED:
        return undefined_symptom(fault, code)
    if fault.kind == PairKind.LOST_BLOCK:
        return leak_symptom(fault, code)
    return fault_symptom(fault, seen, code)


def report_symptom(report: Report, seen: Observation, code: Code) -> Symptom | None:
    """What one of a sanitizer's reports shows, if it is a bug of a kind that we report."""
    if report.error.startswith("data race"):
        return race_symptom(report, seen, code)
    invalid = report.sanitizer == "Address" and not report.error.startswith(_NO_INVALID_ACCESS)
    if invalid or report.error == "heap-use-after-free":
        return reported_symptom(report, seen, code)
    return None
