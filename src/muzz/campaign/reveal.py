"""The paper's bug revealing: replays a campaign's threaded inputs under a race detector."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from muzz.campaign.folder.queue import Entry
from muzz.campaign.folder.reader import Campaign
from muzz.findings.detect.symptom import Symptom
from muzz.findings.executor_pool import FIBERS, Setup, Trial
from muzz.findings.exploring import Explorer
from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.triage import Triage
from muzz.runtime.protocol import Outcome, RunFlag, Threading
from muzz.schedule.plan import random_plans
from muzz.schedule.record import Schedule
from muzz.search.paper import N0, repetitions

# The budget for turning a lock cycle into a deadlock, in the units of `ExecutorPool.work`.
_DEADLOCK_WORK = 2000
_TRACED = Setup("fast", Threading.FIBERS, RunFlag.LOCK_ORDER)
_CONCURRENCY_BUGS = ("race", "thread-leak", "lock-order")

Failure = Finding | Unconfirmed


@dataclass(frozen=True)
class Method:
    """How to replay. With `plain`, and always under Helgrind, we leave the schedule alone."""

    detector: str = "tsan"
    pattern: str = "p1"
    plain: bool = False
    seed: int = 0


def replay_order(corpus: list[Entry]) -> list[Entry]:
    """The variable inputs, then the other threaded ones."""
    chosen = (entry for entry in corpus if entry.variable or entry.threaded)
    return sorted(chosen, key=lambda entry: not entry.variable)


class Revealer:
    """Replays inputs. The detector finds races, and our runtime thread leaks and lock cycles."""

    def __init__(
        self, triage: Triage, campaign: Campaign, method: Method, record: Callable[[Failure], None]
    ) -> None:
        """`record` is given each failure at once, so a deadline during shrinking loses none."""
        self._record = record
        self.replays = 0
        self.exposing = 0
        """The replays that showed a concurrency bug, known or new."""
        self.seconds = 0.0
        """Spent replaying: no preparing, confirming or shrinking."""
        self.bugs: set[str] = set()
        """The ids of the concurrency bugs that the replays showed."""
        self._triage, self._pool, self._campaign, self._method = (
            triage,
            triage.pool,
            campaign,
            method,
        )
        self._rng = np.random.default_rng(method.seed)
        self._plain = method.plain or method.detector == "helgrind"
        self._findings = {each.item.id: each.item for each in campaign.findings}
        self._cycles: set[str] = set()
        for finding in self._findings.values():
            triage.know(finding)

    def variants(self) -> list[str]:
        """The variants that the replays need."""
        counting = [self._campaign.state.mode or "muzz"] if self._method.pattern == "p2" else []
        return ["fast", self._method.detector, *counting]

    def run(self) -> Iterator[None]:
        """Makes one replay at a time, round after round, and yields after each."""
        entries = replay_order(self._campaign.corpus)
        times: dict[Path, int] = {}
        for round_number in itertools.count() if entries else ():
            for entry in entries:
                data = entry.path.read_bytes()
                if entry.path not in times:
                    times[entry.path] = self._times_a_round(entry, data)
                for repeat in range(times[entry.path]):
                    self._replay(data, first=not (round_number or repeat))
                    yield

    def _times_a_round(self, entry: Entry, data: bytes) -> int:
        """How often to replay an input in each round: once under P1, Nc / N0 times under P2."""
        if self._method.pattern == "p1":
            return 1
        mode = self._campaign.state.mode or "muzz"
        plans = random_plans(self._rng, 0 if mode == "afl" else N0)
        trials = [self._timed(Setup(mode, Threading.KERNEL), data, plan) for plan in plans]
        signatures = {int(trial.seen.result["context"]) for trial in trials}
        return repetitions(mode, len(signatures), entry.variable) // N0

    def _replay(self, data: bytes, first: bool) -> None:
        plan = random_plans(self._rng, 1)[0]
        trials = [self._timed(_TRACED, data, plan)] if first or not self._plain else []
        setup = Setup(self._method.detector, Threading.KERNEL)
        if not (self._plain or trials[0].seen.outcome == Outcome.UNCONTROLLED):
            everywhere = trials[0].is_cheap and self._rng.random() < 0.5
            setup = Setup("tsan", flags=RunFlag.ALL_POINTS if everywhere else 0)
        trials.append(self._timed(setup, data, plan))
        self.replays += 1

        for trial in trials:
            for symptom in trial.symptoms:
                if symptom.kind == "lock-order" and symptom.identity.key not in self._cycles:
                    self._cycles.add(symptom.identity.key)
                    self._provoke_deadlock(trial, symptom)
            self._examine(trial)
        symptoms = [s for trial in trials for s in trial.symptoms if s.kind in _CONCURRENCY_BUGS]
        shown = {f.id for f in self._findings.values() for s in symptoms if s.shows(f.identity)}
        self.exposing += bool(shown)
        self.bugs |= shown

    def _timed(self, setup: Setup, data: bytes, plan: Any) -> Trial:
        self._pool.executor(setup)
        started = time.monotonic()
        trial = self._pool.run(setup, data, plan=plan)
        self.seconds += time.monotonic() - started
        return trial

    def _examine(self, trial: Trial) -> None:
        totals = self._campaign.totals
        run, seconds = totals.runs + self.replays, totals.seconds + self.seconds
        found = self._triage.examine(trial.seen, run, seconds)
        new = [
            item for item in found if isinstance(item, Finding) and item.id not in self._findings
        ]
        self._keep(found)
        for finding in new:
            self._keep([self._triage.shrink(finding), *self._triage.pending_updates()])

    def _keep(self, found: list[Failure]) -> None:
        for item in found:
            self._record(item)
        self._findings |= {item.id: item for item in found if isinstance(item, Finding)}

    def _provoke_deadlock(self, trial: Trial, cycle: Symptom) -> None:
        """Searches for the deadlock of a lock cycle. If one is found, it replaces the cycle."""
        functions = [trace.place.name for trace in cycle.traces]
        explorer = Explorer(self._pool, FIBERS, trial.seen.input, self._pool.work + _DEADLOCK_WORK)
        for attempt in explorer.anywhere(Schedule(), functions):
            if attempt.seen.outcome == Outcome.DEADLOCK:
                self._examine(attempt)
