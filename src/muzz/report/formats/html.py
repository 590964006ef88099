"""The report as one page that needs no other file and no network.

The page holds each finding and each source file as compressed data, and draws it only when it is
opened: that keeps a report of a thousand timelines quick.
"""

import base64
import hashlib
import zlib
from collections import Counter
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from muzz.campaign.folder.coverage import Reach
from muzz.campaign.folder.reader import Campaign
from muzz.findings.kinds import KINDS
from muzz.findings.model import Finding
from muzz.report import coverage, overview, tests, wording
from muzz.report.formats import listings, plot
from muzz.report.formats.html_finding import details
from muzz.report.printable import one_line

# They are joined in this order, as each uses those before it.
_SCRIPTS = ("elements.js", "timeline.js", "waits.js", "finding.js", "page.js")


class _Card(NamedTuple):
    finding: Finding
    status: str
    """Its kind, or else "unconfirmed" or "ignored"."""
    file: str
    details: str


def render(campaign: Campaign) -> str:
    """The page."""
    entries: list[tuple[Finding, Path, str, str]] = [
        (each.item, each.path, each.item.kind, "") for each in overview.gravest_first(campaign)
    ]
    entries += [
        (each.item.finding, each.path, "unconfirmed", each.item.reason)
        for each in campaign.unconfirmed
    ]
    entries += [(each.item, each.path, "ignored", "") for each in campaign.ignored]
    labels = _file_labels([finding for finding, *_ in entries])
    cards = [
        _Card(finding, status, label, _packed(details(finding, path, doubt)))
        for (finding, path, status, doubt), label in zip(entries, labels, strict=True)
    ]
    style, script = _asset("report.css"), "".join(map(_asset, _SCRIPTS))
    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.from_string(_asset("report.html")).render(
        campaign=campaign,
        cards=cards,
        statuses=Counter(card.status for card in cards),
        files=Counter(sorted(filter(None, labels))),
        plots=plot.plots(campaign.history),
        listings=listings,
        packed=_packed,
        coverage=coverage,
        Reach=Reach,
        overview=overview,
        tests=tests,
        wording=wording,
        kinds=KINDS,
        width=plot.WIDTH,
        height=plot.HEIGHT,
        version=version("muzz"),
        style=Markup(style),
        script=Markup(script),
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def _file_labels(findings: list[Finding]) -> list[str]:
    """The file of each finding, by its whole path where two files would otherwise read the same."""
    paths = [(each.place.file, str(Path(each.root, each.place.file))) for each in findings]
    names = {path: name for name, path in paths}
    uses = Counter(names.values())
    return [name and (names[path] if uses[names[path]] == 1 else path) for name, path in paths]


def _packed(data: object) -> str:
    """The form that `unpack` in elements.js reads."""
    return base64.b64encode(zlib.compress(msgspec.json.encode(data), level=3)).decode()


def _asset(name: str) -> str:
    return files("muzz.report.formats").joinpath("page", name).read_text("utf-8")


def _hash(content: str) -> str:
    """Names our own style or script to the page's security policy, which forbids all others."""
    return "sha256-" + base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
