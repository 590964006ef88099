"""Picks the runs of a batch that may differ from other runs of the same input."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from muzz.executor.observation import Records
from muzz.findings.kinds import Kind
from muzz.runtime.protocol import DecisionKind, News, Outcome, ResultFlag

# A comparison takes three recorded runs. Recording one adds this many nanoseconds, roughly.
_COMPARISON_RUNS, _RECORDING_COST = 3, 300_000
# The user has asked for comparisons, so they may cost as much as the search's own runs, and this.
_FIRST_CREDIT = 20_000_000


class Differences:
    """Follows the batches that try many schedules for one input."""

    def __init__(self, detect: frozenset[str]) -> None:
        self._detect = detect
        self._passing: set[bytes] = set()
        self._sightings: Counter[int] = Counter()
        self._credit = _FIRST_CREDIT

    def suspects(self, data: bytes, runs: Records, results: Records) -> Iterator[tuple[int, Kind]]:
        """The index of each run that is worth comparing with others, and what it may show."""
        if "failure" in self._detect:
            yield from ((index, "failure") for index in self._other_status(data, runs, results))
        if "nondeterminism" in self._detect:
            yield from ((index, "nondeterminism") for index in self._sample(results))

    def _other_status(self, data: bytes, runs: Records, results: Records) -> Iterator[int]:
        """Runs that exit with another status than 0, though this input can exit with 0."""
        if data in self._passing and not results["code"].any():
            return
        on_time = runs["plan"]["odds"][:, DecisionKind.TIMEOUT] == 0
        judged = results["flags"] & (ResultFlag.FAILED_TEST | ResultFlag.INJECTED) != 0
        exited = (results["outcome"] == Outcome.OK) & on_time & ~judged
        if (exited & (results["code"] == 0)).any():
            self._passing.add(data)
        failing = np.flatnonzero(exited & (results["code"] != 0))
        if data in self._passing:
            # Each status is looked into in the 1st, 2nd, 4th... batch that shows it.
            statuses, firsts = np.unique(results["code"][failing], return_index=True)
            for status, index in zip(statuses.tolist(), failing[firsts].tolist(), strict=True):
                self._sightings[status] += 1
                if self._sightings[status].bit_count() == 1:
                    yield index

    def _sample(self, results: Records) -> Iterator[int]:
        """As many runs as can be afforded, those with new interleavings first."""
        self._credit = min(self._credit + int(results["cost"].sum()), _FIRST_CREDIT)
        exited = np.flatnonzero(results["outcome"] == Outcome.OK)
        is_old = results["news"][exited] & News.INTERLEAVING == 0
        for index in exited[np.argsort(is_old, kind="stable")].tolist():
            if self._credit <= 0:
                return
            self._credit -= _COMPARISON_RUNS * (int(results["cost"][index]) + _RECORDING_COST)
            yield index
