"""What a worker's search reports to the coordinator, which stores it in the campaign's folder."""

from typing import NamedTuple

import msgspec

from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.store import finding_of


class Kept(msgspec.Struct, frozen=True):
    """An input joined the corpus. A second event for the same data updates its flags."""

    data: bytes
    threaded: bool
    new_edges: bool = False
    offered: bool = False
    """It was given to the search, not made by it."""
    variable: bool = False
    """Its runs differ from one another."""
    features: bytes = b""
    """The new coverage that it was kept for, as 64-bit numbers that all workers share."""


class Learned(msgspec.Struct, frozen=True):
    """New pairs of sites at which threads meet, as `PAIR` records. They hold for one build only."""

    pairs: bytes


class Found(msgspec.Struct, frozen=True):
    """A failure, confirmed or not. A second event with the same id adds to it or simplifies it."""

    finding: Finding | Unconfirmed

    def changed(self, **fields: object) -> "Found":
        """A copy in which these fields of the `Finding` have other values."""
        finding = msgspec.structs.replace(finding_of(self.finding), **fields)
        if isinstance(self.finding, Unconfirmed):
            return Found(Unconfirmed(finding, self.finding.reason))
        return Found(finding)


class Notice(msgspec.Struct, frozen=True):
    """Something that the user should know."""

    text: str


Event = Kept | Learned | Found | Notice


class SharedSite(NamedTuple):
    """A site at which threads were seen to communicate."""

    site: int
    tried: bool
    """Both orders have been run."""


class Totals(msgspec.Struct, kw_only=True):
    """How much search there has been, and what it has reached."""

    runs: int = 0
    threaded_runs: int = 0
    crashes: int = 0
    """Runs that crashed or made a memory error. Many of them may show the same bug."""
    threaded_crashes: int = 0
    seconds: float = 0.0
    """Time spent searching, which leaves out preparing, confirming and shrinking."""
    sanitizer_runs: int = 0
    sanitizer_seconds: float = 0.0
    corpus: int = 0
    threaded_corpus: int = 0
    edges: int = 0
    total_edges: int = 0
    interleavings: int = 0
