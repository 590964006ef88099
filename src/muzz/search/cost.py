"""The unit of every budget in the search.

A run's *cost* is about the nanoseconds that it takes. The runtime counts it from edges, steps and
system calls and never reads a clock, so the same seed gives the same campaign on any machine.
"""

BATCH_OVERHEAD = 500_000
"""About what Python spends on filling a batch and reading its results, however few its runs."""

_NEVER_COSTLY = 4_000_000
"""A few runs of this length go unnoticed, however quick the others are."""
_COSTLY_FACTOR = 16
"""Inputs of one program commonly differ by several times. This far out, one is an outlier."""


def is_costly(cost: float, usual: float) -> bool:
    """Whether a few such runs would hold up a search whose runs have the `usual` cost."""
    return cost > max(_NEVER_COSTLY, _COSTLY_FACTOR * usual)
