"""The report for a terminal."""

from pathlib import Path

from muzz.findings.model import Finding
from muzz.report.explanation import explanation
from muzz.report.terminal import show


def print_finding(finding: Finding, path: Path | None = None) -> None:
    """Explain one finding on standard output."""
    show(explanation(finding, path))
