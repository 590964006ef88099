"""Determinism: a recorded run must repeat step for step, on fibers and on real threads."""

from pathlib import Path

import numpy as np

from benchmarks.fuzzers import run_muzz, scratch_folder
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build
from benchmarks.targets.catalogue import Target
from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.observation import Observation
from muzz.executor.target import Target as Launch
from muzz.runtime.protocol import Threading
from muzz.schedule.plan import random_plans

WAYS = {"Fibers": Threading.FIBERS, "Real threads": Threading.REAL}


def measure(targets: list[Target], seconds: int, samples: int) -> Result:
    columns = ["Target", "Inputs", "Distinct runs", *WAYS, "Findings", "Unconfirmed"]
    result = Result("repeat", "Runs that repeat step for step", columns)
    for target in targets:
        with scratch_folder() as folder:
            trial = run_muzz(target, folder, seconds, seed=1)
            distinct, repeated = _sample(target, sorted(trial.corpus), folder, samples)
        for finding in (*trial.report["findings"], *trial.report["unconfirmed_failures"]):
            print(f"{finding['id']} at {finding['file']}:{finding['line']}: {finding['summary']}")
        found = (len(trial.report[part]) for part in ("findings", "unconfirmed_failures"))
        counts = (f"{count}/{samples}" for count in repeated)
        result.add(target.name, len(trial.corpus), distinct, *counts, *found)
    result.notes.append(f"Random schedules, on the inputs that {seconds} s of search kept.")
    return result


def _sample(
    target: Target, corpus: list[Path], folder: Path, samples: int
) -> tuple[int, list[int]]:
    """How many different runs were sampled, and how many samples repeated in each way."""
    path, *arguments = build(target, compilers.muzz())
    program, launch = prepare(path), Launch(arguments=tuple(arguments), directory=str(folder))
    rng = np.random.default_rng(1)
    with Executor(program, "fast", launch) as recorder:
        recorded = [
            recorder.observe(corpus[rng.integers(len(corpus))].read_bytes(), plan=plan)
            for plan in random_plans(rng, samples)
        ]
    repeated = []
    for threading in WAYS.values():
        # In a new process and the opposite order, so that what one run leaves behind would show.
        with Executor(program, "fast", launch, threading) as player:
            repeated.append(sum(_repeats(run, player) for run in reversed(recorded)))
    return len({_steps(run) for run in recorded}), repeated


def _repeats(run: Observation, player: Executor) -> bool:
    again = player.observe(run.input, run.schedule)
    return run.schedule is not None and not again.diverged and _steps(again) == _steps(run)


def _steps(run: Observation) -> tuple[int, ...]:
    return run.outcome, run.code, int(run.result["steps"]), int(run.result["order"])
