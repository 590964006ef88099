"""What a campaign does with a run that went wrong."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Self

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.executor.observation import Observation
from muzz.executor.target import Target
from muzz.findings.confirm.endless import needs_patience
from muzz.findings.confirm.rerun import Case, Dismissal, confirm
from muzz.findings.confirm.suppressions import Suppressions
from muzz.findings.confirm.witness import Pair, Suspects
from muzz.findings.detect.grouping import use_mark
from muzz.findings.detect.stuck import unproven
from muzz.findings.detect.symptom import Symptom, identify
from muzz.findings.executor_pool import FIBERS, ExecutorPool, Setup, Trial
from muzz.findings.explain.describe import describe
from muzz.findings.exploring import Explorer
from muzz.findings.identifiers import listed_as
from muzz.findings.kinds import KINDS, Kind
from muzz.findings.model import OUT_OF_TIME, Consequence, Finding, Unconfirmed, merge, same_bug
from muzz.findings.shrink.shrinking import DEFAULT_WORK, shrink_case

# A finding stores its marks, and one racy variable can be accessed in thousands of places. Marks
# beyond this many still group symptoms in this campaign, but are not stored.
_MAX_MARKS = 256
# The run that lets a racing free go first is a switch or two from the race's own.
_TURNING_WORK = 500


class Triage:
    """Confirms the failures of runs, and groups them into one finding for each bug.

    The processes in which it makes failures happen again are started when first needed.
    """

    def __init__(
        self,
        program: Program,
        target: Target,
        detect: Iterable[str] = KINDS,
        suppressions: str = "",
        pool: ExecutorPool | None = None,
    ) -> None:
        """A `pool` that is given is only borrowed, and stays open."""
        self.pool = pool or ExecutorPool(program, target)
        self._owns_pool = pool is None
        self.was_slow = False
        """Whether the run that was last examined was no failure, and only needed more time."""
        self.confirming: Unconfirmed | None = None
        """The failure that is being confirmed, as it is to be stored if a deadline ends that."""
        self._detect = frozenset(detect)
        self._suppressions = Suppressions(suppressions)
        self._findings: dict[str, Finding] = {}
        self._ids: dict[str, str] = {}
        self.ignored: tuple[str, ...] = ()
        """The ids of the findings that leave the verdict open."""
        self.suspects = Suspects(self.pool, self._adds_nothing, self._ids, self._is_failing)
        self._racing_sites: dict[int, str] = {}
        """The finding of each. In a primitive, a site alone does not give the mark."""
        self._unwanted: set[str] = set()
        self._doubted: Counter[str] = Counter()
        self._updated: dict[str, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def examine(
        self,
        observation: Observation,
        first_run: int,
        first_seconds: float,
        compare: Kind | None = None,
    ) -> list[Finding | Unconfirmed]:
        """The new failures in a recorded run, and the known findings that it adds to."""
        setup = Setup(observation.variant, observation.threading, compare=compare)
        trial = self.pool.completed(Trial(setup, observation, self.pool.code))
        self.was_slow = False
        doubts = [self._examine(trial, s, first_run, first_seconds) for s in trial.symptoms]
        was_slow = self.was_slow
        for trial in self.suspects.seek_witnesses(observation):
            # Forcing a race the other way may show what it leads to. That is a finding too.
            is_fair = self._is_fair(trial)
            doubts += (
                self._examine(trial, symptom, first_run, first_seconds)
                for symptom in trial.symptoms
                if symptom.kind == "race" or (is_fair and not needs_patience(trial.seen, symptom))
            )
        self.was_slow = was_slow
        return [*self.pending_updates(), *filter(None, doubts)]

    def know(self, finding: Finding | Unconfirmed) -> None:
        """Adds a finding of an earlier campaign or another worker, so that it is not made again."""
        if isinstance(finding, Finding):
            known = self._findings.get(finding.id)
            self._file(merge(finding, known) if known else finding)

    def shrink(self, finding: Finding, runs: int = DEFAULT_WORK) -> Finding:
        """The same bug with a simpler input and schedule, and a full explanation.

        `runs` is the budget. A run that is larger than a small program's counts as several.
        """
        self.know(finding)
        finding = self._findings[finding.id]
        if case := shrink_case(self.pool, finding, runs):
            finding = merge(finding, replace(describe(self.pool, case, thorough=True), shrunk=True))
        self._file(replace(finding, shrunk=True))
        self._link(finding.id)
        self._updated.pop(finding.id, None)
        return self._findings[finding.id]

    def pending_updates(self) -> list[Finding]:
        """The findings that have changed since they were last returned."""
        updated, self._updated = self._updated, {}
        return [self._findings[name] for name in updated]

    def close(self) -> None:
        """Ends every process."""
        if self._owns_pool:
            self.pool.close()

    def _examine(
        self, trial: Trial, symptom: Symptom, first_run: int, first_seconds: float
    ) -> Unconfirmed | None:
        known = self._known(symptom)
        if known and (known.schedule or not trial.seen.schedule):
            # One race or early free shows in many places. Their marks are kept, so that later
            # symptoms that share only one of those places join the same finding.
            if symptom.kind == known.kind and KINDS[known.kind].spreads:
                self._add_marks(known, symptom.identity.marks)
                self._racing_sites |= dict.fromkeys(symptom.sites, known.id)
            return None
        if self._is_unwanted(symptom):
            return None
        if self._is_use_after_free(trial, symptom, first_run, first_seconds):
            return None
        # What did not recur is tried again on its 2nd, 4th, 8th... sighting.
        sightings = self._doubted[symptom.identity.key] + 1
        if sightings.bit_count() > 1:
            self._doubted[symptom.identity.key] = sightings
            return None
        doubt = None
        if not known and symptom.kind in self._detect:
            seen_once = Case(trial, unproven(symptom), trial.seen.schedule)
            doubt = describe(self.pool, seen_once, rerun=False)
            doubt = replace(doubt, first_run=first_run, first_seconds=first_seconds)
            self.confirming = Unconfirmed(doubt, OUT_OF_TIME)
        case = confirm(self.pool, trial.seen, symptom)
        if isinstance(case, Case):
            self._doubted.pop(symptom.identity.key, None)
            self._accept(case, first_run, first_seconds)
        elif case is Dismissal.SLOW:
            self.was_slow = True
        else:
            self._doubted[symptom.identity.key] = sightings
            if doubt and sightings == 1 and case is not Dismissal.SANITIZER:
                self.confirming = None
                return Unconfirmed(doubt, case.value)
        self.confirming = None
        return None

    def _is_use_after_free(
        self, trial: Trial, race: Symptom, first_run: int, first_seconds: float
    ) -> bool:
        """Whether a race is only another view of a use after free, which is then the finding."""
        error, schedule = race.other_order, trial.seen.schedule
        if race.kind != "race" or schedule is None or "memory" not in self._detect:
            return False
        data, quarantined = trial.seen.input, replace(schedule, reuse_memory=False, lenient=False)
        if error is None and schedule.reuse_memory:
            # A stale pointer races with whoever was given its block next.
            lines = [use_mark(self.pool.code, trace.frames)[0] for trace in race.traces[:2]]
            error = identify("memory", lines, lines, [])
            others: Iterable[Trial] = [self.pool.run(FIBERS, data, quarantined)]
        elif error is None:
            return False
        elif any(mark in self._ids for mark in error.marks):
            return True
        else:
            explorer = Explorer(self.pool, FIBERS, data, self.pool.work + _TURNING_WORK)
            others = explorer.near(quarantined, schedule.preemptions + 1)
        for other in others:
            symptom = other.showing(error)
            if symptom and self._is_fair(other) and "freed" in (t.label for t in symptom.traces):
                self._examine(other, symptom, first_run, first_seconds)
                return self._known(symptom) is not None
        return False

    def _is_fair(self, trial: Trial) -> bool:
        """Whether a run took no longer a stall than the search itself allows."""
        return trial.seen.stall_ns <= self.pool.target.stall_ns

    def _accept(self, case: Case, first_run: int, first_seconds: float) -> None:
        if case.symptom.kind not in self._detect:
            self._unwanted.update(case.identity.marks)
            return
        known = self._known(case.symptom)
        if known and (known.schedule or not case.schedule):
            self._add_marks(known, case.identity.marks)
            return
        finding = describe(self.pool, case)
        finding = replace(finding, first_run=first_run, first_seconds=first_seconds)
        finding = merge(known, finding) if known else finding
        self._file(finding)
        self._racing_sites |= dict.fromkeys(case.symptom.sites, finding.id)
        self._updated[finding.id] = None
        self._link(finding.id)

    def _adds_nothing(self, pair: Pair) -> bool:
        """Whether a race between these sites is either not wanted or part of a finding already."""
        anchor, site = self.pool.code.sources.fine_anchor, self.pool.code.site
        names = {
            self._racing_sites.get(e) or self._ids.get(f"race|{anchor(site(e))}") for e in pair
        }
        known = [self._findings[name] for name in names if name]
        # A race between the sites of two findings would show that those are one.
        is_known = len(known) == len(names) and same_bug(known[0], known[-1])
        return "race" not in self._detect or is_known

    def _is_failing(self) -> bool:
        counted = (each for each in self._findings.values() if each.kind in self._detect)
        return any(not listed_as(each, self.ignored) for each in counted)

    def _known(self, symptom: Symptom) -> Finding | None:
        marks = symptom.identity.key, *symptom.identity.marks, *symptom.identity.former
        return next((self._findings[self._ids[m]] for m in marks if m in self._ids), None)

    def _is_unwanted(self, symptom: Symptom) -> bool:
        if symptom.kind == "lock-order":
            deadlock = symptom.identity.key.replace("lock-order", "deadlock", 1)
            if deadlock in self._ids:
                return True
        if self._detect.isdisjoint({symptom.kind, KINDS[symptom.kind].may_prove}):
            return True
        # As in ThreadSanitizer, a race goes by its accesses, not by where the memory is from.
        traces = symptom.traces[:2] if symptom.kind == "race" else symptom.traces
        stacks = [trace.frames for trace in traces]
        return not self._unwanted.isdisjoint(symptom.identity.marks) or self._suppressions.match(
            symptom.kind, stacks, symptom.symbol
        )

    def _file(self, finding: Finding) -> None:
        self._findings[finding.id] = finding
        for mark in (finding.identity.key, *finding.identity.marks):
            self._ids.setdefault(mark, finding.id)

    def _add_marks(self, finding: Finding, marks: Collection[str]) -> None:
        """Races that prove to be one get all of each other's marks, and reports show only one."""
        new = {mark for mark in marks if mark not in self._ids}
        self._ids.update(dict.fromkeys(new, finding.id))
        twins = [finding]
        if finding.kind == "race":
            both = {*marks, *finding.identity.marks}
            twins += (e for e in self._findings.values() if both.intersection(e.identity.marks))
            new.update(*(each.identity.marks for each in twins))
        for each in {each.id: each for each in twins}.values():
            own = each.identity.marks
            if not new.issubset(own) and len(own) < _MAX_MARKS:
                identity = replace(each.identity, marks=tuple(sorted(new.union(own))))
                self._file(replace(self._findings[each.id], identity=identity))
                self._updated[each.id] = None
                self._link(each.id)

    def _link(self, name: str) -> None:
        """Links a new or changed finding to the races that cause it, or the failures it causes.

        A race causes a failure if one of its accesses fails, or is next to the critical switch.
        """
        everything = list(self._findings.values())
        changed = self._findings[name]
        for other in everything:
            race, failure = (changed, other) if changed.kind == "race" else (other, changed)
            race = self._findings[race.id]
            if race.kind != "race" or not KINDS[failure.kind].ending:
                continue
            consequence = Consequence(failure.id, failure.kind, failure.summary)
            if consequence not in race.consequences and set(failure.pivots) & set(
                race.identity.marks
            ):
                others = (each for each in race.consequences if each.id != failure.id)
                self._file(replace(race, consequences=(*others, consequence)))
                self._updated[race.id] = None
