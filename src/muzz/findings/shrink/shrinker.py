"""Shrinks a failing run: its input and its schedule in turn, until neither gets simpler."""

import dataclasses
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from muzz.findings.confirm.witness import Suspects
from muzz.findings.executor_pool import ExecutorPool, Trial
from muzz.findings.exploring import Explorer
from muzz.findings.shrink import reductions
from muzz.findings.shrink.reductions import Script
from muzz.runtime.protocol import RunFlag
from muzz.schedule.decisions import RETRIES
from muzz.schedule.record import Schedule

_MOVES = (
    reductions.merged_turns,
    reductions.without_threads,
    reductions.reordered_turns,
    reductions.lower_values,
)
# With more than this, deleting decisions one by one would take most of the budget.
_MANY_PREEMPTIONS = 4
# A search for fewer preemptions ends once it has spent this share of the budget on finding none.
_FRUITLESS_SHARE = 1 / 8
# To lose the last one, only the order of whole turns can change. The likely orders come first, and
# a crowd of threads has too many others.
_LAST_PREEMPTION_SHARE = 1 / 32
# Random restarts end after this many in a row have failed to improve on the best schedule.
_FRUITLESS_RESTARTS = 24
# Moving a preemption by one step costs a run, so it is moved no further than this.
_MAX_SLIDE_STEPS = 32


class Shrinker:
    """Takes a simpler run only if it shows the same bug, so `best` always does."""

    def __init__(
        self, pool: ExecutorPool, start: Trial, shows: Callable[[Trial], bool], end: float
    ) -> None:
        """`start` must have a schedule. Shrinking stops when `pool.work` reaches `end`."""
        self.best = start
        self._pool = pool
        self._setup = start.setup
        self._shows = shows
        self._end = end
        self._tried: set[int] = set()
        self._points = self.schedule.sites

    @property
    def schedule(self) -> Schedule:
        """The schedule of the best run so far."""
        assert self.best.seen.schedule
        return self.best.seen.schedule

    def shrink(self, functions: Sequence[str], enough: int = 0) -> None:
        """Shrinks until the budget is spent. New preemptions are sought in `functions` first.

        A schedule with `enough` preemptions is not worth a search for one with fewer.
        """
        self._attempt(self._data, ())
        if enough and len(_unusual(self.schedule)) > enough:
            self._witness_afresh()
        if self.schedule.preemptions > _MANY_PREEMPTIONS and not self.best.is_cheap:
            self._first_of(reductions.at_rare_sites(self.schedule.decisions))
        if self.schedule.preemptions > _MANY_PREEMPTIONS:
            self._cut_tail()
            self._transplant()
        self._descend()
        if self._avoid_retries(functions):
            self._descend()
        if self.schedule.preemptions > enough and self._has_budget():
            self._search(functions, enough)
            self._descend()

    def settle(self, end: float) -> None:
        """Moves each preemption as late as it can be: to just before the step that matters."""
        self._end = end
        # Shrinking may have run out of budget with a preemption left that the bug does not need.
        if self.schedule.preemptions <= _MANY_PREEMPTIONS:
            while self._first_of(self._without_one()):
                pass
        traced = self._setup.adding(RunFlag.TRACE)
        for rank in range(self.schedule.preemptions):
            seen = self._pool.run(traced, self._data, self.schedule).seen
            if not self._has_budget() or seen.schedule != self.schedule:
                return
            script = self.schedule.decisions
            index = [i for i, each in enumerate(script) if each.kind == "preempt"][rank]
            # What the thread would have gone on to do shows when the preemption is left out.
            head = replace(self.schedule, decisions=script[:index])
            steps = self._pool.run(traced, self._data, head).seen.steps[
                seen.decision_steps[index] :
            ]
            for step in steps[1:_MAX_SLIDE_STEPS]:
                site = self._pool.code.site_key(int(step["site"]))
                moved = replace(script[index], site=site, occurrence=int(step["occurrence"]))
                if step["thread"] != steps[0]["thread"] or not self._attempt(
                    self._data, (*script[:index], moved, *script[index + 1 :]), or_equal=True
                ):
                    break
            if rank + 1 >= self.schedule.preemptions:
                return

    @property
    def _data(self) -> bytes:
        return self.best.seen.input

    def _has_budget(self) -> bool:
        return self._pool.work < self._end

    def _without_one(self) -> Iterator[Script]:
        script = self.schedule.decisions
        for index, decision in enumerate(script):
            if decision.kind != "forced":
                yield script[:index] + script[index + 1 :]

    def _witness_afresh(self) -> None:
        """Holds a thread at a racing access, in the calmest run that has the two unordered.

        The preemptions under which the search met the race have seldom anything to do with it.
        """
        pairs = {frozenset((each.first.site, each.second.site)) for each in self.best.seen.races}
        end = (self._pool.work + self._end) / 2
        run = partial(self._pool.run, self._setup, self._data)
        for script in reductions.beginnings(self.schedule.decisions):
            seen = run(replace(self.schedule, decisions=script)).seen
            for trial in Suspects(self._pool, lambda pair: pair not in pairs).seek_witnesses(seen):
                is_witness = trial.seen.races and self._consider(run(trial.seen.schedule))
                if is_witness or self._pool.work > end:
                    return

    def _avoid_retries(self, functions: Sequence[str]) -> bool:
        """Looks for a schedule in which no call returns in vain.

        Later decisions count the steps that a retry adds, so to delete it alone spoils them.
        """
        script = tuple(each for each in self.schedule.decisions if each.kind not in RETRIES)
        if script == self.schedule.decisions or not self._has_budget():
            return False
        end = self._pool.work + (self._end - self._pool.work) * _FRUITLESS_SHARE
        explorer = Explorer(self._pool, self._setup, self._data, end)
        known = replace(explorer.widened(self.schedule, functions, self.best), decisions=script)
        return any(map(self._consider, explorer.near(known, self.schedule.preemptions)))

    def _cut_tail(self) -> None:
        """Bisects for the shortest start of the schedule after which the bug shows calmly.

        The last preemptions that remain are then those that do the damage.
        """
        script = self.schedule.decisions
        ends = [index + 1 for index, each in enumerate(script) if each.kind != "forced"]
        bisect_left(ends[:-1], True, key=lambda end: self._attempt(self._data, script[:end]))

    def _transplant(self) -> None:
        """Tries the places of the latest preemptions, one at a time, in an otherwise calm run.

        In a stress test each decision counts the rounds that the earlier ones led to, so deleting
        one spoils all that follow. But the same window opens in every round.
        """
        end = self._end
        self._end = (self._pool.work + end) / 2
        calm = replace(self.schedule, decisions=(), sites=self._points)
        seen = self._pool.run(self._setup.adding(RunFlag.TRACE), self._data, calm).seen
        find = self._pool.program.sites.find
        self._first_of(reductions.transplants(self.schedule.decisions, seen, find))
        self._end = end

    def _descend(self) -> None:
        before = None
        while before is not self.best and self._has_budget():
            before = self.best
            # A long input must not use up what the schedule needs.
            end = self._end
            self._end -= (end - self._pool.work) * (0.7 if self.schedule.preemptions else 0)
            self._shrink_input()
            self._end = end
            self._shrink_schedule()

    def _shrink_input(self) -> None:
        def delete(start: int, stop: int) -> bool:
            data, script = self._data[:start] + self._data[stop:], self.schedule.decisions
            shifted = reductions.earlier(script) if self.schedule.preemptions < 4 else ()
            return any(self._attempt(data, each) for each in (script, *shifted))

        reductions.delete_spans(lambda: self._data, delete, self._has_budget)

    def _shrink_schedule(self) -> None:
        def delete(start: int, stop: int) -> bool:
            script = self.schedule.decisions
            if len(script) > 16 and all(each.kind == "forced" for each in script[start:stop]):
                return False
            return self._first_of(reductions.without(script, start, stop))

        before = None
        while before is not self.best and self._has_budget():
            before = self.best
            reductions.delete_spans(lambda: self.schedule.decisions, delete, self._has_budget)
            for simpler in _MOVES:
                while self._first_of(simpler(self.schedule.decisions)):
                    pass
            while self._first_of(self._waiting_instead()):
                pass

    def _waiting_instead(self) -> Iterator[Script]:
        """Scripts in which a thread is not preempted, but goes on until it has to stop."""
        schedule = replace(self.schedule, sites=self._points)
        script = schedule.decisions
        for index, decision in enumerate(script):
            if decision.kind == "preempt" and self._has_budget():
                head = replace(schedule, decisions=script[:index])
                made = self._pool.run(self._setup, self._data, head).seen.schedule
                for stop in made.decisions[index : index + 1] if made else ():
                    stop = replace(stop, target=decision.target)
                    yield (*script[:index], stop, *script[index + 1 :])

    def _search(self, functions: Sequence[str], enough: int) -> None:
        """Leaves a local minimum by trying other schedules, systematically and then at random."""
        room = self._end - self._pool.work

        def patience() -> float:
            share = _FRUITLESS_SHARE if self.schedule.preemptions > 1 else _LAST_PREEMPTION_SHARE
            return min(self._pool.work + room * share, self._end)

        explorer = Explorer(self._pool, self._setup, self._data, self._end)
        wide = explorer.widened(self.schedule, functions, self.best)
        while self.schedule.preemptions > enough:
            known = replace(wide, decisions=self.schedule.decisions)
            explorer.end = patience()
            if not any(map(self._consider, explorer.near(known, self.schedule.preemptions - 1))):
                break
            self._shrink_schedule()
        if explorer.has_time or self.schedule.preemptions < 2:
            # Either every schedule with fewer preemptions was tried, or only one with none would be
            # better, and random plans seldom have none.
            return
        explorer.end = patience()
        choices = int(self.best.seen.result["choices"])
        fruitless = 0
        for trial in explorer.at_random(wide, choices, self.schedule.preemptions):
            if trial.seen.schedule and self._shows(trial):
                rival = Shrinker(self._pool, trial, self._shows, self._end)
                rival._shrink_schedule()
                before = self.schedule.preemptions
                fruitless = 0 if self._consider(rival.best) else fruitless + 1
                if self.schedule.preemptions < before:
                    explorer.end = patience()
                if fruitless > _FRUITLESS_RESTARTS or self.schedule.preemptions <= enough:
                    return

    def _first_of(self, scripts: Iterable[Script]) -> bool:
        for script in scripts:
            if not self._has_budget():
                break
            if self._attempt(self._data, script):
                return True
        return False

    def _attempt(self, data: bytes, script: Script, or_equal: bool = False) -> bool:
        fingerprint = hash((data, script))
        if not self._has_budget() or (fingerprint in self._tried and not or_equal):
            return False
        self._tried.add(fingerprint)
        schedule = replace(self.schedule, decisions=script, sites=self._points)
        return self._consider(self._pool.run(self._setup, data, schedule), or_equal)

    def _consider(self, trial: Trial, or_equal: bool = False) -> bool:
        if trial.seen.schedule is None:
            return False
        new, old = _complexity(trial), _complexity(self.best)
        if (new[:4] <= old[:4] if or_equal else new < old) and self._really_shows(trial):
            self.best = trial
            # A run records only the points that it came to.
            self._points = tuple({*self._points, *trial.seen.schedule.sites})
            return True
        return False

    def _really_shows(self, trial: Trial) -> bool:
        """A hasty run gives up on threads that poll, though they may have been about to get on."""
        if not self._shows(trial) or not (trial.setup.hasty and trial.gave_up):
            return self._shows(trial)
        patient = dataclasses.replace(trial.setup, hasty=False)
        assert trial.seen.schedule
        schedule = replace(trial.seen.schedule, sites=self._points)
        if self._shows(self._pool.run(patient, trial.seen.input, schedule)):
            return True
        self._setup = patient
        return False


def _unusual(schedule: Schedule) -> Script:
    return tuple(each for each in schedule.decisions if each.kind != "forced")


def _complexity(trial: Trial) -> tuple[int, ...]:
    """Orders runs by simplicity: of two runs, the one with the lower tuple is simpler."""
    schedule = trial.seen.schedule
    assert schedule
    unusual = len(_unusual(schedule))
    values = sum(each.value for each in schedule.decisions)
    sizes = schedule.preemptions, len(trial.seen.input), unusual, len(schedule.decisions), values
    return bool(schedule.reorderings), *sizes
