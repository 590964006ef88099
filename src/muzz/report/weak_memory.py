"""Sentences on what a bug needs of weak memory, and on what would forbid it."""

from collections.abc import Iterator

from muzz.findings.model import WeakMemory


def sentences(needs: WeakMemory | None) -> Iterator[str]:
    """The stale reads, the processors that allow them, and the remedy."""
    if needs is None:
        return
    yield from needs.reorderings
    if needs.on_x86:
        yield "It can happen on x86 too, where a store may wait while later loads go ahead."
    elif needs.on_x86 is not None:
        yield (
            "C11 allows this. It did not show under x86's rules, so it takes a weaker processor, "
            "such as ARM or POWER, or a compiler that reorders the operations."
        )
    if changes := ", and ".join(needs.changes):
        others = f"none of {needs.clean_runs:,} others showed the bug"
        others = others if needs.clean_runs else "others may need more"
        yield f"To forbid it, use {changes}. With that this run passed, and {others}."
