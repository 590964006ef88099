"""Runs the exhaustive search on an executor, without a campaign around it."""

import numpy as np

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome, PairKind
from muzz.search.exhaustive.batches import fill_batch, finish_batch, match_points
from muzz.search.exhaustive.layout import Bound, Escape
from muzz.search.exhaustive.proof import Progress, Proof
from muzz.search.schedules.sharing import Sharing

STUCK = -1
"""The outcome of a deadlock or a livelock."""


def run_batch(executor, task, most=Bound.BATCH_PATHS):
    """Makes one batch, and returns its outcomes: exit statuses, or `STUCK`."""
    count = fill_batch(task, executor, most)
    results = executor.results[: executor.run_batch(count)]
    finish_batch(task, executor, count, results)
    return outcomes_of(results)


def outcomes_of(results):
    is_stuck = np.isin(results["outcome"], (Outcome.DEADLOCK, Outcome.LIVELOCK))
    assert (is_stuck | (results["outcome"] == Outcome.OK)).all(), results["outcome"]
    return set(np.where(is_stuck, STUCK, results["code"]).tolist())


def exhaust(executor, data, most_runs=20_000):
    """The outcomes of an input and its proof. The outcomes are None if there are too many runs."""
    executor.seen["asked"] = 0
    proof, outcomes = Proof(Progress(data=data)), set()
    while proof.is_open:
        if proof.runs > most_runs:
            return None, proof
        task = proof.task(bounded=False)
        outcomes |= run_batch(executor, task)
        proof.review(task)
    return outcomes, proof


def search(path, *arguments, data=b"", most_runs=1000):
    """The proof of a program up to its first escape, and whether a run had a race or the like.

    It goes on after the deletion of a key, whose bugs all come later.
    """
    program, proof, is_suspect = prepare(str(path)), Proof(Progress(data=data)), False
    sharing = Sharing(program.sites)
    with Executor(program, "fast", Target(arguments=arguments, timeout_ms=10_000)) as executor:
        while proof.is_open and not proof.escapes & ~Escape.KEY and proof.runs < most_runs:
            task = proof.task(bounded=False)
            match_points(task, sharing)
            if task.has_work:
                executor.set_levels(slice(None), sharing.levels)
                count = fill_batch(task, executor, most_runs)
                results = executor.results[: executor.run_batch(count)]
                sharing.learn(executor.pairs())
                is_suspect |= bool((executor.pairs()["kind"] >= PairKind.RACE).any())
                match_points(task, sharing)
                finish_batch(task, executor, count, results)
            proof.review(task)
    return proof, is_suspect
