"""Follows up the runs that failed or look suspect, and turns what triage says into events."""

import dataclasses
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from muzz.build.program import Program
from muzz.campaign.events import Doubt, Event, Found, Notice, Totals
from muzz.campaign.settings import Settings
from muzz.executor.executor import Executor
from muzz.executor.observation import Observation, Records, has_failed
from muzz.findings.executor_pool import UNIT_NS, ExecutorPool
from muzz.findings.identifiers import listed_as
from muzz.findings.kinds import Kind
from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.shrink.shrinking import DEFAULT_WORK
from muzz.findings.triage import Triage
from muzz.runtime.protocol import Outcome, PairKind, ResultFlag, RunFlag, Threading

# When a run that was given up proves to end, the search's runs get this many times the patience.
_MORE_PATIENCE = 64
_MOST_PATIENCE = 1 << 20
# Suspects that had no witness are tried again for at most this share of the search's own work.
_WITNESS_SHARE = 0.25
_RACES = (PairKind.RACE, PairKind.WITNESS)
_LEFT_OVER = (
    "The search ended while a run that failed, timed out or looked suspect was still to be looked "
    "into. Run the same command again, which takes that up first, or allow more with -V."
)


class Followup:
    """Confirms and shrinks the failures that the search meets. These runs do not count for -E."""

    def __init__(
        self,
        program: Program,
        settings: Settings,
        totals: Totals,
        pool: ExecutorPool | None,
    ) -> None:
        self.events: list[Event] = []
        self.triage = Triage(program, settings.target, settings.detect, settings.suppressions, pool)
        self.seconds = 0.0
        self._totals = totals
        self._unshrunk: deque[Finding] = deque()
        self._shrinking_work: float = DEFAULT_WORK  # That done so far, and that of the next.
        self.triage.ignored = settings.ignored
        self._told: set[Notice | Doubt] = set()
        self._in_hand: list[bytes] = []

    def tell(self, text: str) -> None:
        """Gives a notice, once."""
        self.say_once(Notice(text))

    def doubt(self, text: str, data: bytes | None = None, *, final: bool = False) -> None:
        """Gives a reason for an inconclusive verdict, once. See `Doubt`."""
        self.say_once(Doubt(text, data, final))

    def say_once(self, event: Notice | Doubt) -> None:
        """Adds an event, unless the same has been added before."""
        if event not in self._told:
            self._told.add(event)
            self.events.append(event)

    @contextmanager
    def looking_into(self, data: bytes) -> Iterator[None]:
        """Marks work on an input that may fail, so that a deadline which ends it leaves a doubt."""
        self._in_hand.append(data)
        yield
        self._in_hand.pop()

    def leave(self, waiting: Iterable[bytes]) -> None:
        """Reports what is left at the end: the work in hand, and the inputs that are `waiting`."""
        self._announce(self.triage.pending_updates())
        unconfirmed = self.triage.confirming
        if unconfirmed:
            self._announce([unconfirmed])
        for data in (*waiting, *self._in_hand):
            if not unconfirmed or data != unconfirmed.finding.input:
                self.doubt(_LEFT_OVER, data)

    def examine(self, seen: Observation) -> None:
        """Looks for findings in the latest run, which was recorded."""
        if not has_failed(seen.result) and not any(
            (seen.faults, seen.report, seen.suspects, seen.races, seen.acquisitions)
        ):
            return
        self.triage.suspects.allowance = self._totals.cost * _WITNESS_SHARE / UNIT_NS
        with self.aside(), self.looking_into(seen.input):
            self._announce(self.triage.examine(seen, self._totals.runs, self._totals.seconds))
            self._totals.unwitnessed_races = self.triage.suspects.unwitnessed

    def follow_up(
        self, executor: Executor, data: bytes, run: Any, result: Any, pairs: Records
    ) -> Records:
        """For a run of a batch, while the levels are as it had them. Returns any further pairs."""
        races = pairs[np.isin(pairs["kind"], _RACES)]
        for site in {*races["first"].tolist(), *races["second"].tolist()}:
            executor.seen["settled"][site] = not self.triage.suspects.matters(frozenset([site]))
        in_primitives = self.triage.suspects.in_primitives
        suspects = [
            (kind, first, second)
            for first, second, kind, _ in pairs[pairs["kind"] >= PairKind.RACE].tolist()
            if kind not in _RACES
            or second in in_primitives
            or self.triage.suspects.matters(frozenset((first, second)))
        ]
        outcome = int(result["outcome"])
        if outcome == Outcome.LIMIT:
            self.tell(f"A run went past a limit and was ended: {executor.message}.")
        elif outcome == Outcome.LOST:
            self.tell("A run's process ended without a result, as when something kills it.")
        if not has_failed(result) and not suspects:
            return pairs[:0]
        flags = int(run["flags"]) | RunFlag.QUIET
        with self.aside(), self.looking_into(data):
            seen = executor.observe(data, plan=run["plan"], flags=flags)
        # Under our scheduler a timeout that does not recur was only slow. Under the kernel's it may
        # have been a deadlock.
        explained = outcome == Outcome.TIMEOUT and executor.threading != Threading.KERNEL
        if has_failed(result) and not explained and not has_failed(seen.result):
            # It did not recur, but must not be dropped: triage tries further, and keeps it.
            seen = dataclasses.replace(
                seen, outcome=outcome, code=int(result["code"]), result=result.copy()
            )
        self.examine(seen)
        executor.seen["in_primitive"][list(in_primitives)] = True
        if self.triage.was_slow and result["flags"] & ResultFlag.POLLING:
            patience = int(executor.control["patience"])
            executor.control["patience"] = min(_MORE_PATIENCE * patience, _MOST_PATIENCE)
        return seen.pairs

    def compare(self, executor: Executor, data: bytes, run: Any, kind: Kind) -> None:
        """Sets a run of the latest batch beside others of its input, for one kind of finding."""
        with self.aside():
            seen = executor.observe(data, plan=run["plan"], flags=int(run["flags"]) | RunFlag.QUIET)
            when = self._totals.runs, self._totals.seconds
            self._announce(self.triage.examine(seen, *when, compare=kind))

    def shrink_later(self, finding: Finding) -> None:
        """Queues a finding for `shrink_next`, unless it is shrunk, queued or ignored."""
        waiting = (each.id for each in self._unshrunk)
        if not (finding.shrunk or finding.id in waiting or listed_as(finding, self.triage.ignored)):
            self._unshrunk.append(finding)

    def shrink_next(self, *, now: bool = False) -> bool:
        """Shrinks one finding that has been announced, if one is due.

        Shrinking never gets ahead of the search, or the first finding could take all of a short -V.
        """
        if not self._unshrunk or not (now or self._totals.cost >= self._shrinking_work * UNIT_NS):
            return False
        work = self.triage.pool.work
        with self.aside():
            self._announce([self.triage.shrink(self._unshrunk.popleft())])
            self._announce(self.triage.pending_updates())
        self._shrinking_work += self.triage.pool.work - work
        return True

    def _announce(self, items: list[Any]) -> None:
        for item in items:
            self.events.append(Found(item))
            if not isinstance(item, Unconfirmed):
                self.shrink_later(item)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Marks work whose time is no part of the search."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - began
