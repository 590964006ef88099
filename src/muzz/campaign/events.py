"""What one worker's search tells whoever keeps the campaign."""

from typing import NamedTuple

import msgspec

from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.store import finding_of


class Kept(msgspec.Struct, frozen=True):
    """An input joined the corpus. Told again for the same data, it corrects the earlier word."""

    data: bytes
    threaded: bool
    new_edges: bool = False
    offered: bool = False
    """It was given to the search, not made by it."""
    variable: bool = False
    """Its runs differ from one another."""
    features: bytes = b""
    """What it was kept for, as 64-bit numbers that mean the same to every worker."""


class Learned(msgspec.Struct, frozen=True):
    """New interleaving knowledge, as `PAIR` records. It holds for one build of the program."""

    pairs: bytes


class Found(msgspec.Struct, frozen=True):
    """A failure, confirmed or not. Told again under the same id, it is a better account of it."""

    finding: Finding | Unconfirmed

    def changed(self, **fields: object) -> "Found":
        """The same with other values for some fields of the `Finding`."""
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
    """Runs that crashed or made a memory error, however many bugs those are."""
    threaded_crashes: int = 0
    seconds: float = 0.0
    """Of search alone: no preparing, confirming or shrinking."""
    sanitizer_runs: int = 0
    sanitizer_seconds: float = 0.0
    corpus: int = 0
    threaded_corpus: int = 0
    edges: int = 0
    total_edges: int = 0
    interleavings: int = 0
