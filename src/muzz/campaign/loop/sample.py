"""Picks the few inputs that are run again in a variant that can see more than the search's own."""

from dataclasses import dataclass

from muzz.build.variants import VARIANTS
from muzz.campaign.settings import Settings
from muzz.search.corpus import Corpus, Entry


@dataclass(frozen=True)
class _Rate:
    variant: str
    kind: str
    """Of finding that the variant is there for."""
    share: float
    """Of the search's cost."""
    first_cost: int = 0
    """The search has cost this much before the first run."""


# The fast variant checks every access itself. AddressSanitizer only knows more of libc's rarer
# functions, which is worth little of a long campaign and no build in a short one.
_BESIDE_FAST = _Rate("asan", "memory", 0.01, first_cost=10_000_000_000)
# Our race detector needs our scheduler.
_UNDER_KERNEL = _Rate("tsan", "race", 1.0)
# The paper's variants check nothing.
_BESIDE_PAPER = _Rate("fast", "memory", 0.25)


class Sample:
    """Takes each input of the corpus once, and then goes round again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._earned = 0
        self._due_at = 0.0
        self._fresh = 0
        self._taken = 0
        self._unusable: set[str] = set()

    def earn(self, cost: int) -> None:
        """The search's runs have cost this much."""
        self._earned += cost

    def variant_due(self, *, scheduled: bool) -> str | None:
        """The variant in which a run is due, if one is."""
        rate = self._rate(scheduled)
        wanted = rate.kind in self._settings.detect and rate.variant not in self._unusable
        due = self._earned >= max(self._due_at, rate.first_cost)
        return rate.variant if wanted and due else None

    def take(self, corpus: Corpus, *, scheduled: bool) -> Entry:
        """The input for the run that is due."""
        rate = self._rate(scheduled)
        fresh = self._fresh < len(corpus)
        entry = corpus.entries[self._fresh if fresh else self._taken % len(corpus)]
        self._fresh += fresh
        self._taken += 1
        kind = VARIANTS[rate.variant]
        self._due_at = self._earned + (kind.start_cost + kind.slowdown * entry.cost) / rate.share
        return entry

    def give_up(self, variant: str) -> None:
        """The variant cannot be built, or the program does not start in it."""
        self._unusable.add(variant)

    def _rate(self, scheduled: bool) -> _Rate:
        if self._settings.mode:
            return _BESIDE_PAPER
        return _BESIDE_FAST if scheduled else _UNDER_KERNEL
