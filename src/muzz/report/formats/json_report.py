"""The report for scripts."""

import json
from pathlib import Path

import msgspec

from muzz.campaign.folder.reader import Campaign
from muzz.findings.model import Finding
from muzz.report import overview
from muzz.report.tests import as_json

FORMAT = 1


def render(campaign: Campaign) -> str:
    """The report as JSON, in ASCII."""
    totals = campaign.totals
    report = {
        "format": FORMAT,
        "program": campaign.state.program,
        **overview.figures(campaign),
        "runs": totals.runs,
        "earlier_runs": campaign.state.earlier_runs,
        "seconds": totals.seconds,
        "corpus": totals.corpus,
        "threaded_corpus": totals.threaded_corpus,
        "threaded_runs": totals.threaded_runs,
        "crashes": totals.crashes,
        "threaded_crashes": totals.threaded_crashes,
        "sanitizer_runs": totals.sanitizer_runs,
        "sanitizer_seconds": totals.sanitizer_seconds,
        "edges": totals.edges,
        "total_edges": totals.total_edges,
        "interleavings": totals.interleavings,
        "shared_lines": len(campaign.shared_lines),
        "tried_lines": sum(line.tried for line in campaign.shared_lines),
        "findings": [_entry(filed.item, filed.path) for filed in campaign.findings],
        "unconfirmed": len(campaign.unconfirmed),
        "unconfirmed_failures": [
            _entry(filed.item.finding, filed.path) | {"replay": None, "reason": filed.item.reason}
            for filed in campaign.unconfirmed
        ],
        "ignored": [_entry(filed.item, filed.path) for filed in campaign.ignored],
        "unused_ignores": campaign.unused_ignores,
        "turned_off": campaign.state.turned_off,
        "suppressions": overview.suppressions(campaign),
        "fixed": [_entry(filed.item, filed.path) for filed in campaign.fixed],
        "notices": campaign.notices,
    }
    if campaign.tests is not None:
        report["tests"] = list(map(as_json, campaign.tests))
    return json.dumps(report, indent=2) + "\n"


def _entry(finding: Finding, path: Path) -> dict[str, object]:
    entry: dict[str, object] = {
        "id": finding.id,
        "kind": finding.kind,
        "summary": finding.summary,
        "file": finding.place.file,
        "line": finding.place.line,
        "function": finding.place.function,
        "path": str(path),
        "first_run": finding.first_run,
        "first_seconds": finding.first_seconds,
        "input_size": len(finding.input),
        "preemptions": finding.preemptions,
        "threaded": finding.threaded,
        "replay": finding.replay,
    }
    if finding.kind == "race":
        entry["leads_to"] = [each.id for each in finding.consequences]
        entry["suppression"] = finding.suppression or None
    if finding.weak_memory:
        entry["weak_memory"] = msgspec.to_builtins(finding.weak_memory)
    if finding.test:
        entry["test"] = finding.test
    if finding.always is not None:
        entry["fails"] = "always" if finding.always else "sometimes"
    if finding.replay == "statistical":
        entry["replay_rate"] = finding.replay_rate
    return entry
