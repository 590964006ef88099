"""Between the stored form of a schedule and the runtime's, which has numbers for names."""

import functools
from collections.abc import Sequence
from typing import cast

import numpy as np

from muzz.executor.observation import Records
from muzz.instrument.sites import SiteTable
from muzz.runtime.protocol import DECISION, DecisionKind
from muzz.schedule import record
from muzz.schedule.record import Decision

_KIND_NAMES = {int(kind): cast(record.DecisionKind, kind.name.lower()) for kind in DecisionKind}
_KIND_NUMBERS = {name: number for number, name in _KIND_NAMES.items()}
# A thread's end, and a call from code that is not instrumented, are at no site of the program.
_NO_SITE = ""


@functools.lru_cache(maxsize=1 << 16)
def _thread_key(path: str) -> int:
    """As `muzz_child_key` does it. A malformed path names no thread."""
    key = 1
    for ordinal in path.split(".")[1:]:
        key = (key * 0x100000001B3 + (int(ordinal) if ordinal.isdecimal() else 0)) % (1 << 64)
    return key


class Translator:
    """Translates for one program, and remembers the few sites that schedules mention."""

    def __init__(self, sites: SiteTable) -> None:
        self.key_of = functools.cache(lambda site: sites[site].key if site else _NO_SITE)
        self.number_of = functools.cache(lambda key: sites.find(key) if key != _NO_SITE else 0)

    def numbers(self, keys: Sequence[str]) -> list[int]:
        """The sites among these that the program still has."""
        return [number for key in keys if (number := self.number_of(key))]

    def script(self, decisions: Sequence[Decision]) -> Records:
        """The decisions whose sites the program still has."""
        rows = [
            (_thread_key(thread), _thread_key(target), site, occurrence, _KIND_NUMBERS[kind], 0)
            for thread, key, occurrence, target, kind in (
                (d.thread, d.site, d.occurrence, d.target, d.kind) for d in decisions
            )
            if (site := self.number_of(key)) is not None and 0 <= occurrence < 1 << 32
        ]
        return np.array(rows, DECISION)

    def decisions(self, recorded: Records, paths: dict[int, str]) -> tuple[Decision, ...]:
        """What a run recorded, given its threads' paths by key."""
        return tuple(
            Decision(paths[thread], self.key_of(site), occurrence, paths[target], _KIND_NAMES[kind])
            for thread, target, site, occurrence, kind, _ in recorded.tolist()
        )
