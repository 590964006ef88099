"""What one worker's search is told."""

import msgspec

from muzz.executor.target import Target
from muzz.findings.kinds import DEFAULT_KINDS


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Everything beside the program and its inputs that decides a search."""

    target: Target = msgspec.field(default_factory=Target)
    seed: int = 0
    reproducible: bool = False
    """The user gave the seed: nothing that the search does may depend on the clock."""
    mode: str | None = None
    """One of the paper's modes, or None for the best that we have."""
    strategy: str | None = None
    """The only schedule strategy to use, or None for the portfolio."""
    detect: frozenset[str] = DEFAULT_KINDS
    """The kinds of finding to report."""
    dictionary: tuple[bytes, ...] = ()
    max_length: int | None = None
    suppressions: str = ""
    """The text of a ThreadSanitizer suppressions file."""
