"""One worker's search. It knows nothing of folders, processes or terminals."""

from collections import deque
from typing import Any, Self

import numpy as np

from muzz.build.program import Program
from muzz.campaign.events import Event, Kept, SharedSite
from muzz.campaign.loop.differences import Differences
from muzz.campaign.loop.exhausting import run_task
from muzz.campaign.loop.postponed import Mutant, Postponed
from muzz.campaign.loop.rare_schedules import plan_that_reaches
from muzz.campaign.loop.runner import Runner
from muzz.campaign.settings import Settings
from muzz.executor.observation import Observation, Records
from muzz.findings.executor_pool import ExecutorPool
from muzz.findings.model import Finding
from muzz.runtime.protocol import (
    COMPARISON,
    PAIR,
    PLAN,
    Delivery,
    News,
    Outcome,
    ResultFlag,
    RunFlag,
)
from muzz.schedule.plan import Plans
from muzz.search.corpus import Corpus, Entry
from muzz.search.cost import BATCH_OVERHEAD, most_ordinary
from muzz.search.exhaustive.proof import Task
from muzz.search.exhaustive.proofs import Proofs
from muzz.search.inputs.search import InputSearch
from muzz.search.schedules.openings import as_leaders, whole_cost
from muzz.search.schedules.search import ScheduleSearch

# An input may reach no new code and yet make two threads meet on one object.
_WORTH_KEEPING = int(News.EDGE | News.COUNT | News.PAIR)
_OFFERED_AT_ONCE = 256
_OFFERED_COST = 100_000_000
"""Of a batch of offered inputs. A deadline loses the batch in hand, so slow ones go singly."""
_REUSING = 4
"""One run in so many gets freed blocks and stack frames back at once, as it would natively."""
_EXPLORING = 4
"""Of the mutants of an input that needs a rare schedule, one in so many tries another."""
_POOL_RUNS = 1 << 17
"""Mutants share a pool of plans, with new seeds, which is made again after so many runs."""
_FIRST_SCHEDULES_COST = 4 * BATCH_OVERHEAD
"""What schedules may cost before the first input is mutated."""
_MEMORY_COST = 1_000_000_000


class Fuzzer:
    """Searches inputs and schedules together, a batch at a time."""

    def __init__(
        self, program: Program, settings: Settings, pool: ExecutorPool | None = None
    ) -> None:
        """`pool` lends it processes that are started already."""
        self._program, self._settings = program, settings
        self._rng = rng = np.random.default_rng(settings.seed)
        self._runner = runner = Runner(program, settings, pool)
        self.totals = runner.totals
        self.corpus = Corpus()
        self._inputs = InputSearch(
            self.corpus,
            rng,
            settings.dictionary,
            program.constants,
            settings.max_length,
            trace=self._compare,
            run_batch=self._mutate if program.custom_mutator or program.custom_crossover else None,
        )
        self._schedules = ScheduleSearch(rng, runner.sharing, settings.strategy)
        self._offered: deque[tuple[bytes, bool]] = deque()
        self._offered_at_once = 1
        self._postponed = Postponed()
        self._known: set[bytes] = set()
        self._kept_buckets = np.zeros(self.totals.total_edges, np.uint8)
        self._checks = int(RunFlag.CHECK | RunFlag.LEAKS * ("leak" in settings.detect))
        self._has_kept = False
        self._differences = Differences(settings.detect)
        self._is_test = settings.target.test is not None
        self._reads_input = runner.executor.setup["delivery"] == Delivery.HARNESS
        self._pool: Plans = np.zeros(0, PLAN)
        self._pool_runs = 0
        # For inputs and for schedules: how far ahead each is, and what each has lately found.
        self._schedules_lead = -_FIRST_SCHEDULES_COST
        self._finds = {"inputs": 1.0, "schedules": 1.0}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._runner.close()

    @property
    def pending(self) -> int:
        """How many offered inputs have yet to be run."""
        return len(self._offered)

    @property
    def reads_input(self) -> bool:
        """Whether any run has asked for its input."""
        return bool(self._reads_input)

    def offer(self, data: bytes, *, keep: bool) -> None:
        """An input from elsewhere. Unless `keep`, it is kept only if it reaches something new."""
        self._offered.append((data, keep))

    def start_from(self, data: bytes) -> None:
        """A starting input. It is kept, and the verdict depends on a run of it reaching its end."""
        self._runner.starting.expect(data)
        self.offer(data, keep=True)

    def learn(self, pairs: bytes) -> None:
        """What another worker, or an earlier campaign on the same build, knows about sharing."""
        self._runner.sharing.learn(np.frombuffer(pairs, PAIR))

    def know(self, finding: Finding) -> None:
        """A finding that need not be reported again."""
        self._runner.followup.triage.know(finding)

    def shrink_later(self, finding: Finding) -> None:
        """A known finding, which `finish` shrinks if that is still to be done."""
        self._runner.followup.shrink_later(finding)

    def examine(self, seen: Observation) -> None:
        """Looks for findings in a run that was made outside the search."""
        self._runner.followup.examine(seen)

    def advance(self, max_runs: int, task: Task | None = None) -> list[Event]:
        """Searches for some milliseconds, by the paths of `task` if there is one."""
        runner = self._runner
        # A test's search is short, so its findings can wait for `finish`.
        if not self._is_test and runner.followup.shrink_next():
            return self._events()
        runner.begin(max_runs)
        if not self.corpus and not self._offered:
            self.start_from(b"")
        if runner.follow_up_timeout() or runner.run_sample(self.corpus):
            pass
        elif self._offered and self._offered_are_due():
            self._run_offered()
        elif mutant := self._postponed.due():
            self._run_postponed(mutant)
        elif task:
            self._note_input(run_task(task, runner, self._settings, self._differences))
        elif self._schedules and runner.scheduled and self._schedules_are_due():
            self._run_schedules()
        elif self._is_test:
            self._run_again()
        else:
            self._run_mutants()
        runner.read_clock()
        return self._events()

    def advance_among(self, proofs: Proofs, max_runs: int) -> list[Event]:
        """As `advance`, where no coordinator shares the work between `proofs` and sampling."""
        due = proofs.next_task(self.totals.runs, self.totals.cost)
        if not due:
            return self.advance(max_runs)
        proof, task, runs = due
        events = self.advance(min(max_runs, runs), task)
        proofs.review(proof, task)
        return events

    def finish(self) -> None:
        """Follows up the timeouts that still wait, and shrinks every finding."""
        runner = self._runner
        runner.begin(0)
        seconds = self.totals.seconds
        try:
            while runner.follow_up_timeout(now=True):
                pass
            while runner.followup.shrink_next(now=True):
                pass
        finally:
            self.totals.seconds = seconds

    def last_events(self) -> list[Event]:
        """The remaining events and the work that is left, after `finish` or a deadline."""
        self._runner.count_broken_off()
        self._runner.followup.leave(self._runner.waiting())
        return self._events()

    def edge_map(self) -> bytes:
        """A byte of `Reached` flags for each edge."""
        return bytes(self._runner.executor.seen["reached"][: self.totals.total_edges])

    def shared_sites(self) -> list[SharedSite]:
        """The sites at which threads were seen to communicate."""
        return [SharedSite(*each) for each in self._runner.sharing.shared_sites().items()]

    def _events(self) -> list[Event]:
        followup = self._runner.followup
        events, followup.events = followup.events, []
        if self._has_kept:
            self._has_kept = False
            self._kept_buckets[:] = self._runner.executor.seen["buckets"][: len(self._kept_buckets)]
        return events

    def _offered_are_due(self) -> bool:
        """Starting inputs go before all else, as the verdict depends on each having been run."""
        starting = self._offered[0][0] in self._runner.starting
        return starting or not self._schedules or self._schedules_lead >= 0

    def _schedules_are_due(self) -> bool:
        keeps_input = self._is_test or self._settings.exhaustive or not self._reads_input
        return self._schedules_lead < 0 or keeps_input

    def _account(self, side: str, results: Records, finds: int) -> None:
        """Each side gets from a fifth to four fifths of the cost, by what it has lately found."""
        cost = int(results["cost"].sum())
        cost += BATCH_OVERHEAD
        self._postponed.allowance.earn(cost)
        fading = 0.5 ** (cost / _MEMORY_COST)
        self._finds[side] = self._finds[side] * fading + min(finds, 4)
        inputs, schedules = self._finds["inputs"] + 1, self._finds["schedules"] + 1
        share = min(0.8, max(0.2, schedules / (schedules + 2 * inputs)))
        self._schedules_lead += int(cost * (1 - share) if side == "schedules" else -cost * share)
        if not self._schedules:
            self._schedules_lead = max(self._schedules_lead, -_FIRST_SCHEDULES_COST)
        self._note_input(results)

    def _note_input(self, results: Records) -> None:
        if not self._reads_input:
            self._reads_input = bool((results["flags"] & ResultFlag.READ_INPUT).any())

    def _set_flags(self, runs: Records) -> None:
        flags = runs["flags"]
        seeds = runs["plan"]["seed"]
        flags[:] = np.where(seeds >> 8 & (_REUSING - 1), RunFlag.FAKE_STACK, RunFlag.REUSE)
        if share := self._runner.lenient_share:
            flags[seeds >> 16 < share * (1 << 16)] |= int(RunFlag.LENIENT)
        flags |= self._checks

    def _run_offered(self) -> None:
        runner, executor = self._runner, self._runner.executor
        runs, taken, offset = executor.runs, list[tuple[bytes, bool]](), 0
        while self._offered and len(taken) < min(runner.runs_left, self._offered_at_once):
            data, keep = self._offered[0]
            if offset + len(data) > len(executor.inputs):
                break
            self._offered.popleft()
            if data not in self._known or data in runner.starting:
                executor.inputs[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
                runs["input_offset"][len(taken)], runs["input_size"][len(taken)] = offset, len(data)
                taken.append((data, keep))
                offset += len(data)
        if not taken:
            return
        count = len(taken)
        runs["plan"][:count] = self._schedules.portfolio.plain(count, self._schedules.usual_choices)
        runs["flags"][:count] = self._checks | RunFlag.LIST_EDGES | RunFlag.FAKE_STACK
        starting = {data for data, _ in taken if data in runner.starting}
        results = runner.batch(count, patient=True)
        affordable = _OFFERED_COST // max(int(results["cost"].max()), 1)
        self._offered_at_once = max(1, min(affordable, 2 * self._offered_at_once, _OFFERED_AT_ONCE))
        # A run that makes the search hand over to the kernel's scheduler is made again there.
        again = runner.leaves_scheduler and runner.scheduled
        self._offered.extendleft(reversed(taken[len(results) - again :]))
        for index, (result, (data, keep)) in enumerate(zip(results, taken, strict=False)):
            if keep or result["news"] & _WORTH_KEEPING:
                self._keep(data, runs["plan"][index], result, None)
            if data in starting and result["threads"] and result["outcome"] <= Outcome.REJECTED:
                runner.ensure_race_check(data, runs["plan"][index])
        self._note_input(results)

    def _run_schedules(self) -> None:
        runner, schedules, executor = self._runner, self._schedules, self._runner.executor
        exploration = schedules.select()
        entry, profiling = exploration.entry, schedules.needs_profile(exploration)
        limit = min(runner.runs_left, len(executor.runs))
        turn = schedules.turn(exploration, limit, profiling=profiling)
        if turn.view.profile:
            weights = turn.view.profile.variables.ravel()
            executor.weights[: len(weights)] = weights
        runs = executor.runs[: len(turn.plans)]
        sizes = np.array([len(data) for data in turn.inputs])
        executor.inputs[: sizes.sum()] = np.frombuffer(b"".join(turn.inputs), np.uint8)
        which = np.arange(len(runs)) // turn.group % len(sizes)
        runs["input_offset"], runs["input_size"] = (sizes.cumsum() - sizes)[which], sizes[which]
        _copy_plans(runs, turn.plans)
        self._set_flags(runs)
        as_leaders(runs["flags"], turn.group)
        runs["flags"][0] |= int(RunFlag.TRACE) * profiling
        version = runner.sharing.version
        results = runner.batch(len(runs), hidden=turn.view.hidden, group=turn.group)
        plans, news = runs["plan"], results["news"]  # The runner has added to the plans.
        schedules.observe(exploration, turn._replace(plans=plans), results)
        if profiling:
            schedules.set_profile(exploration, runner.steps, results[0], version)
        if turn.inputs == [entry.data]:
            for index, kind in self._differences.suspects(entry.data, runs[: len(news)], results):
                runner.followup.compare(executor, entry.data, runs[index], kind)
        for index in np.flatnonzero(news & News.EDGE).tolist():
            if (data := turn.inputs[which[index]]) == entry.data:
                self._keep_schedule(entry, plans[index], results[index])
            else:
                self._keep(data, plans[index], results[index], entry)
        self._account("schedules", results, int(np.count_nonzero(news & (News.PAIR | News.EDGE))))

    def _run_again(self) -> None:
        """A test has no input to mutate, so one with no schedules either is just repeated."""
        runs = self._runner.executor.runs[:1]
        runs["input_size"] = 0
        self._plan_mutants(runs)
        self._set_flags(runs)
        self._runner.batch(1)

    def _run_mutants(self) -> None:
        runner, inputs, executor = self._runner, self._inputs, self._runner.executor
        count = inputs.fill(executor.runs, executor.inputs, runner.runs_left)
        runs = executor.runs[: min(count, runner.runs_left)]  # Filling may have made runs itself.
        if len(runs) > inputs.pinned:
            self._plan_mutants(runs[inputs.pinned :])
            self._follow_parents(runs)
        self._set_flags(runs)
        most_cost = most_ordinary(max(span.entry.cost for span in inputs.spans))
        results = runner.batch(len(runs), most_cost=most_cost)
        last, finds = len(results) - 1, 0
        if results["outcome"][last] == Outcome.TOO_COSTLY:
            mutant = Mutant(runner.input_of(runs[last]), runs[last].copy(), inputs.parent(last))
            self._postponed.add(mutant, is_new=bool(results["news"][last] & News.FAILURE))
            results["news"][last] = 0
        for index in np.flatnonzero(results["news"] & _WORTH_KEEPING).tolist():
            data, plan = runner.input_of(runs[index]), runs["plan"][index]
            finds += self._keep(data, plan, results[index], inputs.parent(index))
        self._account("inputs", results, finds)
        self._collect_siblings(runs, results)
        inputs.observe(results)

    def _run_postponed(self, mutant: Mutant) -> None:
        executor = self._runner.executor
        executor.inputs[: len(mutant.data)] = np.frombuffer(mutant.data, np.uint8)
        executor.runs[0] = mutant.run
        executor.runs["input_offset"][0] = 0
        results = self._runner.batch(1)
        if results["news"][0] & _WORTH_KEEPING:
            self._keep(mutant.data, executor.runs["plan"][0], results[0], mutant.parent)
        self._postponed.allowance.charge(int(results["cost"][0]))

    def _collect_siblings(self, runs: Records, results: Records) -> None:
        usable = np.flatnonzero((results["threads"] > 0) & (results["outcome"] == Outcome.OK))
        for entry, start, stop in self._inputs.spans if len(usable) else ():
            if (siblings := self._schedules.siblings_of(entry)) is not None:
                own = usable[slice(*np.searchsorted(usable, [start, stop]))]
                own = own[results["cost"][own] <= 2 * entry.cost]
                mutants = (self._runner.input_of(runs[index]) for index in own.tolist())
                siblings.add(mutants, solved=start < self._inputs.pinned)

    def _plan_mutants(self, runs: Records) -> None:
        self._pool_runs -= len(runs)
        if self._pool_runs < 0 or len(self._pool) < len(runs):
            size = min(len(self._runner.executor.runs), 4 * len(runs))
            plans = self._schedules.portfolio.plain(size, self._schedules.usual_choices)
            self._pool, self._pool_runs = self._rng.permutation(plans), min(_POOL_RUNS, 32 * size)
        start = self._rng.integers(len(self._pool) - len(runs) + 1)
        _copy_plans(runs, self._pool[start : start + len(runs)])
        runs["plan"]["seed"] ^= self._rng.integers(1 << 32, dtype=np.uint32)

    def _follow_parents(self, runs: Records) -> None:
        """Gives most mutants of an input that needs a rare schedule that same schedule."""
        for entry, start, stop in self._inputs.spans:
            if (
                start >= self._inputs.pinned
                and entry.plan is not None
                and entry.plan["script_count"]
            ):
                following = runs["plan"][start + (stop - start) // _EXPLORING : stop]
                seeds = following["seed"].copy()
                following[:] = entry.plan
                following["seed"] = seeds

    def _compare(self, data: bytes, entry: Entry) -> Records | None:
        return self._runner.compare(data, entry) if self._reads_input else np.zeros(0, COMPARISON)

    def _mutate(self, count: int) -> Records:
        """A batch in which the harness's own mutator makes inputs. These are no runs."""
        executor = self._runner.executor
        results: Records = executor.results[: executor.run_batch(count)]
        return results

    def _keep(self, data: bytes, plan: Any, result: Any, parent: Entry | None) -> bool:
        runner = self._runner
        new_edges, threaded = bool(result["news"] & News.EDGE), bool(result["threads"])
        if data in self._known:
            return False
        self._known.add(data)
        entry = self._entry(data, plan, result)
        edges = entry.edges
        if new_edges and (exact := self._exact_plan(entry, unless_calm=True)) is not None:
            entry.plan = exact
        self.corpus.add(entry, parent)
        if threaded:
            self._schedules.add(entry)
        self.totals.corpus += 1
        self.totals.threaded_corpus += threaded
        features = self._features(edges) if parent else b""
        runner.followup.events.append(
            Kept(data, threaded, new_edges, not parent, features=features)
        )
        return True

    def _keep_schedule(self, known: Entry, plan: Any, result: Any) -> None:
        """A schedule took a known input to new edges, so the two together are a new entry."""
        entry = self._entry(known.data, plan, result)
        if (exact := self._exact_plan(entry, unless_calm=False)) is not None:
            entry.plan = exact
            self.corpus.add(entry, known)

    def _entry(self, data: bytes, plan: Any, result: Any) -> Entry:
        self._has_kept = True
        first = int(result["edges_offset"])
        edges = self._runner.executor.edges[first : first + int(result["edges_count"])]
        entry = Entry(
            data, edges, whole_cost(result), int(result["steps"]), bool(result["threads"])
        )
        entry.path, entry.plan = int(result["path"]), plan
        entry.new_pairs = int(bool(result["news"] & News.PAIR))
        return entry

    def _exact_plan(self, entry: Entry, *, unless_calm: bool) -> Any:
        """A plan that is sure to take the entry to its new edges, if mutants are to have one."""
        runner = self._runner
        if not (self._reads_input and entry.threaded and runner.scheduled) or self._is_test:
            return None
        new = entry.edges[self._kept_buckets[entry.edges] == 0]
        return plan_that_reaches(runner.executor, entry, new, unless_calm=unless_calm)

    def _features(self, edges: Records) -> bytes:
        """The buckets of these edges that were not reached before this batch."""
        buckets = self._runner.executor.seen["buckets"][edges]
        new = np.unpackbits(buckets & ~self._kept_buckets[edges]).reshape(-1, 8).nonzero()
        return bytes((edges[new[0]].astype(np.int64) * 8 + new[1]).data)


def _copy_plans(runs: Records, plans: Plans) -> None:
    """As bytes: NumPy copies a struct field by field, which takes longer than the runs would."""
    raw = f"V{PLAN.itemsize}"
    runs["plan"].view(raw)[:] = plans.view(raw)
