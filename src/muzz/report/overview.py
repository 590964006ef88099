"""What every form of report says of a campaign as a whole."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from muzz.campaign.folder.finding_store import Filed
from muzz.campaign.folder.reader import Campaign
from muzz.findings.kinds import gravity
from muzz.findings.model import Finding
from muzz.report.wording import counted, duration, share, tally


def program_name(campaign: Campaign) -> str:
    """The executable's name, without its folder."""
    return Path(campaign.state.program).name or "program"


def command_line(campaign: Campaign) -> str:
    """The program with its arguments."""
    return shlex.join([program_name(campaign), *campaign.state.target.arguments])


def gravest_first(campaign: Campaign) -> list[Filed[Finding]]:
    """The findings by kind, and within a kind as they were found."""
    return sorted(campaign.findings, key=lambda filed: gravity(filed.item.kind))


def speed(campaign: Campaign) -> float:
    """Runs a second of wall-clock time, over all workers."""
    seconds = campaign.state.elapsed or campaign.totals.seconds
    return campaign.totals.runs / seconds if seconds else 0


def verdict(campaign: Campaign) -> str:
    """The result in one sentence."""
    totals = campaign.totals
    result = tally(filed.item.kind for filed in campaign.findings).capitalize()
    if campaign.unconfirmed:
        result += f" and {counted(len(campaign.unconfirmed), 'unconfirmed failure')}"
    return f"{result} in {counted(totals.runs, 'run')} ({duration(totals.seconds)} of search)."


def reach(campaign: Campaign) -> list[tuple[str, str, str]]:
    """What the search covered: for each measure its name, its figure, and words that follow."""
    totals, shared = campaign.totals, campaign.shared_lines
    tried = sum(line.tried for line in shared)
    threaded = share(totals.threaded_corpus, totals.corpus)
    return [
        (
            "Speed",
            f"{speed(campaign):,.0f}",
            f"runs a second; {counted(totals.sanitizer_runs, 'run')} under sanitizers",
        ),
        (
            "Coverage",
            share(totals.edges, totals.total_edges),
            f"of {counted(totals.total_edges, 'edge')}",
        ),
        ("Inputs", f"{totals.corpus:,}", f"kept, of which {threaded} start threads"),
        ("Interleavings", f"{totals.interleavings:,}", "seen"),
        ("Shared lines", f"{tried:,} of {len(shared):,}", "tried in both orders"),
    ]


def caveats(campaign: Campaign) -> Iterator[str]:
    """Reasons not to take the result at face value."""
    if campaign.totals.runs and not campaign.totals.threaded_runs:
        yield (
            "No run started a thread, so no schedule was searched. Give a starting input (-i) or "
            "an argument that makes the program use threads."
        )
    yield from campaign.notices
