"""Replays a failing run under gdb."""

import shutil
import signal
from importlib import resources

from muzz.errors import MuzzError
from muzz.findings.confirm.rerun import Case
from muzz.findings.detect.diagnosis import report_symptom
from muzz.findings.detect.races import witnessed_symptom
from muzz.findings.detect.sanitizers import parse_reports
from muzz.findings.executor_pool import ExecutorPool, Setup
from muzz.runtime.protocol import PairKind, Threading


def find_gdb() -> str:
    """The debugger's path."""
    gdb = shutil.which("gdb")
    if gdb is None:
        raise MuzzError("--gdb needs gdb, which is not on PATH. Run `sudo apt-get install gdb`.")
    return gdb


def debug(pool: ExecutorPool, case: Case, *, at_switches: bool) -> None:
    """Hands the terminal to gdb, which runs up to the failure or the first switch."""
    threading = Threading.REAL if case.schedule else Threading.KERNEL
    executor = pool.executor(Setup(case.trial.setup.variant, threading))
    function, skipped = _stop(pool, case)
    culprit = case.symptom.stuck[0].survivor.thread if case.symptom.stuck else -1
    with resources.as_file(resources.files("muzz.findings.replay") / "stops.gdb") as script:
        gdb = [
            *(find_gdb(), "-q", "-iex", "set debuginfod enabled off"),
            *("-ex", f'set $muzz_failure = "{function}"', "-ex", f"set $muzz_skipped = {skipped}"),
            *("-ex", f"set $muzz_thread = {culprit}", "-x", str(script)),
            *("-ex", f"set muzz-switches {'on' if at_switches else 'off'}", "-ex", "run", "--args"),
        ]
        # Ctrl-C is for gdb. A handler, unlike SIG_IGN, is not inherited.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            data, flags = case.trial.seen.input, case.trial.setup.flags
            with executor.direct(data, case.schedule, gdb, flags) as launch:
                launch.start().wait()
        finally:
            signal.signal(signal.SIGINT, before)


def _stop(pool: ExecutorPool, case: Case) -> tuple[str, int]:
    """The function that is called at the failure, and how often it is called before."""
    seen, symptom = case.trial.seen, case.symptom
    for index, report in enumerate(parse_reports(seen.report)):
        if report_symptom(report, seen, pool.code) == symptom:
            return (
                "__asan_on_error" if report.sanitizer == "Address" else "__tsan_on_report"
            ), index
    for index, race in enumerate(seen.races):
        if witnessed_symptom(race, seen, pool.code) == symptom:
            return "muzz_on_race", index
    last = symptom.step if symptom.step is not None else seen.result["steps"] + 1
    stopping = (PairKind.MISUSE, PairKind.UNDEFINED)
    return "muzz_on_failure", sum(f.kind in stopping and f.step < last for f in seen.faults)
