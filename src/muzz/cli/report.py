"""`muzz report`."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from muzz.cli import ignoring

EXAMPLES = """
muzz report muzz-out
muzz report muzz-out --format html > report.html
muzz report muzz-out --format lcov > muzz.info && genhtml -o coverage muzz.info
muzz report muzz-out --format json | jq -r '.findings[].path'
"""


class Format(StrEnum):
    """The forms of a report."""

    text = "text"
    json = "json"
    html = "html"
    sarif = "sarif"
    junit = "junit"
    lcov = "lcov"


def command(
    out: Annotated[
        Path, typer.Argument(metavar="[OUT]", help="The campaign's folder.  [default: muzz-out]")
    ] = Path("muzz-out"),
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The report's form.")
    ] = Format.text,
    ignore: ignoring.Ignore = None,
) -> None:
    """Print a campaign's report, also while it runs.

    The exit status is 0 whenever the report could be written, whatever the verdict.
    """
    from muzz.campaign.folder.reader import read_campaign

    # Nothing that is read becomes garbage, and the collector would take half of the reading time.
    gc.disable()
    campaign = read_campaign(out, ignoring.read_ids(ignore) if ignore else None)
    match form:
        case Format.text:
            from muzz.report.formats.text import print_report

            print_report(campaign)
            return
        case Format.json:
            from muzz.report.formats.json_report import render
        case Format.html:
            from muzz.report.formats.html import render
        case Format.sarif:
            from muzz.report.formats.sarif import render
        case Format.junit:
            from muzz.report.formats.junit import render
        case Format.lcov:
            from muzz.report.formats.lcov import render
    sys.stdout.buffer.write(render(campaign).encode())
