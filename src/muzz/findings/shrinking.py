"""From a finding to the simplest confirmed case of it."""

from muzz.findings.confirm import Case, confirm
from muzz.findings.lab import FIBERS, Lab, Trial, setup_for
from muzz.findings.model import Finding
from muzz.findings.shrinker import Shrinker
from muzz.findings.symbols import bare_name

DEFAULT_WORK = 8000
"""In runs of a small program on fibers: two or three seconds."""

_MIN_RUNS = 60
_MAX_WORK_FACTOR = 3
_SETTLING_SHARE = 0.15


def shrink_case(lab: Lab, finding: Finding, work: int) -> Case | None:
    """The simplest case that `work` runs can find. None if the finding does not replay."""
    if finding.schedule is None:
        return None
    functions = functions_of(finding)
    # Fibers are many times faster, but what shows there need not on the finding's own variant.
    own = setup_for(finding.origin.variant, finding.kind)
    for setup in [own] if finding.kind in ("race", "lock-order") else [FIBERS, own]:
        before = lab.work
        start = lab.run(setup, finding.input, finding.schedule)
        if start.seen.schedule is None or not start.showing(finding.identity):
            continue
        # A large program gets a few dozen runs, even if that takes somewhat longer.
        budget = min(max(work, (lab.work - before) * _MIN_RUNS), work * _MAX_WORK_FACTOR)
        shrinker = Shrinker(lab, start, finding.identity, lab.work + budget)
        shrinker.shrink(functions)
        shrinker.settle(lab.work + budget * _SETTLING_SHARE)
        if case := _confirmed(lab, finding, shrinker.best):
            return case
    return None


def functions_of(finding: Finding) -> list[str]:
    """The bare names of the functions that a finding has to do with."""
    frames = [frame for stack in finding.stacks for frame in stack.frames if not frame.folded]
    frames += [step.place for step in finding.steps if step.key]
    return [bare_name(frame.function) for frame in frames if frame.function]


def _confirmed(lab: Lab, finding: Finding, trial: Trial) -> Case | None:
    symptom = trial.showing(finding.identity, finding.kind) or trial.showing(finding.identity)
    assert symptom
    case = confirm(lab, trial.seen, symptom)
    if isinstance(case, Case) and case.symptom.kind == finding.kind:
        shared = set(case.symptom.identity.marks) & set(finding.identity.marks)
        return case if shared or finding.kind == "hang" else None
    return None
