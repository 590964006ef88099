"""What the whole program means for one translation unit.

A unit is instrumented by itself, from its own bitcode and this. The result can therefore be kept,
and used again for as long as neither changes.
"""

from dataclasses import dataclass

from muzz.analysis.line_map import CallKind
from muzz.instrument.marking.hidden_state import Sharing


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """Symbols go by their names in the unit, and only those that the unit mentions are listed."""

    own: list[str]
    """The definitions that the program takes from this unit."""
    elsewhere: list[str]
    """What the program takes from other units. This one may have a copy, as of a template."""
    renamed: dict[str, str]
    """New names for what its library does not export, where another uses the same name."""
    unreachable: list[str]
    """The functions that it would take from this unit, if anything could call them."""
    private: dict[str, bytes]
    """For each function, a byte an instruction: 1 if no other thread can touch what that does."""
    shared_thread_locals: list[str]
    """Those whose address some unit passes on."""
    sharing: dict[str, Sharing]
    """The hidden state of prebuilt functions."""
    callbacks: list[str] | None
    """The functions that a foreign library may call. None if the program has no such library."""
    threading: dict[str, CallKind]
    """The functions that start a thread, lock or wait."""
    cold: list[str]
    """The functions that seldom run."""
    has_families: bool
    """Whether `malloc`, `new` and `new[]` are to be told apart."""
