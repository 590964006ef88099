"""Finds out, by running, which stronger orders or fences forbid a bug that needs weak memory.

The runtime can strengthen any atomic operation without a rebuild. So every one near the bug is
strengthened, and then each change is taken back for as long as the bug stays away. A search with
what is left may show the bug in another way, and then that run has to be forbidden as well.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from muzz.findings.executor_pool import ExecutorPool, Trial
from muzz.findings.exploring import Explorer
from muzz.runtime.hooks import AtomicFlag
from muzz.runtime.protocol import Limit, Op, RunFlag, Threading
from muzz.schedule.record import Schedule

# A stale read can only be tied to operations that are still in the runtime's history, and a spin
# loop adds steps that are not.
_LOOK_BACK = 1000
# Each search for another run with the bug gets this much, counted as in `ExecutorPool.work`. That
# is some thousands of runs of a small program.
_SEARCH_WORK = 250
_MOST_SEARCHES = 5
# Beyond this no new round begins, so a slow program gets an answer for its one run only.
_MOST_WORK = 3000


class Change(NamedTuple):
    """A `muzz_stronger`: `AtomicFlag`s to add at a site."""

    site: int
    flags: int


class Remedy(NamedTuple):
    """Changes of which none can be left out."""

    changes: tuple[Change, ...]
    clean_runs: int
    """How many further runs were made with them, if none showed the bug. Otherwise 0."""
    witnesses: tuple[Trial, ...]
    """The traced runs that they forbid."""


def _ordered(site: int, op: int) -> Iterator[Change]:
    if op != Op.ATOMIC_READ:
        yield Change(site, AtomicFlag.RELEASES)
    if op != Op.ATOMIC_WRITE:
        yield Change(site, AtomicFlag.ACQUIRES | AtomicFlag.FAILURE_ACQUIRES)


def _sequential(site: int, op: int) -> Iterator[Change]:
    yield from _ordered(site, op)
    on_failure = AtomicFlag.FAILURE_ACQUIRES | AtomicFlag.FAILURE_SEQUENTIAL
    yield Change(site, AtomicFlag.FULL_FENCE | on_failure)


def _fenced(site: int, op: int) -> Iterator[Change]:
    yield from _ordered(site, op)
    yield Change(site, AtomicFlag.FENCE_BEFORE)


class Trials:
    """Runs one bug's input under other rules than those that showed it."""

    def __init__(self, pool: ExecutorPool, traced: Trial, shows: Callable[[Trial], bool]) -> None:
        assert traced.seen.schedule
        self._pool, self._traced, self._shows = pool, traced, shows
        self._data, self._schedule = traced.seen.input, traced.seen.schedule
        setup = traced.setup
        self._setup = dataclasses.replace(
            setup,
            threading=Threading.FIBERS if setup.variant == "fast" else setup.threading,
            flags=setup.flags & ~RunFlag.TRACE,
            stack_steps=(),
        )

    def shows_on_x86(self) -> bool:
        """Whether the same run, or any that a short search finds, has the bug under x86's rules."""
        schedule = replace(self._schedule, memory_model="x86")
        same = self._pool.run(self._setup, self._data, schedule)
        return self._shows(same) or bool(self._search(schedule, ()))

    def remedy(self) -> Remedy | None:
        """The fewest and mildest changes that were found to do."""
        pool, end = self._pool, self._pool.work + _MOST_WORK
        witnesses, remedy = [self._traced], None
        while len(witnesses) <= _MOST_SEARCHES and pool.work < end:
            if not (changes := self._mildest(witnesses)):
                break
            before = pool.runs
            other = self._search(self._schedule, changes)
            remedy = Remedy(changes, 0 if other else pool.runs - before, tuple(witnesses))
            if not other or not len(other.seen.reorderings):
                break
            setup = other.setup.adding(RunFlag.TRACE)
            witnesses.append(pool.run(setup, self._data, other.seen.schedule))
        return remedy

    def _mildest(self, witnesses: list[Trial]) -> tuple[Change, ...]:
        """Acquire and release if they are enough, else seq_cst by order or by fence."""
        operations = dict.fromkeys(each for trial in witnesses for each in _operations(trial))

        def fewest(kind: Callable[[int, int], Iterator[Change]]) -> tuple[Change, ...]:
            changes = [change for site, op in operations for change in kind(site, op)]
            # The strongest are the first to be taken back.
            changes.sort(key=lambda each: not _is_strong(each))
            return self._fewest(tuple(changes[: Limit.MAX_STRONGER]), witnesses)

        return fewest(_ordered) or min(
            filter(None, map(fewest, (_sequential, _fenced))), key=len, default=()
        )

    def _fewest(self, changes: tuple[Change, ...], witnesses: list[Trial]) -> tuple[Change, ...]:
        def forbids(some: tuple[Change, ...]) -> bool:
            return not any(self._survives(witness, some) for witness in witnesses)

        if not forbids(changes):
            return ()
        size = len(changes)
        while size := size // 2:
            start = 0
            while start < len(changes):
                rest = changes[:start] + changes[start + size :]
                if rest and forbids(rest):
                    changes = rest
                else:
                    start += size
        return changes

    def _survives(self, witness: Trial, changes: tuple[Change, ...]) -> bool:
        setup = dataclasses.replace(self._setup, stronger=changes)
        return self._shows(self._pool.run(setup, self._data, witness.seen.schedule))

    def _search(self, points: Schedule, changes: tuple[Change, ...]) -> Trial | None:
        setup = dataclasses.replace(self._setup, stronger=changes)
        explorer = Explorer(self._pool, setup, self._data, self._pool.work + _SEARCH_WORK)
        trials = explorer.at_random(points, int(self._traced.seen.result["choices"]), None)
        return next((each for each in trials if each.seen.schedule and self._shows(each)), None)


def _is_strong(change: Change) -> bool:
    return bool(change.flags & (AtomicFlag.SEQUENTIAL | AtomicFlag.FENCE_BEFORE))


def _operations(trial: Trial) -> list[tuple[int, int]]:
    """The site and kind of each atomic operation that led up to a run's last stale read."""
    steps = trial.seen.steps[: int(trial.seen.reorderings["step"][-1]) + 1]
    atomic = np.isin(steps["op"], (Op.ATOMIC_READ, Op.ATOMIC_WRITE, Op.ATOMIC_UPDATE))
    return list(dict.fromkeys(steps[atomic][["site", "op"]][-_LOOK_BACK:].tolist()))
