"""The settings of a search, which the coordinator sends to each worker."""

import msgspec

from muzz.executor.target import Target
from muzz.findings.kinds import DEFAULT_KINDS


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Everything beside the program and its inputs that decides a search."""

    target: Target = msgspec.field(default_factory=Target)
    seed: int = 0
    reproducible: bool = False
    """The user gave a seed, so nothing that the search does may depend on the clock."""
    mode: str | None = None
    """One of the paper's modes, or None for muzz's own search."""
    strategy: str | None = None
    """The only schedule strategy to use, or None for the portfolio."""
    exhaustive: bool = False
    """Run every execution of each starting input, in place of the usual search."""
    detect: frozenset[str] = DEFAULT_KINDS
    """The kinds of finding to report."""
    inject: tuple[str, ...] = ()
    """The kinds of call that may fail."""
    ignored: tuple[str, ...] = ()
    """The ids of findings that the user knows of, and that do not count towards the verdict."""
    dictionary: tuple[bytes, ...] = ()
    max_length: int | None = None
    suppressions: str = ""
    """The text of a ThreadSanitizer suppressions file."""
