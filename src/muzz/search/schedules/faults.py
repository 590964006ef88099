"""Aims plans at the calls that may fail, so that rare calls get as many failures as common ones.

The runtime reports a *chance* when a call is first made from a new depth of the stack, or a new
number of times. Each way in which it may fail becomes an *aim*. Aims that have been tried least go
first, and those that led to new code or a new meeting of threads get more tries.
"""

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import AIM, Limit, News, ResultFlag
from muzz.schedule.plan import Plans

_MOST_AIMS = 1 << 16
"""A plan names its aim in 16 bits."""
_MOST_A_SITE = 256
"""A recursive function reaches a site at any depth, and must not crowd out the others."""
_MISS = 0.25
"""A run that never got to its aim counts as this much of a try. Another input may get there."""
_MOST_FINDS = 8
_REPEATS = np.array([1, 1, 1, 1, 1, 2, 3, 16], np.uint8)
"""How many calls in a row fail. A full disk stays full, but a loop that retries must still end."""
_NEWS = News.EDGE | News.PAIR


class Faults:
    """The aims that are known, and what has come of each."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._aims: Records = np.zeros((0, Limit.AIMS), AIM)
        """A row has an aim, and then the fault of the run that first got there, if it had one."""
        self._known: dict[int, set[tuple[int, int, int]]] = {}
        self._tries = np.zeros(0)
        self._finds = np.zeros(0)
        self._rivals = np.zeros(0)
        """How many aims each one's site has. They share its weight."""

    def __bool__(self) -> bool:
        return bool(len(self._aims))

    def aim(self, plans: Plans, chosen: Records) -> None:
        """Gives aims to the plans with the `chosen` indices."""
        rng, count = self._rng, len(chosen)
        worth = (1 + np.minimum(self._finds, _MOST_FINDS)) / self._rivals
        weights = np.cumsum(worth / (1 + self._tries) ** 2)
        # Evenly spaced draws repeat no aim by mere chance.
        draws = rng.permutation((np.arange(count) + rng.random()) / count)
        numbers = np.searchsorted(weights, draws * weights[-1])
        aims = self._aims[numbers]
        first, second = aims[:, 0], aims[:, 1]
        # After its first try an aim is varied: other calls nearby, more of them, or another too.
        varied = self._tries[numbers] >= 1
        moves, place, adds = rng.random((3, count))
        nearby = (place * (2 * first["skip"] + 2)).astype(np.uint32)
        first["skip"] = np.where(varied & (moves < 0.5), nearby, first["skip"])
        first["count"] = np.where(varied, rng.choice(_REPEATS, count), 1)
        adding = varied & (adds < 0.125) & (second["site"] == 0)
        second[adding] = self._aims[rng.integers(len(weights), size=int(adding.sum())), 0]
        plans["aims"][chosen] = aims

    def observe(self, plans: Plans, results: Records, chances: Records) -> None:
        """Takes a batch's results, and the `muzz_chance`s that were new in it."""
        firsts = plans["aims"][: len(results), 0]
        aimed = np.flatnonzero((firsts["site"] != 0) & (firsts["number"] < len(self._aims)))
        if len(aimed):
            numbers, hit = firsts["number"][aimed], results["flags"][aimed] & ResultFlag.HIT != 0
            np.add.at(self._tries, numbers, np.where(hit, 1, _MISS))
            np.add.at(self._finds, numbers, hit & (results["news"][aimed] & _NEWS != 0))
        if len(chances):
            self._add(chances[chances["run"] < len(results)], firsts, results)

    def _add(self, chances: Records, firsts: Records, results: Records) -> None:
        rows: list[tuple[object, object]] = []
        for site, visit, allowed, kind, run in chances.tolist():
            known = self._known.setdefault(site, set())
            earlier = firsts[run].item() if results["flags"][run] & ResultFlag.HIT else _NO_AIM
            for value in (bit for bit in range(allowed.bit_length()) if allowed >> bit & 1):
                number, key = len(self._aims) + len(rows), (kind, visit, value)
                if key not in known and len(known) < _MOST_A_SITE and number < _MOST_AIMS:
                    known.add(key)
                    rows.append(((site, visit, number, kind, value, 1), earlier))
        if rows:
            new = np.array([list(row) for row in rows], AIM)
            self._aims = np.concatenate([self._aims, new])
            self._tries = np.append(self._tries, np.zeros(len(new)))
            self._finds = np.append(self._finds, np.zeros(len(new)))
            sites = self._aims["site"][:, 0]
            self._rivals = np.bincount(sites)[sites]


_NO_AIM = np.zeros((), AIM).item()
