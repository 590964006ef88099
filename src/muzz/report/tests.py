"""The table of tests, for every form of report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from muzz.campaign.suite.verdicts import TestResult
from muzz.report import claims
from muzz.report.printable import one_line
from muzz.report.terminal import Line
from muzz.report.wording import counted

# In the order of the table's summary, with each one's style.
VERDICTS = {
    "findings": "bold red",
    "inconclusive": "yellow",
    "skipped": "dim",
    "clean": "green",
    "exhausted": "green",
}
# A longer name would push the other columns off the screen for every test.
_NAME_COLUMNS = 60
# Up to this many tests fit a screen. Beyond that, the plain ones would bury the others.
_LISTED_IN_FULL = 40


def tally_tests(tests: Sequence[TestResult]) -> str:
    """Such as "12 tests: 1 with findings, 11 clean"."""
    counts = Counter(test.verdict for test in tests)
    parts = (
        f"{counts[name]:,} {'with findings' if name == 'findings' else name}"
        for name in sorted(counts, key=_rank)
    )
    return f"{counted(len(tests), 'test')}: {', '.join(parts)}"


def gravest_tests_first(tests: Sequence[TestResult]) -> list[TestResult]:
    """By verdict, and within one as they were listed."""
    return sorted(tests, key=lambda test: _rank(test.verdict))


def remarks(test: TestResult) -> list[str]:
    """What stands beside a test's verdict: its findings, or the reasons for it."""
    ignored = [f"{finding.id} (ignored)" for finding in test.ignored]
    covered = claims.of_test(test.claim) if test.verdict in ("clean", "exhausted") else []
    return [*(finding.id for finding in test.findings), *ignored, *test.reasons, *covered]


def as_json(test: TestResult) -> dict[str, object]:
    """One test, for the formats that scripts read."""
    return {
        "name": test.name,
        "program": test.program,
        "verdict": test.verdict,
        "reasons": list(test.reasons),
        "runs": test.totals.runs,
        **claims.as_json(test.claim),
        "threaded": bool(test.totals.threaded_runs),
        "interleavings": test.totals.interleavings,
        "seconds": test.totals.seconds,
        "findings": [finding.id for finding in test.findings],
        "ignored": [finding.id for finding in test.ignored],
    }


def table(tests: Sequence[TestResult], *, whole: bool) -> Iterator[Line]:
    """The gravest come last, where the eye is. Unless `whole`, a long table is cut short."""
    shown = tests
    if not whole and len(tests) > _LISTED_IN_FULL:
        shown = [t for t in tests if t.verdict != "clean" or t.totals.threaded_runs or t.ignored]
    width = min(max((len(one_line(test.name)) for test in shown), default=0), _NAME_COLUMNS)
    if shown:
        yield [(f"  {'Test':<{width}}  {'Verdict':<12}  {'Schedules':>9}  Findings", "dim")]
    for test in sorted(shown, key=lambda test: -_rank(test.verdict)):
        yield [
            f"  {one_line(test.name):<{width}}  ",
            (f"{test.verdict:<12}", VERDICTS.get(test.verdict, "green")),
            f"  {test.totals.runs:>9,}  {' '.join(remarks(test))}".rstrip(),
        ]
    if rest := len(tests) - len(shown):
        yield [(f"  Not listed: {counted(rest, 'test')} that passed and started no thread.", "dim")]
    yield []


def _rank(verdict: str) -> int:
    return list(VERDICTS).index(verdict) if verdict in VERDICTS else len(VERDICTS)
