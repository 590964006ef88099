"""What runs have shown about which sites communicate, and the sites' levels that follow from it.

A program without races can only be told apart by the order of its synchronisation, so a plain
access becomes a scheduling point only once it has been seen to race.
"""

from collections.abc import Container, Iterable

import numpy as np

from muzz.executor.observation import Records
from muzz.instrument.sites import SiteTable
from muzz.runtime.protocol import Level, PairKind

Pair = tuple[int, int]
# The write of `x = x + y` comes within a few statements of its read.
_NEARBY_SITES = 16


class Sharing:
    """Grows with each `learn`."""

    def __init__(self, sites: SiteTable) -> None:
        self.levels = np.zeros(len(sites), np.uint8)
        # Volatile accesses are often meant to synchronise, as in a spin loop.
        self.levels[sites.volatile()] = Level.POINT
        self._volatile = frozenset(np.flatnonzero(self.levels).tolist())
        self._sites = sites
        self.version = 1
        """Changes when `levels` does."""
        self.races: dict[Pair, None] = {}
        self.nested: dict[Pair, None] = {}
        self.orders: set[Pair] = set()
        self._shared: set[Pair] = set()

    def learn(self, pairs: Records) -> None:
        """Takes `muzz_pair`s, which may repeat."""
        for first, second, kind, _ in pairs.tolist():
            if max(first, second) >= len(self.levels):
                continue  # The program has written over the shared block.
            if kind == PairKind.ORDER:
                self.orders.add((first, second))
            elif kind == PairKind.NESTED:
                self.nested[first, second] = None
            elif kind == PairKind.SHARED:
                self._shared.add((first, second))
            elif kind == PairKind.RACE:
                self.races[first, second] = None
                self.add_points((first, second))

    def add_points(self, sites: Iterable[int]) -> None:
        """Makes these sites scheduling points."""
        for site in sites:
            if self.levels[site] != Level.POINT:
                self.levels[site] = Level.POINT
                self.version += 1

    def points(self) -> tuple[int, ...]:
        """The sites that have been made so."""
        return tuple(np.flatnonzero(self.levels).tolist())

    def has_race_without_point(self) -> bool:
        """Whether some race is with a site that has no guard, as a call into the kernel has not."""
        kinds = {self._sites[site].kind for pair in self.races for site in pair}
        return not kinds <= {"read", "write", "atomic", "free"}

    def racing_variables(self, among: Container[int]) -> list[list[int]]:
        """Those of the sites that are points only since they race, grouped by racing together."""
        groups: dict[int, list[int]] = {}
        for pair in self.races:
            sites = [site for site in pair if site in among and self._is_optional(site)]
            for site in sites:
                groups.setdefault(site, [site])
            if sites and groups[sites[0]] is not groups[sites[-1]]:
                smaller, larger = sorted((groups[site] for site in sites), key=len)
                larger += smaller
                groups.update(dict.fromkeys(smaller, larger))
        return list({group[0]: group for group in groups.values()}.values())

    def shared_sites(self) -> dict[int, bool]:
        """Each site that communicates, and whether it has run both before and after a rival."""
        seen = self.orders | self._shared | self.races.keys()
        earlier, later = {first for first, _ in seen}, {second for _, second in seen}
        earlier |= {site for site in later if self._is_updated_by(site, earlier)}
        return {site: site in earlier and site in later for site in sorted(earlier | later) if site}

    def _is_optional(self, site: int) -> bool:
        return site not in self._volatile and self._sites[site].kind in ("read", "write")

    def _is_updated_by(self, read: int, writes: set[int]) -> bool:
        """Whether one of `writes` goes on to change the variable that a site has read.

        The race detector then keeps only the write, which stands for both in later conflicts.
        """
        sites, first = self._sites, self._sites[read]
        following = (each for each in range(read + 1, read + _NEARBY_SITES) if each in writes)
        return first.kind == "read" and any(
            (sites[each].kind, sites[each].name) == ("write", first.name)
            and sites.context(each).section == sites.context(read).section
            for each in following
        )
