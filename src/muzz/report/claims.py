"""Words for what the exhaustive search has covered."""

from collections.abc import Iterator

from muzz.report.wording import counted
from muzz.search.exhaustive.claim import Claim


def as_json(claim: Claim | None) -> dict[str, object]:
    """For the formats that scripts read."""
    if not claim:
        return {"executions": 0, "exhaustive": None}
    return {
        "executions": claim.executions,
        "exhaustive": {
            "complete": claim.is_complete,
            "inputs": claim.inputs,
            "complete_inputs": claim.complete_inputs,
            "complete_preemptions": claim.preemptions,
            "estimated_executions": None if claim.obstacles else round(claim.estimate),
            "conditions": list(claim.conditions),
            "obstacles": list(claim.obstacles),
        },
    }


def extent(claim: Claim) -> str:
    """Such as "all 12 executions of 2 starting inputs"."""
    executions = (
        "the 1 execution" if claim.executions == 1 else f"all {claim.executions:,} executions"
    )
    return executions + (f" of {claim.inputs:,} starting inputs" if claim.inputs > 1 else "")


def of_test(claim: Claim | None) -> list[str]:
    """A few words for the table of tests."""
    if claim and claim.is_complete:
        return [f"({extent(claim)})"]
    if claim and claim.asked:
        return [f"({claim.obstacles[0] if claim.obstacles else _covered(claim)})"]
    return []


def remarks(claim: Claim | None, *, is_exhausted: bool) -> Iterator[str]:
    """What a complete claim rests on, or how far one that was asked for has got."""
    if not claim or not (is_exhausted or claim.asked):
        return
    if claim.asked and claim.obstacles:
        yield f"Not every execution could be run, since {', and '.join(claim.obstacles)}."
    elif claim.asked and not claim.is_complete:
        yield _progress(claim)
    if is_exhausted or not claim.obstacles:
        yield conditions(claim)


def conditions(claim: Claim) -> str:
    """All that it rests on."""
    return f"The executions that are covered meet these conditions. {' '.join(claim.conditions)}"


def _covered(claim: Claim) -> str:
    estimate = f"{claim.estimate:,.0f}" if claim.estimate < 1e12 else f"{claim.estimate:.0e}"
    return f"{counted(claim.executions, 'execution')} covered, of roughly {estimate}"


def _progress(claim: Claim) -> str:
    text = f"{_covered(claim)}."
    if claim.complete_inputs:
        text += f" {claim.complete_inputs:,} of {claim.inputs:,} starting inputs are complete."
    if claim.preemptions is not None:
        most = f"up to {counted(claim.preemptions, 'preemption')}"
        text += f" All with {most if claim.preemptions else 'no preemption'} have been run."
    return f"{text} The same command goes on from there."
