"""Rules for plans: first each simple one in turn, then random ones."""

from collections.abc import Iterator

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import RULE, RuleFlag
from muzz.search.schedules.trace_profile import TraceProfile

Rule = tuple[int, int, int, int, int]
"""The fields of a `muzz_rule`."""

_MOST = 255
"""A rule counts occurrences in one byte."""


def simple_rules(profile: TraceProfile) -> Iterator[Rule]:
    """Hold each site's threads for as long as possible; then force each conflict each way."""
    sites, counts = profile.sites.tolist(), profile.counts.tolist()
    for site in sites[: profile.contested]:
        yield site, 0, 0, 0, 0
    for site, count in zip(sites[: profile.contested], counts, strict=False):
        if count > 1:
            yield site, 0, 0, 0, RuleFlag.ONE
    for earlier, later in profile.pairs.tolist():
        yield sites[later], sites[earlier], 0, 1, RuleFlag.ONE | RuleFlag.EAGER
    for site in sites[profile.contested :]:
        yield site, 0, 0, 0, RuleFlag.ONE


def random_rules(rng: np.random.Generator, profile: TraceProfile, count: int) -> Records:
    """Half hold a thread for as long as possible, and half until a conflicting step."""
    kind, place, partner, skip, wait, one = rng.random((6, count))
    everywhere = (place * len(profile.sites)).astype(np.int64)
    held = np.where(kind < 0.1, everywhere, (place * max(profile.contested, 1)).astype(np.int64))
    until = (partner * max(profile.contested, 1)).astype(np.int64)
    if len(profile.pairs):
        pairs = profile.pairs[(partner * len(profile.pairs)).astype(np.int64)]
        conflicting = kind >= 0.6
        until = np.where(conflicting, pairs[:, 0], until)
        held = np.where(conflicting, pairs[:, 1], held)
    ordering = kind >= 0.45
    rules = np.zeros(count, RULE)
    rules["held"] = profile.sites[held]
    rules["until"] = profile.sites[until] * ordering
    rules["skip"] = _occurrence(skip, profile.counts[held])
    rules["count"] = 1 + _occurrence(wait, profile.counts[until] - rules["skip"] * (until == held))
    rules["flags"] = (one < 0.7) * RuleFlag.ONE + ordering * RuleFlag.EAGER
    return rules


def _occurrence(draw: Records, counts: Records) -> Records:
    """Which time round a loop: often the first or the last, else any."""
    share = np.clip(draw * 2 - 0.8, 0, 0.999)
    chosen: Records = np.minimum(share * np.maximum(counts, 1), _MOST - 1).astype(np.uint8)
    return chosen
