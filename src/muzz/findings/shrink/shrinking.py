"""Shrinks a stored finding, and confirms the result in a fresh process."""

import dataclasses
from functools import partial

from muzz.findings.confirm.endless import needs_patience
from muzz.findings.confirm.rerun import Case, Dismissal, confirm
from muzz.findings.detect.symptom import Symptom
from muzz.findings.executor_pool import ExecutorPool, Trial, setup_for
from muzz.findings.model import Finding
from muzz.findings.shrink.sequential import sequential_run
from muzz.findings.shrink.shrinker import Shrinker
from muzz.findings.symbols.symbolizer import bare_name
from muzz.runtime.protocol import Outcome, Threading

DEFAULT_WORK = 8000
"""In runs of a small program on fibers: two or three seconds."""

# The budget would give a slow program too few runs to get anywhere. It gets this many, unless that
# is more than `_MAX_WORK_FACTOR` times the budget.
_MIN_RUNS = 60
_MAX_WORK_FACTOR = 3
# `Shrinker.settle` gets a budget of its own, since shrinking usually spends all that it is given.
_SETTLING_SHARE = 0.15
# A bug that needs weak memory spends all of this share on finding that out.
_SEQUENTIAL_SHARE = 0.08


def shrink_case(pool: ExecutorPool, finding: Finding, work: int) -> Case | None:
    """The simplest case that `work` runs can find. None if the finding does not replay."""
    if finding.schedule is None:
        return None
    functions = functions_of(finding)
    # Fibers are many times faster, so they go first. If their result does not recur on the
    # finding's own variant, shrinking starts again there.
    own = setup_for(finding.origin.variant, finding.kind, finding.total_steps)
    on_fibers = dataclasses.replace(own, variant="fast", threading=Threading.FIBERS)
    for setup in [own] if own.variant != "fast" and finding.kind == "race" else [on_fibers, own]:
        start = pool.run_for(finding.identity, setup, finding.input, finding.schedule)
        symptoms = [each for each in start.symptoms if each.shows(finding.identity)]
        if start.seen.schedule is None or not symptoms:
            continue
        if start.seen.outcome == Outcome.TIMEOUT:
            return None  # Within the time limit, a run that is merely slow looks just the same.
        model = min(symptoms, key=lambda each: each.summary != finding.summary)
        budget = min(max(work, start.work * _MIN_RUNS), work * _MAX_WORK_FACTOR)
        shows, end = partial(_shows, model), pool.work + budget
        first = sequential_run(pool, start, shows, functions, budget * _SEQUENTIAL_SHARE)
        shrinker = Shrinker(pool, first, shows, end)
        # To witness a race, one thread has to be stopped just before its access.
        shrinker.shrink(
            functions,
            enough=int(bool(start.seen.races) and model.kind == "race" and not model.link),
        )
        # Settling begins with two traced runs, whatever is left of its budget.
        if shrinker.best.work < budget * _SETTLING_SHARE:
            shrinker.settle(pool.work + budget * _SETTLING_SHARE)
        best = shrinker.best
        symptom = next(each for each in best.symptoms if _is_alike(each, model))
        if best is start and (needs_patience(best.seen, symptom) or start.work > work / 2):
            return Case(start, symptom, finding.schedule)  # Confirming again would be slow.
        case = confirm(pool, best.seen, symptom)
        if isinstance(case, Dismissal):
            continue
        if case.symptom.kind == finding.kind and case.symptom.shows(finding.identity):
            return case
    return None


def functions_of(finding: Finding) -> list[str]:
    """The bare names of the functions that a finding has to do with."""
    frames = [frame for stack in finding.stacks for frame in stack.frames if not frame.folded]
    frames += [step.place for step in finding.steps if step.key]
    return [bare_name(frame.function) for frame in frames if frame.function]


def _shows(model: Symptom, trial: Trial) -> bool:
    return any(_is_alike(each, model) for each in trial.symptoms)


def _is_alike(symptom: Symptom, model: Symptom) -> bool:
    """Stricter than grouping, so that a finding still says what it said when it was announced."""
    if model.kind == "race":
        same_places = set(symptom.places) == set(model.places)
        return symptom.kind == "race" and same_places and symptom.link == model.link
    return symptom.identity.key == model.identity.key
