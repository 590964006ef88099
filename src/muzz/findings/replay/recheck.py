"""Runs a finding again: exactly in the build that showed it, and by a search in any other."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from muzz.build.variants import SANITIZED
from muzz.findings.confirm.endless import needs_patience
from muzz.findings.confirm.rerun import RATE_RUNS, RATE_WORK, Case, Dismissal, confirm
from muzz.findings.confirm.witness import Suspects
from muzz.findings.detect.symptom import Symptom
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Setup, Trial, setup_for
from muzz.findings.explain.describe import checksum, describe
from muzz.findings.exploring import Explorer
from muzz.findings.kinds import KINDS, may_be_one_bug
from muzz.findings.model import Finding
from muzz.findings.shrink.shrinking import functions_of
from muzz.findings.symbols.code import Code
from muzz.findings.symbols.source import squeeze
from muzz.findings.symbols.symbolizer import bare_name
from muzz.runtime.protocol import Outcome, ResultFlag, RunFlag, Threading
from muzz.schedule.record import Schedule

SEARCH_WORK = 8000
"""For each variant that is searched, in runs of a small program on fibers."""

# Confirming can take seconds, so the search ends once this many look-alikes have failed it.
_MAX_FALSE_LEADS = 3
# Under the kernel's scheduler, replay makes twice this many times the runs that one sighting takes
# on average. The chance of missing a bug that is still there is then about e^-8, or 1 in 3,000.
_KERNEL_EFFORT = 4


@dataclass
class Replayed:
    """What came of running a finding again."""

    case: Case | None = None
    """The bug, if it recurred."""
    runs: int = 0
    exact: bool = False
    """The finding's own schedule showed it."""
    others: dict[str, Symptom] = field(default_factory=dict)
    """Whatever else went wrong meanwhile, by its key."""
    doubt: str = ""
    """If what looked like the bug showed and could not be confirmed, the reason."""
    finished: bool = False
    read_input: bool = False
    """Whether any run did. If none did, the bug's not recurring shows nothing."""


def replay(
    pool: ExecutorPool, finding: Finding, work: int = SEARCH_WORK, *, trusted: bool = True
) -> Replayed:
    """Follows the schedule as far as it applies, and then searches around it.

    A finding that is not `trusted` has never been confirmed, so its recurring is not enough.
    """
    result = Replayed()
    false_leads, stuck = 0, None
    for count, trial in enumerate(_trials(pool, finding, work)):
        seen = trial.seen
        result.finished |= seen.outcome in (Outcome.OK, Outcome.REJECTED)
        result.read_input |= pool.program.harness or bool(
            seen.result["flags"] & ResultFlag.READ_INPUT
        )
        for symptom in trial.symptoms:
            if not _resembles(symptom, finding, pool.code):
                if not needs_patience(seen, symptom):
                    result.others.setdefault(symptom.identity.key, symptom)
                elif not stuck:
                    stuck = seen, symptom
                continue
            evident = trusted and _evident(pool, finding, trial, symptom, first=not count)
            case = evident or confirm(pool, seen, symptom)
            if isinstance(case, Case):
                result.case = case
                result.exact = not count and (not seen.diverged or seen.outcome == Outcome.TIMEOUT)
                break
            false_leads += 1
            result.doubt = result.doubt if case is Dismissal.SLOW else case.value
        if result.case or false_leads >= _MAX_FALSE_LEADS:
            break
    # Another run that seems stuck may only be slow. Telling takes long, so one is looked into.
    if stuck and not (result.case or result.others):
        other = confirm(pool, *stuck)
        if isinstance(other, Case):
            result.others[other.symptom.identity.key] = other.symptom
    result.runs = pool.runs
    return result


def renewed(pool: ExecutorPool, finding: Finding, case: Case) -> Finding:
    """Describes a finding anew from `case`, and keeps its id and its history."""
    new = describe(pool, case, thorough=True)
    marks = tuple(sorted({*finding.identity.marks, *new.identity.marks}))
    return replace(
        new,
        id=finding.id if new.kind == finding.kind else new.id,
        identity=replace(new.identity, marks=marks),
        first_run=finding.first_run,
        first_seconds=finding.first_seconds,
        consequences=finding.consequences,
    )


def _evident(
    pool: ExecutorPool, finding: Finding, trial: Trial, symptom: Symptom, *, first: bool
) -> Case | None:
    """The case, if this run is proof enough of a bug that has been confirmed before."""
    seen, origin = trial.seen, finding.origin
    fresh = seen.threading != Threading.FIBERS and symptom.kind == finding.kind
    # The very run that was confirmed once need not be waited for again.
    same = first and (pool.program.digest, pool.target) == (origin.digest, origin.target)
    waited = same and seen.outcome != Outcome.TIMEOUT
    if fresh and (waited or not needs_patience(seen, symptom)):
        return Case(trial, symptom, seen.schedule, None if seen.schedule else finding.replay_rate)
    return None


def _trials(pool: ExecutorPool, finding: Finding, work: int) -> Iterator[Trial]:
    variant, schedule = finding.origin.variant, finding.schedule
    if schedule is None:
        yield from _by_kernel(pool, finding)
        variant = variant if variant in SANITIZED else "fast"
    own = setup_for(variant, finding.kind, finding.total_steps)
    first = pool.run_for(finding.identity, own, finding.input, schedule or Schedule())
    yield first
    if first.seen.outcome == Outcome.UNCONTROLLED:
        yield from _by_kernel(pool, finding) if schedule else ()
        return
    # Fibers try many times as many schedules, but a sanitizer sees more.
    setups = (
        [own]
        if variant == "tsan" or finding.kind == "lock-order"
        else [FIBERS, own][: 1 + (variant == "asan")]
    )
    if own.compare:
        setups = [dataclasses.replace(FIBERS, compare=own.compare)]
    is_witnessed = finding.kind == "race" and variant == "fast"
    if is_witnessed:
        setups = [FIBERS.adding(RunFlag.CHECK)]
    suspects = Suspects(pool, lambda _: False)
    for setup in setups:
        hasty = first.gave_up and KINDS[finding.kind].ending != "stuck"
        explorer = Explorer(
            pool, dataclasses.replace(setup, hasty=hasty), finding.input, pool.work + work
        )
        for trial in explorer.anywhere(schedule or Schedule(), functions_of(finding)):
            yield trial
            yield from suspects.seek_witnesses(trial.seen)


def _by_kernel(pool: ExecutorPool, finding: Finding) -> Iterator[Trial]:
    """Runs under the kernel's scheduler, often enough that a bug is unlikely to be missed."""
    setup = Setup(finding.origin.variant, Threading.KERNEL)
    end = pool.work + RATE_WORK * _KERNEL_EFFORT
    for _ in range(math.ceil(_KERNEL_EFFORT * 2 / max(finding.replay_rate or 0, 1 / RATE_RUNS))):
        if pool.work < end:
            yield pool.run(setup, finding.input)


def _has_stack_of(symptom: Symptom, finding: Finding, code: Code) -> bool:
    """Whether the failure comes about by the same calls, whichever of them it is named after."""
    frames = finding.stacks[0].frames if finding.stacks else ()
    old = [squeeze(finding.source_line(each)) for each in frames if each.file and not each.folded]
    now = symptom.traces[0].frames if symptom.traces else ()
    new = [squeeze(code.sources.line(each.file, each.line)) for each in now if each.own]
    # An earlier release's stack of an abort may go on into the program's handler for it.
    is_handled = "raise" in (each.function for each in frames)
    return any(new) and new == (old[-len(new) :] if is_handled else old)


def _resembles(symptom: Symptom, finding: Finding, code: Code) -> bool:
    """Whether this is the finding's bug, perhaps on a line that was edited or moved elsewhere."""
    if symptom.shows(finding.identity):
        return True
    if not may_be_one_bug(symptom.kind, finding.kind):
        return False
    if symptom.kind == finding.kind != "race" and _has_stack_of(symptom, finding, code):
        return True
    lines = [code.sources.line(place.file, place.line) for place in symptom.places]
    if symptom.identity.outline.partition("|")[2] == finding.identity.outline.partition("|")[2]:
        # A line that was there before, and was not to blame, belongs to another bug.
        known = finding.identity.surroundings.split()
        blamed = {squeeze(finding.source_line(stack.place)) for stack in finding.stacks}
        return all(checksum(line) not in known or squeeze(line) in blamed for line in lines)
    line = squeeze(finding.source_line(finding.place))
    if not line or line not in map(squeeze, lines):
        return False
    # The same line in another function has moved there only if it has left the old one.
    old_function = code.sites_in([bare_name(finding.place.function)])
    places = map(code.site, old_function)
    return all(squeeze(code.sources.line(place.file, place.line)) != line for place in places)
