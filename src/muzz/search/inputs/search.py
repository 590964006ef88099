"""Fills batches with inputs, and learns from their results."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from muzz.executor.observation import Records
from muzz.executor.target import MAX_INPUT_BYTES
from muzz.runtime.protocol import RunFlag
from muzz.search.corpus import Corpus, Entry
from muzz.search.inputs.comparison_queue import ComparisonQueue, Running, Trace
from muzz.search.inputs.custom import CustomMutator, RunBatch
from muzz.search.inputs.havoc import Arena, Batch, Havoc

DEFAULT_MAX_LENGTH = 1 << 20
"""Unless the user sets a length, inputs grow to this size, or keep that of a longer parent."""
MOST_BATCH_COST = 20_000_000
"""Longer batches would save little, and delay the use of what they find."""

_FIRST_LENGTH = 64
"""Mutants start short, since a change is then likelier to hit a byte that matters."""
_RUNS_PER_BYTE = 64
"""The length limit doubles when this many runs for each of its bytes have found nothing."""


class Span(NamedTuple):
    """`runs[start:stop]` derive from `entry`."""

    entry: Entry
    start: int
    stop: int


class InputSearch:
    """The input half of the search. The same generator and results give the same inputs.

    Without `trace` no comparisons are solved. `fill` and `observe` may both call it.
    `run_batch` is for harnesses, which may have mutators of their own.
    """

    def __init__(
        self,
        corpus: Corpus,
        rng: np.random.Generator,
        dictionary: Iterable[bytes] = (),
        constants: Iterable[bytes] = (),
        max_length: int | None = None,
        *,
        trace: Trace | None = None,
        run_batch: RunBatch | None = None,
    ) -> None:
        self.corpus = corpus
        self.max_length = max_length or MAX_INPUT_BYTES
        self._most_growth = max_length or DEFAULT_MAX_LENGTH
        self.spans: list[Span] = []
        """The last batch, parent by parent."""
        self.pinned = 0
        """The first so many runs have been given their parent's plan, and must keep it."""
        self._rng = rng
        self._havoc = Havoc(dictionary, constants)
        self._stages = ComparisonQueue(self._havoc, rng, self._most_growth, trace)
        self._custom = CustomMutator(run_batch, self._havoc, rng) if run_batch else None
        self._staged: list[tuple[Running, int, int]] = []
        self._batch: Batch | None = None
        self._origin = Entry(b"")
        self._turn = self._origin
        self._turn_left = 0
        self._length = _FIRST_LENGTH
        self._runs = 0
        self._fruitless_runs = 0

    def fill(self, runs: Records, arena: Arena, limit: int) -> int:
        """Writes from 1 to `limit` inputs from the start of `arena`, and points `runs` at them.

        Pass the same two arrays each time, and call `observe` before the next `fill`.
        """
        if self._batch is None or self._batch.runs is not runs or self._batch.arena is not arena:
            self._batch = Batch(runs, arena, self.max_length)
        batch = self._batch
        batch.clear()
        self.spans, self._staged, self.pinned = [], [], 0
        self._take_new_entries()
        # Early on nearly every batch finds something, on which the next one should build.
        limit = min(limit, len(runs), 32 + self._runs // 4)
        if self._fill_by_harness(batch, limit):
            return batch.count

        budget = MOST_BATCH_COST - self._fill_stages(batch, limit)
        if self.pinned:
            limit = min(limit, 2 * self.pinned + self._runs // 64)
        while batch.count < limit and batch.room >= 0 and (budget > 0 or not batch.count):
            entry = self._current_turn()
            start, cost = batch.count, entry.mutant_cost
            count = min(self._turn_left, limit - start, max(1, budget // cost))
            # Equal paths do not prove that the bytes cut off meant nothing to the threads.
            whole = entry.trimmed is None or (entry.threaded and entry.turns % 4 == 0)
            parent = entry.data if whole else entry.trimmed or b""
            seed = self._rng.bit_generator.random_raw() >> 1
            self._havoc.mutate(batch, parent, self._capacity(parent), count, int(seed))
            self.spans.append(Span(entry, start, batch.count))
            self._turn_left -= batch.count - start
            budget -= (batch.count - start) * cost
        return batch.count

    def parent(self, run: int) -> Entry:
        """The entry that a run of the last batch derives from; an empty one if there was none."""
        return self.spans[bisect_right(self.spans, run, key=lambda span: span.start) - 1].entry

    def observe(self, results: Records) -> None:
        """Takes the results of the runs that were made, which may be only the batch's first."""
        self._runs += len(results)
        self._fruitless_runs += len(results)
        costs = results["cost"]
        for entry, start, stop in self.spans:
            if self.pinned <= start < len(results):
                cost = int(costs[start:stop].sum())
                entry.runs += min(stop, len(results)) - start
                entry.spent += cost
                self._stages.earn(cost)
        self.corpus.count_paths(results["path"][self.pinned :])
        # A comparison stage may ask for a traced run, which can overwrite `results`.
        answers = [(each, results[start:stop].copy()) for each, start, stop in self._staged]
        self._staged = []
        for running, answer in answers:
            self._stages.answer(running, answer)

    def _take_new_entries(self) -> None:
        donors = self._havoc.donors
        for entry in self.corpus.entries[len(donors) :]:
            donors.append(entry.data)
            self._stages.admit(entry)
            self._fruitless_runs = 0
        if (
            self._fruitless_runs > self._length * _RUNS_PER_BYTE
            and self._length < self._most_growth
        ):
            self._length *= 2
            self._fruitless_runs = 0

    def _capacity(self, parent: bytes) -> int:
        grown = min(self._most_growth, max(self._length, 2 * len(parent)))
        return min(self.max_length, max(grown, len(parent)))

    def _current_turn(self) -> Entry:
        if self._turn_left <= 0:
            self._turn, self._turn_left = (
                self.corpus.select() if self.corpus else (self._origin, 32)
            )
            self._stages.suggest(self._turn)
        return self._turn

    def _fill_stages(self, batch: Batch, limit: int) -> int:
        """Returns the likely cost of the runs added."""
        cost = 0
        for running in self._stages.due():
            entry, start = running.entry, batch.count
            if start == limit or cost >= MOST_BATCH_COST or batch.room < 0:
                break
            count = min(limit - start, 1 + (MOST_BATCH_COST - cost) // entry.mutant_cost)
            inputs = running.take(count, batch.room)
            self._staged.append((running, start, start + len(inputs)))
            if inputs:
                batch.extend([data[: self.max_length] for data in inputs])
                self.spans.append(Span(entry, start, batch.count))
                cost += len(inputs) * entry.mutant_cost
                plans = batch.runs["plan"][start : batch.count]
                plans[:] = np.zeros((), plans.dtype) if entry.plan is None else entry.plan
        self.pinned = batch.count
        return cost

    def _fill_by_harness(self, batch: Batch, limit: int) -> bool:
        """As in libFuzzer, a harness's mutator replaces ours, and its crossover has some turns."""
        custom = self._custom
        if custom is None or not any(custom.has.values()):
            return False
        cross = custom.has[RunFlag.CROSS] and self._rng.random() < 0.2
        hook = RunFlag.CROSS if cross else RunFlag.MUTATE
        if not custom.has[hook]:
            return False
        entry = self._current_turn()
        parent = entry.data[: self.max_length]
        # A format's smallest input may be longer than our own first mutants.
        capacity = min(self.max_length, max(4096, self._capacity(parent)))
        count = min(limit, self._turn_left, 1 + MOST_BATCH_COST // entry.mutant_cost)
        mutants = custom.mutants(hook, batch.runs, batch.arena, parent, capacity, count)
        if not custom.has[hook]:
            return self._fill_by_harness(batch, limit)
        self._turn_left -= count
        batch.extend(mutants or [parent] * min(count, 1 + batch.room // capacity))
        self.spans.append(Span(entry, 0, batch.count))
        return True
