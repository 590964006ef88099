"""What one input's threads do, as counted in a traced run: the material for rules."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from muzz.executor.observation import Records
from muzz.runtime.protocol import Limit, Op
from muzz.search.schedules.sharing import Pair, Sharing

START = 1 << 31
"""Marks the site of a new thread's first step, as MUZZ_START_SITE does."""
VARIABLE_WORDS = 1024
"""Each variable has this much of the shared `weights`, so that any focus finds a valid entry."""

_MOST_PAIRS = 4096
"""Pairs grow with the square of the sites, and rules are drawn from only the first of them."""
_MOST_SITES_A_VARIABLE = 48
"""The runtime looks through a variable's sites at every step of a SURW run."""
_HOT_STEPS = 256
"""A trace lists so many of a site's steps, and then only a sample."""
_UNLOCK, _WRITE, _CREATE, _START, _END = map(
    int, (Op.UNLOCK, Op.WRITE, Op.CREATE, Op.START, Op.END)
)

Numbers = npt.NDArray[np.int64]


class Steps(NamedTuple):
    """So many alike steps of a run."""

    object: int
    thread: int
    site: int
    op: int
    times: int


Tally = list[Steps]


@dataclass(frozen=True)
class TraceProfile:
    """Sites are listed with the most promising places to hold a thread first."""

    choices: int
    sites: Numbers
    counts: Numbers
    """How many steps were taken at each site."""
    contested: int
    """The first so many sites conflict with another thread's."""
    pairs: Numbers
    """Rows of two indices into `sites`, which conflict."""
    variables: npt.NDArray[np.uint32]
    """Rows for the shared `weights`."""


def tally_of(steps: Records) -> Tally:
    """Counts a run's `muzz_step`s from its first thread on, in order of their first coming."""
    threaded = (steps["op"] >= _CREATE) | (steps["thread"] > 0)
    steps = steps[np.logical_or.accumulate(threaded) & (steps["op"] != _END)]
    counts = Counter(steps[["object", "thread", "site", "op"]].tolist())
    return [Steps._make((*alike, times)) for alike, times in counts.items()]


def profile_of(tally: Tally, choices: int, sharing: Sharing) -> TraceProfile:
    """The profile of a run, from its steps and the number of choices that it made."""
    counts: Counter[int] = Counter()
    visits: defaultdict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
    writers: set[int] = set()
    begun: set[int] = set()
    inner: set[int] = set()
    for place, thread, site, op, count in tally:
        counts[site | START if op == _START else site] += count
        if op < _CREATE and op != _UNLOCK:
            visits[place][site, thread] += count
            if thread in begun or count > 1:
                inner.add(site)
            begun.add(thread)
            if op >= _WRITE:
                writers.add(site)

    # Objects that the same sites use, such as a table's rows, are one variable.
    variables: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for visit in visits.values():
        sites = tuple(dict.fromkeys(site for site, _ in visit))
        if len({thread for _, thread in visit}) > 1 and not writers.isdisjoint(sites):
            for (_, thread), count in visit.items():
                variables[tuple(sorted(sites))][thread] += count

    reached = counts.keys()
    known = [pair for pair in (*sharing.races, *sharing.nested) if reached >= set(pair)]
    conflicts = (
        pair
        for sites in variables
        for pair in product(sites, sites)
        if not writers.isdisjoint(pair)
    )
    races = [pair for pair in known if pair in sharing.races]
    pairs: dict[Pair, None] = dict.fromkeys(
        islice((*races, *((b, a) for a, b in races), *conflicts), _MOST_PAIRS)
    )
    contested = {site for pair in (*pairs, *known) for site in pair}
    # A bug needs a thread to be stopped between two of its steps on shared state, so a site that
    # comes after such a step goes first. A hot site comes last, as every run tries it many ways.
    order = sorted(
        counts, key=lambda site: (site in contested, counts[site] < _HOT_STEPS, site in inner)
    )[::-1]
    index = {site: i for i, site in enumerate(order)}
    return TraceProfile(
        choices=max(choices, 1),
        sites=np.array(order, np.int64),
        counts=np.array([counts[site] for site in order], np.int64),
        contested=len(contested),
        pairs=np.array([(index[a], index[b]) for a, b in pairs], np.int64).reshape(-1, 2),
        variables=_weights(variables),
    )


def _weights(variables: dict[tuple[int, ...], Counter[int]]) -> npt.NDArray[np.uint32]:
    chosen = list(variables.items())
    every_site = tuple(sorted({site for sites in variables for site in sites}))
    if len(chosen) > 1 and len(every_site) <= _MOST_SITES_A_VARIABLE:
        # Some bugs span variables. Half of the plans take them all as one.
        chosen += [(every_site, sum(variables.values(), Counter[int]()))] * len(chosen)
    del chosen[Limit.MAX_WEIGHTS // VARIABLE_WORDS :]
    rows = np.zeros((len(chosen), VARIABLE_WORDS), np.uint32)
    for row, (all_sites, by_thread) in zip(rows, chosen, strict=True):
        sites = all_sites[:_MOST_SITES_A_VARIABLE]
        threads = min(max(by_thread) + 1, VARIABLE_WORDS - len(sites) - 2)
        words = [len(sites), *sites, threads, *(by_thread[thread] for thread in range(threads))]
        row[: len(words)] = words
    return rows
