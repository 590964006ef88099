"""What every form of report says of a campaign as a whole."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from muzz.campaign.events import FINISHED, Ending
from muzz.campaign.folder.finding_store import Filed
from muzz.campaign.folder.reader import Campaign
from muzz.findings.kinds import KINDS, gravity
from muzz.findings.model import Finding
from muzz.report import claims
from muzz.report.tests import tally_tests
from muzz.report.wording import counted, duration, share, tally

ENDING_WORDS: dict[Ending, str] = {
    "finished": "exited with 0",
    "nonzero_exit": "exited with a status other than 0",
    "failed": "failed",
    "timed_out": "ran out of time or seemed stuck",
    "out_of_memory": "ran out of memory",
    "serving": "only waited for clients",
    "stopped": "went past a limit",
}
_MOST_LISTED = 20
"""How many rules or ids one note names. A large project's files can hold hundreds."""


def program_name(campaign: Campaign) -> str:
    """The executable's name, without its folder."""
    return Path(campaign.state.program).name or "program"


def command_line(campaign: Campaign) -> str:
    """The program with its arguments."""
    return shlex.join([program_name(campaign), *campaign.state.target.arguments])


def gravest_first(campaign: Campaign) -> list[Filed[Finding]]:
    """The findings by kind, races by the harm that they do, and otherwise as they were found."""
    return sorted(campaign.findings, key=lambda filed: _rank(filed.item))


def _rank(finding: Finding) -> tuple[int, int, bool]:
    """Of races not shown to lead to anything, one that can lose an update comes before a flag."""
    leads_to = min((gravity(each.kind) for each in finding.consequences), default=len(KINDS))
    accesses = finding.stacks[:2] if finding.kind == "race" else ()
    one_writer = any("read" in each.label for each in accesses)
    return gravity(finding.kind), leads_to, one_writer and len({e.place for e in accesses}) > 1


def speed(campaign: Campaign) -> float:
    """Runs a second of search. A suite's own clock counts the work between its searches too."""
    seconds = (campaign.tests is None and campaign.state.elapsed) or campaign.totals.seconds
    return campaign.totals.runs / seconds if seconds else 0


def result(campaign: Campaign) -> str:
    """The result in one sentence."""
    totals = campaign.totals
    found = tally(filed.item.kind for filed in campaign.findings).capitalize()
    if campaign.unconfirmed:
        found += f" and {counted(len(campaign.unconfirmed), 'unconfirmed failure')}"
    text = f"{found} in {counted(totals.runs, 'run')} ({duration(totals.seconds)} of search)"
    text += f", and {len(campaign.ignored):,} ignored." if campaign.ignored else "."
    if campaign.tests is not None:
        text = f"{tally_tests(campaign.tests)}. {text}"
    elif campaign.verdict.name == "exhausted" and campaign.state.claim:
        text = f"Exhausted: muzz ran {claims.extent(campaign.state.claim)}. {text}"
    return f"Inconclusive. {text}" if campaign.verdict.name == "inconclusive" else text


def outcomes(campaign: Campaign) -> dict[str, int]:
    """How many runs ended in each way, under the names that scripts know."""
    counts: dict[str, int] = dict(campaign.totals.outcomes.items())
    counts["failed"] += counts.pop("stopped")
    counts["timed_out"] += counts.pop("serving", 0)
    return counts


def checked_runs(campaign: Campaign) -> dict[str, int]:
    """How many runs had each check in full. A check whose findings are dropped counts as none."""
    totals = campaign.totals
    counts = {"memory": totals.memory_checked_runs, "race": totals.race_checked_runs}
    return {kind: 0 if kind in campaign.state.turned_off else n for kind, n in counts.items()}


def figures(campaign: Campaign) -> dict[str, object]:
    """The verdict and what it rests on, for the formats that scripts read."""
    return {
        "verdict": campaign.verdict.name,
        "reasons": list(campaign.verdict.reasons),
        "outcomes": outcomes(campaign),
        "checked_runs": checked_runs(campaign),
        **claims.as_json(campaign.state.claim),
        "unwitnessed_races": campaign.totals.unwitnessed_races,
        "prebuilt_libraries": list(campaign.totals.libraries),
    }


def reach(campaign: Campaign) -> list[tuple[str, str, str]]:
    """What the search covered: for each measure its name, its figure, and words that follow."""
    totals, shared = campaign.totals, campaign.shared_lines
    tried = sum(line.tried for line in shared)
    threaded = share(totals.threaded_corpus, totals.corpus)
    finished = sum(totals.outcomes[ending] for ending in FINISHED)
    others = [
        f"{n:,} {ENDING_WORDS[e]}" for e, n in totals.outcomes.items() if n and e != "finished"
    ]
    endings = f"of runs reached their end{'; ' if others else ''}{', '.join(others)}"
    checked = checked_runs(campaign)
    runs = "run" if checked["memory"] == 1 else "runs"
    checks = f"{runs} for memory errors, and {checked['race']:,} for races"
    # A campaign of the first release has not counted these.
    counts = [
        ("Endings", share(finished, sum(totals.outcomes.values())), endings),
        ("Checked", f"{checked['memory']:,}", checks),
    ]
    return [
        *(counts if any(totals.outcomes.values()) else ()),
        (
            "Speed",
            f"{speed(campaign):,.0f}",
            "runs a second",
        ),
        (
            "Coverage",
            share(totals.edges, totals.total_edges),
            f"of {counted(totals.total_edges, 'edge')}",
        ),
        ("Inputs", f"{totals.corpus:,}", f"kept, of which {threaded} start threads")
        if campaign.tests is None
        else (
            "Threaded tests",
            f"{sum(t.totals.threaded_runs > 0 for t in campaign.tests):,}",
            f"of {len(campaign.tests):,}",
        ),
        ("Interleavings", f"{totals.interleavings:,}", "seen"),
        ("Shared lines", f"{tried:,} of {len(shared):,}", "tried in both orders"),
    ]


def suppressions(campaign: Campaign) -> list[str]:
    """The rules of the suppression file."""
    lines = (line.strip() for line in campaign.state.suppressions.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def caveats(campaign: Campaign) -> Iterator[str]:
    """Reasons not to take the result at face value."""
    state = campaign.state
    yield from claims.remarks(state.claim, is_exhausted=campaign.verdict.name == "exhausted")
    if state.turned_off:
        yield f"--detect turned these kinds of finding off: {', '.join(state.turned_off)}."
    if state.mode:
        yield f"--mode {state.mode} does not look for races. `muzz reveal` does."
    if libraries := campaign.totals.libraries:
        yield (
            f"Threads called prebuilt code, inside which no access is checked and no switch is "
            f"tried: {_first_few(list(libraries))}. If it is C or C++, build it with muzz-cc."
        )
    if rules := suppressions(campaign):
        yield f"Suppressed by {counted(len(rules), 'rule')}: {_first_few(rules)}."
    if pairs := campaign.totals.unwitnessed_races:
        yield (
            f"{counted(pairs, 'pair')} of lines looked like a race, but no run could bring the two "
            "together."
        ) + " A lock inside prebuilt code may keep them apart." * bool(libraries)
    for filed in campaign.unchecked:
        yield (
            f"{filed.item.id} comes from an earlier build. It stands, as this build did not get to "
            f"its code. If that code is gone, delete {filed.path}"
        )
    if state.earlier_runs:
        yield f"Earlier builds had {counted(state.earlier_runs, 'run')}, which this leaves out."
    if campaign.unused_ignores:
        yield f"These ignored ids did not occur: {_first_few(campaign.unused_ignores)}."
    yield from campaign.notices


def _first_few(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
