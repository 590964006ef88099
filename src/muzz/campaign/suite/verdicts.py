"""The verdicts of `muzz test`: one for each test, and one on all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from muzz.campaign.events import Totals
from muzz.campaign.folder.layout import TestState
from muzz.campaign.verdict import Verdict, judge
from muzz.findings.model import Finding, Unconfirmed
from muzz.search.exhaustive.claim import Claim

_MOST_REASONS = 20
"""The table of tests has them all."""


@dataclass(frozen=True)
class TestResult:
    """What a report says of one test."""

    name: str
    program: str
    verdict: str
    """That of a campaign, or `skipped`."""
    reasons: tuple[str, ...]
    """Why it is inconclusive or skipped."""
    totals: Totals
    findings: tuple[Finding, ...]
    ignored: tuple[Finding, ...]
    claim: Claim | None = None


def judge_tests(
    states: Sequence[TestState],
    findings: Mapping[str, Finding],
    unconfirmed: Mapping[str, Unconfirmed],
    ignored: Mapping[str, Finding],
) -> list[TestResult]:
    """The failures are given by id."""
    results = []
    for state in states:
        own = tuple(findings[name] for name in state.failures if name in findings)
        accepted = tuple(ignored[name] for name in state.failures if name in ignored)
        open_ones = [unconfirmed[name] for name in state.failures if name in unconfirmed]
        verdict = judge(
            state.totals,
            state.doubts,
            own,
            open_ones,
            ignored=accepted,
            needs_threads=False,
            claim=state.claim,
        )
        name, reasons = str(verdict.name), verdict.reasons
        if state.skipped and not own:
            name, reasons = "skipped", (state.skipped,)
        results.append(
            TestResult(
                state.name, state.program, name, reasons, state.totals, own, accepted, state.claim
            )
        )
    return results


def judge_suite(tests: Sequence[TestResult]) -> Verdict:
    """The worst of the tests' verdicts. Skipped tests do not count, unless there is no other."""
    if any(test.findings for test in tests):
        return Verdict("findings")
    if all(test.verdict == "skipped" for test in tests):
        return Verdict("inconclusive", ("No test has run. The table of tests says why.",))
    names: dict[str, list[str]] = {}
    for test in tests:
        for reason in test.reasons if test.verdict == "inconclusive" else ():
            names.setdefault(reason, []).append(test.name)
    reasons = [
        f"{first}{f' and {len(more):,} more' if more else ''}: {reason}"
        for reason, (first, *more) in names.items()
    ]
    if reasons:
        return Verdict("inconclusive", tuple(reasons[:_MOST_REASONS]))
    # A test that starts no thread has one execution, which it has had.
    threaded = {t.verdict for t in tests if t.totals.threaded_runs or t.ignored} - {"skipped"}
    return Verdict("exhausted" if threaded == {"exhausted"} else "clean")
