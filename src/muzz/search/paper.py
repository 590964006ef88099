"""The paper's changes to AFL's loop: which seed is fuzzed next, and how often a seed is run."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from muzz.runtime.protocol import Priority
from muzz.search.corpus import Corpus, Entry

N0 = 8
"""How often every seed that is being kept is run."""
NV = 32
"""The most further runs that a seed whose behaviour varies gets."""

# Algorithm 3's probabilities.
P_NEW_TRACE, P_OLD_WHILE_NEW_WAIT, P_NOTHING_NEW = 0.95, 0.01, 0.15
# AFL's havoc stage makes this many mutants of a seed.
_MUTANTS = 256
_HIGHEST_PRIORITY = int(Priority.WATCHDOG_PRIORITY)


class Novelty(NamedTuple):
    """What a seed that has not been fuzzed yet was the first to show."""

    context: bool = False
    trace: bool = False


def repetitions(mode: str, signatures: int, trace_varies: bool) -> int:
    """Nc, for a seed that has shown this many distinct context signatures (Cm)."""
    if mode == "afl":
        return N0 + NV * trace_varies
    return N0 + min(NV, N0 * signatures)


def selection_probability(seed: Novelty, queue_has_novelty: bool) -> float:
    """Algorithm 3: how likely the seed at the front of the queue is to be fuzzed this round."""
    if not queue_has_novelty:
        return P_NOTHING_NEW
    if seed.context:
        return 1.0
    return P_NEW_TRACE if seed.trace else P_OLD_WHILE_NEW_WAIT


class ThreadAwareSelection:
    """Goes round the queue, taking seeds by Algorithm 3."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._front = -1
        self._novel: dict[int, Novelty] = {}

    def note(self, entry: Entry, novelty: Novelty) -> None:
        """Says what is new in an entry. That counts until the entry has been fuzzed."""
        if any(novelty):
            self._novel[entry.index] = novelty

    def next_turn(self, corpus: Corpus) -> tuple[Entry, int]:
        """See `Selection`."""
        while True:
            self._front = (self._front + 1) % len(corpus)
            novelty = self._novel.get(self._front, Novelty())
            if self._rng.random() < selection_probability(novelty, bool(self._novel)):
                self._novel.pop(self._front, None)
                return corpus.entries[self._front], _MUTANTS


class FavouredSelection:
    """Goes round the queue as AFL does, mostly skipping seeds that its cover of edges lacks."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._front = -1
        self._cycle = 0

    def next_turn(self, corpus: Corpus) -> tuple[Entry, int]:
        """See `Selection`."""
        pending = any(entry.covering and not entry.turns for entry in corpus.entries)
        while True:
            self._front = (self._front + 1) % len(corpus)
            self._cycle += self._front == 0
            entry = corpus.entries[self._front]
            if pending:
                probability = 1.0 if entry.covering and not entry.turns else 0.01
            elif entry.covering or len(corpus) <= 10:
                probability = 1.0
            else:
                probability = 0.25 if self._cycle > 1 and not entry.turns else 0.05
            if self._rng.random() < probability:
                return entry, _MUTANTS


def describe_intervention() -> str:
    """Which schedule intervention the runtime will use for this user."""

    def try_real_time() -> None:
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(_HIGHEST_PRIORITY))

    # The policy belongs to the thread that asks for it, and ends with that thread.
    with ThreadPoolExecutor(1) as pool:
        if pool.submit(try_real_time).exception() is None:
            return "Schedule intervention: SCHED_RR, with random priorities."
    return (
        "Schedule intervention: random nice values, SCHED_BATCH and yields, "
        f"as this user may not use SCHED_RR (`ulimit -r` is below {_HIGHEST_PRIORITY})."
    )
