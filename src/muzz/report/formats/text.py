"""The report for a terminal."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from muzz.campaign.folder.reader import Campaign
from muzz.findings.model import Finding
from muzz.report import overview
from muzz.report.coverage import coverage_lines, next_step
from muzz.report.explanation import explanation, headline
from muzz.report.terminal import Line, show
from muzz.report.tests import table
from muzz.report.wording import counted, shorten

# These keep the summary within a screen or two. The full report and the page show the rest.
EXPLAINED_AT_THE_END = 3
MAX_UNTRIED_LINES = 10
_COLOURS = {0: "green", 1: "red", 3: "yellow"}


def print_finding(finding: Finding, path: Path | None = None) -> None:
    """Explain one finding on standard output."""
    show(explanation(finding, path, whole=True))


def print_report(campaign: Campaign) -> None:
    """Explain every finding, then sum up."""
    show(_explanations(campaign, len(campaign.findings)))
    show(_tests(campaign, whole=True))
    show(_summary(campaign))
    show(coverage_lines(campaign))
    show(_untried(campaign))
    show(_next_step(campaign))


def print_ending(campaign: Campaign) -> None:
    """What is shown when a search stops: the gravest findings, a summary, and what to do next."""
    show(
        [
            [],
            *_explanations(campaign, EXPLAINED_AT_THE_END),
            *_tests(campaign, whole=False),
            *_summary(campaign),
        ]
    )
    report = shlex.join(["muzz", "report", str(campaign.out)])
    show(
        [[], ["The whole report: ", (report, "bold"), " (as a page: --format html > report.html)"]]
    )
    show(_next_step(campaign))


def _explanations(campaign: Campaign, most: int) -> Iterator[Line]:
    for filed in overview.gravest_first(campaign)[:most]:
        yield from explanation(filed.item, filed.path)
        yield []


def _tests(campaign: Campaign, *, whole: bool) -> Iterator[Line]:
    if campaign.tests is not None:
        yield from table(campaign.tests, whole=whole)


def _summary(campaign: Campaign) -> Iterator[Line]:
    yield [(overview.command_line(campaign), "bold")]
    yield [(overview.result(campaign), f"bold {_COLOURS[campaign.verdict.status]}")]
    for reason in campaign.verdict.reasons:
        yield [("  Because: ", "yellow"), reason]
    if len(campaign.findings) > 1:
        yield from (["  ", *headline(filed.item)] for filed in overview.gravest_first(campaign))
    for failure in campaign.unconfirmed:
        yield [("  Unconfirmed: ", "yellow"), *headline(failure.item.finding)]
        # An inconclusive verdict has given the reason already.
        reason = "" if campaign.verdict.reasons else f"{failure.item.reason} "
        yield [(f"    {reason}Kept in {failure.path}", "dim")]
    for filed in campaign.ignored:
        yield [(f"  Ignored: {filed.item.id}", "dim"), ": ", filed.item.summary]
    for filed in campaign.fixed:
        yield [(f"  No longer shows: {filed.item.id}", "green"), ": ", filed.item.summary]
    yield []
    for name, figure, words in overview.reach(campaign):
        yield [(f"  {name:<15}", "dim"), f"{figure} {words}"]
    for caveat in overview.caveats(campaign):
        yield [("Note: ", "yellow"), caveat]


def _next_step(campaign: Campaign) -> Iterator[Line]:
    if not campaign.verdict.status:
        yield []
        yield [("Next: ", "bold"), next_step(campaign)]


def _untried(campaign: Campaign) -> Iterator[Line]:
    untried = [line for line in campaign.shared_lines if not line.tried]
    if untried:
        yield []
        yield ["Shared lines that have been run in one order only:"]
    for line in untried[:MAX_UNTRIED_LINES]:
        yield [f"  {shorten(line.file)}:{line.line}  ", (line.function, "dim")]
    if len(untried) > MAX_UNTRIED_LINES:
        rest = counted(len(untried) - MAX_UNTRIED_LINES, "more line")
        yield [(f"  and {rest}, which the HTML report shows", "dim")]
