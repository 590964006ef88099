"""Makes a failure happen again in a fresh process on real threads, and settles its kind."""

import signal
from dataclasses import dataclass, replace
from enum import Enum

import msgspec

from muzz.build.variants import SANITIZED
from muzz.executor.observation import Observation
from muzz.findings.confirm.endless import is_stuck, needs_patience, outlast, shortest_showing
from muzz.findings.confirm.fidelity import is_unfaithful
from muzz.findings.confirm.sanitized import needs_sanitizer
from muzz.findings.detect.symptom import Symptom
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Setup, Trial, setup_for
from muzz.findings.exploring import Explorer
from muzz.findings.kinds import KINDS
from muzz.findings.model import Identity
from muzz.runtime.protocol import Outcome, RunFlag, Threading
from muzz.schedule.record import Schedule

CAPTURE_WORK = 3000
RATE_RUNS = 100
RATE_WORK = 20_000


@dataclass(frozen=True, slots=True)
class Case:
    """A symptom, the run that shows it, and how to make that run again."""

    trial: Trial
    symptom: Symptom
    schedule: Schedule | None
    rate: float | None = None
    aliases: tuple[str, ...] = ()
    """The marks of the other ways in which the same run failed."""

    @property
    def identity(self) -> Identity:
        """The symptom's, with the aliases."""
        marks = tuple(sorted({*self.symptom.identity.marks, *self.aliases}))
        return msgspec.structs.replace(self.symptom.identity, marks=marks)


class Dismissal(Enum):
    """Why there is no case. Each value is a reason that users read."""

    SLOW = "It ended when it was given more time."
    GONE = "It did not recur in a fresh process on real threads."
    NEVER = "It recurred neither under muzz's scheduler nor under the kernel's."
    ONLY_HELGRIND = "Only Helgrind reports it, and that sees no order in atomics or OpenMP."
    ONLY_ISOLATED = (
        "It shows in every run that the kernel schedules and not under muzz's scheduler, so the "
        "namespaces in which those runs are kept may be its cause."
    )
    UNFAITHFUL = (
        "muzz cannot run this program faithfully: this shows under every schedule, but your own "
        "build passes with the same input. Its stack shows where the program notices a difference."
    )
    LABORIOUS = (
        "Your own build gets to its end, so it may only take longer under muzz than muzz waits. "
        "Raise -t, or give the program less to do."
    )
    SERVING = "Under muzz's scheduler the program only waits for clients, and none can come."
    SANITIZER = "It shows only under a sanitizer, which is its cause."
    TOO_LONG = "Its schedule was too long to record, and no shorter one showed it."


def confirm(pool: ExecutorPool, seen: Observation, symptom: Symptom) -> Case | Dismissal:
    """What a symptom comes to. That may be another kind: a crash can prove a memory error."""
    case = _reproduce(pool, seen, symptom)
    if isinstance(case, Dismissal) or case.schedule is None:
        return case
    if not is_unfaithful(pool, case.trial, case.symptom, case.schedule):
        return case
    is_slow = case.trial.seen.outcome == Outcome.TIMEOUT
    return Dismissal.LABORIOUS if is_slow else Dismissal.UNFAITHFUL


def _reproduce(pool: ExecutorPool, seen: Observation, symptom: Symptom) -> Case | Dismissal:
    result: Case | Dismissal
    if seen.variant in SANITIZED and not needs_sanitizer(symptom, pool.program):
        result = _reproduce(pool, replace(seen, variant="fast"), symptom)
        if result in (Dismissal.GONE, Dismissal.NEVER) and _recurs(pool, seen, symptom):
            return Dismissal.SANITIZER
    elif seen.threading == Threading.KERNEL:
        result = _capture(pool, seen, symptom) or _by_chance(pool, seen, symptom)
    elif seen.schedule is None and not needs_patience(seen, symptom):
        result = _capture(pool, seen, symptom) or Dismissal.TOO_LONG
    else:
        result = _exactly(pool, seen, symptom)
    if isinstance(result, Case):
        return replace(result, aliases=(*result.aliases, *symptom.identity.marks))
    return result


def replay_rate(
    pool: ExecutorPool, setup: Setup, data: bytes, bug: Identity
) -> tuple[Trial | None, float]:
    """A run in which the kernel's scheduling shows `bug`, and the share of runs that do."""
    end = pool.work + RATE_WORK
    shown: list[Trial] = []
    runs = 0
    while runs < RATE_RUNS and (pool.work < end or runs < 2):
        trial = pool.run(setup, data)
        runs += 1
        shown += [trial] if trial.showing(bug) else []
    return next(iter(shown), None), len(shown) / runs


def _recurs(pool: ExecutorPool, seen: Observation, symptom: Symptom) -> bool:
    """Whether the run's own variant shows it again. Under our scheduler it is sure to."""
    if seen.threading != Threading.KERNEL:
        return True
    return bool(pool.run(Setup(seen.variant, seen.threading), seen.input).showing(symptom.identity))


def _exactly(pool: ExecutorPool, seen: Observation, symptom: Symptom) -> Case | Dismissal:
    schedule = seen.schedule or Schedule()
    is_cut_short = needs_patience(seen, symptom)

    def attempt(variant: str, schedule: Schedule = schedule) -> Trial:
        setup = setup_for(variant, symptom.kind, int(seen.result["steps"]))
        if symptom.kind == "deadlock":
            return pool.run_to_end(setup, seen.input, schedule)
        return pool.run_for(symptom.identity, setup, seen.input, schedule)

    dies = KINDS[symptom.kind].ending == "dies"
    if (dies and seen.variant != "fast") or (schedule.lenient and (dies or is_cut_short)):
        # The failure may only be the aftermath of an invalid access that this run let pass.
        strict = msgspec.structs.replace(schedule, lenient=False)
        trial = pool.run(FIBERS, seen.input, strict) if is_cut_short else attempt("fast", strict)
        for error in trial.symptoms[:1]:
            if error.kind == "memory" and not _is_beside_the_point(pool, seen, symptom, error):
                if is_cut_short:
                    return _exactly(pool, trial.seen, error)
                return Case(trial, error, trial.seen.schedule or strict)
    if is_cut_short:
        return _outlast(pool, seen, symptom, schedule)
    for variant in dict.fromkeys(
        [seen.variant] if symptom.kind == "race" else ["fast", seen.variant]
    ):
        trial = attempt(variant)
        if again := trial.repeating(symptom):
            return Case(trial, again, trial.seen.schedule or schedule)
    # Damaged memory can bring a program down in another place on real threads than on fibers.
    for other in trial.symptoms[:1]:
        ends = KINDS[other.kind].ending == KINDS[symptom.kind].ending == "dies"
        if ends and attempt(seen.variant).showing(other.identity):
            return Case(trial, other, trial.seen.schedule or schedule)
    return Dismissal.GONE


def _is_beside_the_point(
    pool: ExecutorPool, seen: Observation, failure: Symptom, error: Symptom
) -> bool:
    """An error that passing runs make too must not hide every assertion or hang after it."""
    aborts = failure.kind == "crash" and seen.code == signal.SIGABRT
    if not (aborts or needs_patience(seen, failure)) or failure.place.name == error.place.name:
        return False
    calm = msgspec.structs.replace(seen.schedule or Schedule(), decisions=(), lenient=False)
    return any(
        pool.run(FIBERS, data, calm).showing(error.identity)
        and not pool.run(FIBERS.adding(RunFlag.LENIENT), data, calm).symptoms
        for data in dict.fromkeys([seen.input, b""])
    )


def _outlast(
    pool: ExecutorPool, seen: Observation, symptom: Symptom, schedule: Schedule
) -> Case | Dismissal:
    """What a run comes to when nothing cuts it short."""
    last = outlast(pool, seen.input, schedule)
    if not last.symptoms:
        return Dismissal.SLOW
    ending = last.symptoms[0]
    if ending.kind == "out-of-memory":
        return Case(last, ending, last.seen.schedule or schedule)
    if not is_stuck(ending) or not _was_ended(last.seen):
        return _exactly(pool, last.seen, ending)
    if not is_stuck(symptom):
        seen, symptom = last.seen, ending
    trial = shortest_showing(pool, seen, symptom, last)
    shown = trial.showing(symptom.identity) or trial.symptoms[0]
    return Case(trial, shown, trial.seen.schedule or schedule, aliases=ending.identity.marks)


def _passes(trial: Trial) -> bool:
    return trial.seen.outcome == Outcome.OK and not trial.symptoms


def _was_ended(seen: Observation) -> bool:
    """Whether some thread could still have run, now or after a timeout."""
    return any(not each.waiting or each.timed for each in seen.survivors) or not seen.survivors


def _capture(pool: ExecutorPool, seen: Observation, symptom: Symptom) -> Case | None:
    """Looks for a schedule of ours under which the same thing happens."""

    def wanted(trial: Trial) -> Symptom | None:
        if symptom.kind == "crash" and trial.symptoms and trial.symptoms[0].kind == "memory":
            return trial.symptoms[0]  # The fast variant stops a run before the damage is done.
        if symptom.kind != "hang":
            return trial.showing(symptom.identity)
        # To the kernel's scheduler a deadlock is just a run that takes too long.
        return next(filter(is_stuck, trial.symptoms), None)

    variant = "tsan" if symptom.kind == "race" else seen.variant
    setup = Setup(variant) if variant in SANITIZED else FIBERS
    places = [trace.place.name for trace in symptom.traces]
    explorer = Explorer(pool, setup, seen.input, pool.work + CAPTURE_WORK)
    for trial in explorer.anywhere(Schedule(), places):
        if trial.seen.outcome in (Outcome.UNCONTROLLED, Outcome.SERVING):
            break
        if trial.seen.schedule and (found := wanted(trial)):
            case = _exactly(pool, trial.seen, found)
            return case if isinstance(case, Case) else None
    return None


def _by_chance(pool: ExecutorPool, seen: Observation, symptom: Symptom) -> Case | Dismissal:
    setup = Setup(seen.variant, Threading.KERNEL)
    bug = symptom.identity
    program = pool.program
    by_helgrind = seen.variant == "helgrind" and symptom.kind == "race"
    if by_helgrind and (program.openmp or program.sites.of_kind("atomic")):
        return Dismissal.ONLY_HELGRIND
    if symptom.kind == "hang":
        if pool.run(FIBERS, seen.input, Schedule()).seen.outcome == Outcome.SERVING:
            return Dismissal.SERVING
        setup = pool.patient(setup)
    elif symptom.kind == "crash":
        checked = pool.run(Setup("fast", Threading.KERNEL), seen.input)
        if checked.symptoms and checked.symptoms[0].kind == "memory":
            setup, bug = checked.setup, checked.symptoms[0].identity
    trial, rate = replay_rate(pool, setup, seen.input, bug)
    if trial and (again := trial.showing(bug)):
        certain = rate == 1 and again.kind != "race"
        if certain and _passes(pool.run(FIBERS, seen.input, Schedule())):
            return Dismissal.ONLY_ISOLATED
        return Case(trial, again, None, rate=rate)
    if symptom.kind != "hang":
        return Dismissal.NEVER
    # If the input is not slow, something was stuck.
    quick = replace(setup, timeout_ms=max(pool.target.timeout_ms // 10, 1))
    slow = pool.run(quick, seen.input).seen.outcome == Outcome.TIMEOUT
    return Dismissal.SLOW if slow else Dismissal.NEVER
