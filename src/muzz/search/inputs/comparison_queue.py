"""Decides which entries get a comparison stage and when, and feeds its rounds into batches."""

from collections.abc import Callable, Iterator

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import News, Outcome
from muzz.search.corpus import Entry
from muzz.search.inputs.comparison_stage import (
    ComparisonStage,
    Round,
    colour,
    repairs,
    replace,
    trim,
)
from muzz.search.inputs.comparisons import Solver
from muzz.search.inputs.havoc import Havoc

Trace = Callable[[bytes, Entry], Records | None]
"""The comparisons of an input's run under an entry's plan, or None if it cannot be made now."""

_AT_ONCE = 4
"""A round waits for the one before it, so a few stages run side by side to fill a batch."""
_MOST_OPERANDS = 512
"""Havoc picks tokens uniformly, so a longer table would dilute the useful ones."""
_RUNS_OF_A_STAGE = 64
"""About what a stage takes at least. A costly entry gets one only after as many mutants."""
# Estimates of the work that no run's own cost accounts for.
_TRACE_COST = 1_000_000
_COMPARISON_COST = 2_000
_ROUND_COST = 200_000
_INPUT_COST = 5_000
_FIRST_CREDIT = 200_000_000
"""Magic numbers bar the way from the first run on, so stages need not wait for havoc to earn it."""
_SHARE = 0.2
"""Stages may spend this share of what havoc does, so one that solves nothing costs little."""
_REWARD = 20_000_000
"""A round that reaches new code earns about the cost of one more step."""
# Each repair takes a traced run, and most formats have no checksum. So repairs become rare, unless
# they reach new code.
_FIRST_REPAIRS, _REPAIRS_A_STAGE, _MOST_REPAIRED = 32, 0.25, 8


class Running:
    """A stage, and how far its round has got."""

    def __init__(self, entry: Entry, rounds: ComparisonStage) -> None:
        self.entry = entry
        self.finished = False
        self._rounds = rounds
        self._inputs: Iterator[bytes] | None = iter(next(rounds, ()))
        self._unanswered: list[bytes] = []
        self._results: list[Records] = []

    def take(self, count: int, room: int) -> list[bytes]:
        """The round's next inputs, beginning with those that the last batch did not get to."""
        taken: list[bytes] = []
        while len(taken) < count and room >= 0:
            if len(taken) == len(self._unanswered):
                data = None if self._inputs is None else next(self._inputs, None)
                if data is None:
                    self._inputs = None
                    break
                self._unanswered.append(data)
            taken.append(self._unanswered[len(taken)])
            room -= len(taken[-1])
        return taken

    def answer(self, results: Records) -> None:
        """Takes the results of the first inputs taken, and goes on if that ends the round."""
        del self._unanswered[: len(results)]
        self._results.append(results.copy())
        if len(results) and results["outcome"][-1] >= Outcome.TIMEOUT:
            self._inputs, self._unanswered = None, []
        if self._inputs is None and not self._unanswered:
            following: Round | None = None
            try:
                following = self._rounds.send(np.concatenate(self._results))
            except StopIteration:
                self.finished = True
            self._inputs = None if following is None else iter(following)
            self._results = []


class ComparisonQueue:
    """The stages under way, and the entries that wait for one."""

    def __init__(
        self, havoc: Havoc, rng: np.random.Generator, max_length: int, trace: Trace | None
    ) -> None:
        self._operands = havoc.operands
        self._known_operands: set[bytes] = set()
        self._rng = rng
        self._trace = trace
        self._solver = Solver([*havoc.constants.items, *havoc.dictionary.items], max_length)
        self._running: list[Running] = []
        self._waiting: list[Entry] = []
        self._credit: float = _FIRST_CREDIT
        self._repair_credit: float = _FIRST_REPAIRS

    def admit(self, entry: Entry) -> None:
        """Takes a new entry. The newest favoured one reaches furthest, and so goes first."""
        if entry.favoured and not entry.costly:
            self._waiting.append(entry)

    def suggest(self, entry: Entry) -> None:
        """If nothing else waits, starts an entry's stage, or repeats it with colouring."""
        if self._waiting or len(self._running) >= _AT_ONCE:
            return
        if entry.costly and entry.runs < _RUNS_OF_A_STAGE:
            return
        if not entry.compared:
            self._waiting.append(entry)
        elif self._trace and entry.favoured and entry.spent > _TRACE_COST << 3 * entry.colourings:
            self._running.append(Running(entry, self._coloured_stage(entry)))

    def due(self) -> list[Running]:
        """The stages that get runs in the next batch."""
        self._running = [running for running in self._running if not running.finished]
        while len(self._waiting) > 1 and not self._waiting[-1].favoured:
            self._waiting.pop()
        if self._waiting and len(self._running) < _AT_ONCE and self._credit > 0:
            entry = self._waiting.pop()
            if not entry.compared:
                log = self._traced(entry, entry.data)
                if log is None and self._trace:
                    self._waiting.append(entry)
                else:
                    entry.compared = True
                    self._running.insert(0, Running(entry, self._first_stage(entry, log)))
        return self._running if self._credit > 0 else []

    def answer(self, running: Running, results: Records) -> None:
        """Hands a stage its results, and charges for them."""
        self._credit -= int(results["cost"].sum()) + len(results) * _INPUT_COST + _ROUND_COST
        self._credit += _REWARD * bool((results["news"] & int(News.EDGE)).any())
        running.answer(results)

    def earn(self, havoc_cost: int) -> None:
        """Credits the stages with their share."""
        self._credit = min(_FIRST_CREDIT, self._credit + _SHARE * havoc_cost)

    def _first_stage(self, entry: Entry, log: Records | None) -> ComparisonStage:
        if log is not None:
            yield from self._solve(entry, entry.data, log)
        yield from trim(entry)
        # In an input of a few repeated bytes every operand matched nearly everywhere.
        data = entry.trimmed or entry.data
        if log is not None and entry.favoured and len(set(data[:64])) * 3 < len(data[:64]):
            yield from self._coloured_stage(entry)

    def _coloured_stage(self, entry: Entry) -> ComparisonStage:
        entry.colourings += 1
        data = yield from colour(entry, self._rng)
        if (log := self._traced(entry, data)) is not None:
            yield from self._solve(entry, data, log)

    def _solve(self, entry: Entry, data: bytes, log: Records) -> ComparisonStage:
        """An edit that breaks a checksum never gets to its own comparison, so some are repaired."""
        spoiling = yield from replace(entry, data, log, self._solver, self._learn, self._rng)
        self._repair_credit += _REPAIRS_A_STAGE
        inputs: list[bytes] = []
        for edit in spoiling[: min(int(self._repair_credit), _MOST_REPAIRED)]:
            self._repair_credit -= 1
            edited = edit.apply(data, self._rng)
            if (after := self._traced(entry, edited)) is not None:
                inputs += repairs(edited, edit, (log, after), self._solver, self._rng)
        if inputs:
            results = yield dict.fromkeys(inputs)
            self._repair_credit += _FIRST_REPAIRS * bool((results["news"] & int(News.EDGE)).any())

    def _traced(self, entry: Entry, data: bytes) -> Records | None:
        log = self._trace(data, entry) if self._trace else None
        if log is not None:
            self._credit -= _TRACE_COST + 8 * entry.cost + len(log) * _COMPARISON_COST
            for token in self._solver.note(data, log):
                self._learn(token)
        return log

    def _learn(self, token: bytes) -> None:
        if token in self._known_operands:
            return
        self._known_operands.add(token)
        if len(self._operands) < _MOST_OPERANDS:
            self._operands.append(token)
        else:
            index = int(self._rng.integers(_MOST_OPERANDS))
            self._known_operands.remove(self._operands.items[index])
            self._operands[index] = token
