"""Checked runs a second beside the peers with ASan and TSan, and the time to a rare error."""

from dataclasses import replace
from statistics import geometric_mean, median

from benchmarks.fuzzers import PEERS, Trial, peers_for, run_muzz, scratch_folder
from benchmarks.real.speed import threaded_rate, trials_of
from benchmarks.results import Result
from benchmarks.targets.catalogue import REAL, SMALL, Target

ERRORS = [
    *("heap_overflow", "stack_overflow", "global_overflow"),
    *("use_after_free", "use_after_scope", "use_after_return", "dead_stack", "bad_free"),
    *("memory_call", "string_call", "io_call", "race"),
]
"""The kinds of error in harnesses/rare_error.c."""

_CHECKS = {"memory": ("address", "ASan"), "race": ("thread", "TSan")}


def measure_speed(targets: list[Target], seconds: int, trials: int) -> list[Result]:
    # A machine's speed drifts, so all the trials of one target are made together.
    done = {
        (target, fuzzer, sanitizer): trials_of(fuzzer, target, seconds, trials, sanitizer)
        for target in targets
        for fuzzer, sanitizer in (
            ("muzz", ""),
            *((peer, each) for each, _ in _CHECKS.values() for peer in peers_for(target)),
        )
    }
    results = []
    for check, (sanitizer, short) in _CHECKS.items():
        names = {peer: f"{name}, {short}" for peer, name in PEERS.items()}
        columns = ["Target", "muzz", *names.values(), "Ratio to the fastest"]
        title = f"Threaded runs a second with {check} checks"
        result = Result(f"checked-{check}", title, columns, axis="checked runs a second")
        ratios = {}
        for target in targets:
            rate = median(_checked_rate(trial, check) for trial in done[target, "muzz", ""])
            theirs = {
                names[peer]: threaded_rate(done[target, peer, sanitizer])
                for peer in peers_for(target)
            }
            ratios[target] = rate / max(theirs.values())
            for name, value in {"muzz": rate, **theirs}.items():
                result.plot(name, target.name, value)
            result.add(target.name, rate, *map(theirs.get, names.values()), ratios[target])
        if real := [ratio for target, ratio in ratios.items() if target in REAL]:
            mean = geometric_mean(real)
            result.notes.append(
                f"Geometric mean of the ratio over {len(real)} real targets: {mean:.1f}."
            )
        result.notes.append(f"Medians of {trials} trials of {seconds} s.")
        results.append(result)
    return results


def _checked_rate(trial: Trial, check: str) -> float:
    """Each run that lacked the check is taken to be one that started a thread."""
    unchecked = trial.runs - trial.report["checked_runs"][check]
    return (trial.threaded_runs - unchecked) / trial.seconds


def measure_rare(errors: list[str], seconds: int, trials: int) -> Result:
    columns = ["Error", "Found", "Median runs", "Median seconds", "Most seconds"]
    result = Result("rare", "An error that one input in 30,000 makes", columns)
    for error in errors:
        target = replace(SMALL, name=f"rare-{error}", harness=("rare_error.c", f"-DERROR={error}"))
        found = []
        for seed in range(1, trials + 1):
            with scratch_folder() as folder:
                report = run_muzz(target, folder, seconds, seed, ["--stop-on-finding"]).report
            kind = "race" if error == "race" else "memory"
            found += [each for each in report["findings"] if each["kind"] == kind][:1]
        runs, times = ([each[field] for each in found] for field in ("first_run", "first_seconds"))
        figures = (median(runs), median(times), max(times)) if found else (None,) * 3
        result.add(error, f"{len(found)} of {trials}", *figures)
    result.notes.append(f"Trials of at most {seconds} s.")
    return result
