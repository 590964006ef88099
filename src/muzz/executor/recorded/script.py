"""Translates decisions between their stored form and the runtime's.

A stored schedule names threads by creation path and sites by key, so that it outlives a rebuild.
The runtime has numbers for both, and calls the decisions that it is to follow a script.
"""

import functools
from collections.abc import Sequence

import numpy as np

from muzz.executor.observation import Records
from muzz.instrument.sites import SiteTable
from muzz.runtime.protocol import DECISION, ThreadKey
from muzz.schedule.decisions import KINDS
from muzz.schedule.record import Decision

_KIND_NAMES = {kind.number: name for name, kind in KINDS.items()}
# A thread's end, and a call from code that is not instrumented, are at no site of the program.
_NO_SITE = ""


@functools.lru_cache(maxsize=1 << 16)
def _thread_key(path: str) -> int:
    """The key that `muzz_child_key` gives the thread. A malformed path names no thread."""
    key: int = ThreadKey.MAIN
    for ordinal in path.split(".")[1:]:
        key = (key * ThreadKey.FACTOR + (int(ordinal) if ordinal.isdecimal() else 0)) % (1 << 64)
    return key


class Translator:
    """Translates for one program, and caches the few sites that schedules mention."""

    def __init__(self, sites: SiteTable) -> None:
        self.site_count = len(sites)
        self.key_of = functools.cache(lambda site: sites[site].key if site else _NO_SITE)
        self.number_of = functools.cache(lambda key: sites.find(key) if key != _NO_SITE else 0)

    def numbers(self, keys: Sequence[str]) -> list[int]:
        """The numbers of the sites with these keys, less those that the program no longer has."""
        return [number for key in keys if (number := self.number_of(key))]

    def script(self, decisions: Sequence[Decision]) -> Records:
        """The runtime's form of the decisions, less those at sites that the program has lost."""
        rows = []
        for each in decisions:
            site, kind = self.number_of(each.site), KINDS[each.kind]
            if site is not None and 0 <= each.occurrence < 1 << 32:
                value = _thread_key(each.target) if kind.names_thread else each.value
                rows.append(
                    (_thread_key(each.thread), value, site, each.occurrence, kind.number, 0)
                )
        return np.array(rows, DECISION)

    def decisions(self, recorded: Records, paths: dict[int, str]) -> tuple[Decision, ...]:
        """The stored form of what a run recorded. `paths` has its threads' paths, by key."""
        decisions = []
        for key, value, site, occurrence, number, _ in recorded.tolist():
            thread, kind = paths[key], _KIND_NAMES[number]
            where = thread, self.key_of(site), occurrence
            if KINDS[kind].names_thread:
                decisions.append(Decision(*where, paths[value], kind))
            else:
                decisions.append(Decision(*where, thread, kind, value))
        return tuple(decisions)
