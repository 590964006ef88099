"""The report as JUnit XML: each finding is a failed test."""

import json
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from muzz.campaign.folder.reader import Campaign
from muzz.findings.model import Finding
from muzz.report import overview
from muzz.report.explanation import explanation
from muzz.report.printable import one_line
from muzz.report.terminal import plain


def render(campaign: Campaign) -> str:
    """The report, in ASCII. One test stands for the search, and errs if that is inconclusive."""
    name = one_line(overview.program_name(campaign))
    seconds = f"{campaign.totals.seconds:.3f}"
    suite = Element("testsuite", name=f"muzz.{name}")
    properties = SubElement(suite, "properties")
    for key, value in overview.figures(campaign).items():
        text = value if isinstance(value, str) else json.dumps(value)
        SubElement(properties, "property", name=key, value=text)
    search = SubElement(suite, "testcase", name="search", classname=f"muzz.{name}", time=seconds)
    if reasons := campaign.verdict.reasons:
        error = SubElement(search, "error", type="inconclusive", message=one_line(reasons[0]))
        error.text = plain([reason] for reason in reasons)
    account = [overview.result(campaign), *overview.caveats(campaign)]
    SubElement(search, "system-out").text = plain([line] for line in account)
    for filed in overview.gravest_first(campaign):
        finding = filed.item
        failure = SubElement(_case(suite, finding), "failure", type=finding.kind)
        failure.set("message", one_line(finding.summary))
        failure.text = plain(explanation(finding, filed.path))
    for each in campaign.unconfirmed:
        message = f"Unconfirmed: {each.item.finding.summary} {each.item.reason}"
        SubElement(_case(suite, each.item.finding), "skipped", message=one_line(message))
    for filed in campaign.ignored:
        message = f"Ignored: {filed.item.summary}"
        SubElement(_case(suite, filed.item), "skipped", message=one_line(message))
    for filed in campaign.fixed:
        _case(suite, filed.item)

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


def _case(suite: Element, finding: Finding) -> Element:
    case = SubElement(suite, "testcase", name=finding.id, classname=suite.attrib["name"], time="0")
    if finding.place.file:
        case.attrib.update(file=one_line(finding.place.file), line=str(finding.place.line))
    return case
