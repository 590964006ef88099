"""The report as JUnit XML: the tests of `muzz test`, or else each finding as a failed test."""

import json
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from muzz.campaign.folder.reader import Campaign
from muzz.campaign.suite.verdicts import TestResult
from muzz.findings.model import Finding
from muzz.report import overview
from muzz.report.explanation import explanation
from muzz.report.printable import one_line
from muzz.report.terminal import plain
from muzz.report.tests import remarks
from muzz.report.wording import counted


def render(campaign: Campaign) -> str:
    """The report, in ASCII. One test stands for the search, and errs if that is inconclusive."""
    name = one_line(overview.program_name(campaign))
    seconds = f"{campaign.totals.seconds:.3f}"
    suite = Element("testsuite", name=f"muzz.{name}")
    properties = SubElement(suite, "properties")
    for key, value in overview.figures(campaign).items():
        text = value if isinstance(value, str) else json.dumps(value)
        SubElement(properties, "property", name=key, value=text)
    account = plain([line] for line in (overview.result(campaign), *overview.caveats(campaign)))
    if campaign.tests is None:
        search = SubElement(
            suite, "testcase", name="search", classname=f"muzz.{name}", time=seconds
        )
        _add_error(search, campaign.verdict.reasons)
        SubElement(search, "system-out").text = account
        _add_failures(suite, campaign)
    else:
        paths = {filed.item.id: filed.path for filed in campaign.findings}
        for test in campaign.tests:
            _add_test(suite, test, paths)
        SubElement(suite, "system-out").text = account

    def count(path: str) -> str:
        return str(len(suite.findall(path)))

    counts = {
        "tests": count("testcase"),
        "failures": count("*/failure"),
        "errors": count("*/error"),
    }
    suite.attrib.update(counts, skipped=count("*/skipped"), time=seconds)
    root = Element("testsuites", counts, name="muzz", time=seconds)
    root.append(suite)
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _add_failures(suite: Element, campaign: Campaign) -> None:
    for filed in overview.gravest_first(campaign):
        _add_findings(_case(suite, filed.item), [filed.item], {filed.item.id: filed.path})
    for each in campaign.unconfirmed:
        message = f"Unconfirmed: {each.item.finding.summary} {each.item.reason}"
        SubElement(_case(suite, each.item.finding), "skipped", message=one_line(message))
    for filed in campaign.ignored:
        message = f"Ignored: {filed.item.summary}"
        SubElement(_case(suite, filed.item), "skipped", message=one_line(message))
    for filed in campaign.fixed:
        _case(suite, filed.item)


def _add_test(suite: Element, test: TestResult, paths: dict[str, Path]) -> None:
    case = SubElement(suite, "testcase", name=one_line(test.name))
    case.attrib.update(
        classname=one_line(f"muzz.{test.program}"), time=f"{test.totals.seconds:.3f}"
    )
    if test.findings:
        _add_findings(case, test.findings, paths)
    elif test.verdict == "skipped":
        SubElement(case, "skipped", message=one_line(" ".join(test.reasons)))
    else:
        _add_error(case, test.reasons)
    account = [counted(test.totals.runs, "schedule"), *remarks(test)]
    SubElement(case, "system-out").text = plain([line] for line in account)


def _add_findings(case: Element, findings: Sequence[Finding], paths: dict[str, Path]) -> None:
    """In one element, since many readers take only a test's first."""
    first = findings[0]
    failure = SubElement(case, "failure", type=first.kind, message=one_line(first.summary))
    failure.text = "\n".join(plain(explanation(each, paths[each.id])) for each in findings)
    if first.place.file:
        case.attrib.update(file=one_line(first.place.file), line=str(first.place.line))


def _add_error(case: Element, reasons: Sequence[str]) -> None:
    if reasons:
        error = SubElement(case, "error", type="inconclusive", message=one_line(reasons[0]))
        error.text = plain([reason] for reason in reasons)


def _case(suite: Element, finding: Finding) -> Element:
    case = SubElement(suite, "testcase", name=finding.id, classname=suite.attrib["name"], time="0")
    if finding.place.file:
        case.attrib.update(file=one_line(finding.place.file), line=str(finding.place.line))
    return case
