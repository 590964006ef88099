"""The table of variants: the instrumented executables that derive from one build by the user."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class VariantKind:
    """How one variant is built, and what its runs cost beside those of `fast` on fibers."""

    macro: str
    """Selects the parts of the runtime that it is linked with."""
    sanitizer: str = ""
    """As `-fsanitize=` names it."""
    paper: bool = False
    """It has no scheduling points, so the kernel schedules it, as in the MUZZ paper."""
    start_cost: int = 1_000_000
    """Of a run on real threads before it does anything, in about nanoseconds. Most is the fork."""
    slowdown: int = 3
    """How many times longer the program's own work takes on real threads."""
    time_factor: int = 1
    memory_factor: int = 1
    """The user's limits are multiplied by these, so that the checks are not held against a run."""

    @property
    def has_fibers(self) -> bool:
        """Whether its threads can be fibers, and its runs be reset in place."""
        return self.macro == "MUZZ_FAST"


_PAPER = VariantKind(macro="MUZZ_PLAIN", paper=True)

VARIANTS: dict[str, VariantKind] = {
    "fast": VariantKind(macro="MUZZ_FAST"),
    # It logs what the program compares, and checks nothing.
    "compare": VariantKind(macro="MUZZ_FAST", time_factor=10),
    "asan": VariantKind(
        macro="MUZZ_ASAN",
        sanitizer="address",
        start_cost=2_000_000,
        slowdown=6,
        time_factor=10,
        memory_factor=4,
    ),
    "tsan": VariantKind(
        macro="MUZZ_TSAN",
        sanitizer="thread",
        start_cost=3_000_000,
        slowdown=12,
        time_factor=10,
        memory_factor=4,
    ),
    "afl": _PAPER,
    "mafl": _PAPER,
    "muzz": _PAPER,
    "helgrind": VariantKind(
        macro="MUZZ_PLAIN",
        paper=True,
        start_cost=100_000_000,
        slowdown=100,
        time_factor=50,
        memory_factor=8,
    ),
}
SCHEDULED = tuple(name for name, kind in VARIANTS.items() if not kind.paper)
"""These have the same sites, so a schedule means the same in each."""
SANITIZED = tuple(name for name, kind in VARIANTS.items() if kind.sanitizer)
