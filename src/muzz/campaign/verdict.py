"""A campaign's verdict. The exit status and every form of report take it from here."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from muzz.campaign.doubts import Doubts
from muzz.campaign.events import Ending, Totals
from muzz.findings.kinds import KINDS
from muzz.findings.model import OUT_OF_TIME, Finding, Unconfirmed
from muzz.search.exhaustive.claim import Claim

Name = Literal["clean", "exhausted", "findings", "inconclusive"]
STATUS: dict[Name, int] = {"clean": 0, "exhausted": 0, "findings": 1, "inconclusive": 3}

_MOST_NAMED = 3
"""How many inputs one reason names. A folder of bad inputs would otherwise fill the screen."""
# For each way in which a run can fall short of its end: what happened, and the remedy.
_SHORTFALLS: dict[Ending, tuple[str, str]] = {
    "failed": (
        "crashed or deadlocked",
        "Mend that failure, which is reported only if --detect has its kind",
    ),
    "timed_out": (
        "ran out of time",
        "Allow more time with -t and -V, or give the program less to do",
    ),
    "out_of_memory": ("ran out of memory", "Raise -m, or give the program less to do"),
    "serving": (
        "only waited for clients, and none can reach a program under muzz",
        "Fuzz a harness that starts the server, connects to it from other threads, and returns",
    ),
    "stopped": (
        "had to be stopped, for a limit on threads, processes, files or output",
        "Give the program less to do",
    ),
}


@dataclass(frozen=True)
class Verdict:
    """What a search has shown."""

    name: Name
    reasons: tuple[str, ...] = ()
    """If it is inconclusive, each cause and its remedy."""

    @property
    def status(self) -> int:
        """The exit status."""
        return STATUS[self.name]


def judge(
    totals: Totals,
    doubts: Doubts,
    findings: Sequence[Finding],
    unconfirmed: Sequence[Unconfirmed],
    *,
    ignored: Sequence[Finding] = (),
    needs_threads: bool = True,
    claim: Claim | None = None,
) -> Verdict:
    """The verdict on one build. `findings` and `unconfirmed` leave out what is `ignored`."""
    if findings:
        return Verdict("findings")
    # The user knows of the runs that an ignored finding cuts short, and has accepted them.
    accepted = {ending for finding in ignored for ending in _endings_of(finding)}
    # An unconfirmed failure has advice of its own, and may be nothing to mend.
    if any("failed" in _endings_of(each.finding) for each in unconfirmed):
        accepted.add("failed")
    shortfalls = [ending for ending in _SHORTFALLS if ending not in accepted]
    reasons = [
        *doubts.texts,
        *map(_unconfirmed, unconfirmed),
        *_starting_inputs(doubts, shortfalls),
        *_cut_short(Counter(totals.outcomes) - Counter(doubts.discounted), shortfalls),
    ]
    # A program that never got to its end may well have been about to start its threads.
    if needs_threads and totals.runs and not totals.threaded_runs and not reasons:
        reasons.append(
            "No run started a thread, so no schedule was searched. Give a starting input (-i) or "
            "an argument that makes the program use threads."
        )
    if not totals.runs and not reasons:
        reasons.append("No run of this build was completed. Allow more with -V or -E.")
    if reasons:
        return Verdict("inconclusive", tuple(reasons))
    return Verdict("exhausted" if claim and claim.is_complete and not ignored else "clean")


def not_rechecked(name: str) -> str:
    """The reason that a finding of an earlier build gives until this build has been tried on it."""
    return (
        f"{name} comes from an earlier build, and the search ended before it was rechecked. "
        "Run the same command again, or allow more with -V."
    )


def _endings_of(finding: Finding) -> tuple[Ending, ...]:
    """How the runs that show a finding can end, if it cuts them short."""
    if str(finding.kind) == "out-of-memory":
        return ("out_of_memory",)
    ending = KINDS[finding.kind].ending
    return ("failed", "timed_out") if ending == "stuck" else ("failed",) if ending else ()


def _unconfirmed(failure: Unconfirmed) -> str:
    name = failure.finding.id
    advice = " Look into it with `muzz replay`. If it is no bug, list its id for --ignore."
    return f"{name} is unconfirmed. {failure.reason}{advice * (failure.reason != OUT_OF_TIME)}"


def _starting_inputs(doubts: Doubts, shortfalls: list[Ending]) -> Iterator[str]:
    for ending in shortfalls:
        names = [each.name for each in doubts.unfinished.values() if each.ending == ending]
        if names:
            more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
            what, remedy = _SHORTFALLS[ending]
            yield (
                f"The program never ran to its end on {', '.join(names[:_MOST_NAMED])}{more}: "
                f"it {what}. {remedy}."
            )
    if doubts.unrun:
        which = "a starting input" if doubts.unrun == 1 else f"{doubts.unrun:,} starting inputs"
        yield f"The search stopped before it had run {which} to the end. Allow more with -V or -E."


def _cut_short(outcomes: Counter[Ending], shortfalls: list[Ending]) -> Iterator[str]:
    counts = {each: outcomes[each] for each in shortfalls if each != "failed"}
    if 2 * sum(counts.values()) > outcomes.total():
        commonest = max(counts, key=counts.__getitem__)
        what, remedy = _SHORTFALLS[commonest]
        share = f"{counts[commonest]:,} of {outcomes.total():,}"
        yield f"Most runs were cut short: {share} {what}. {remedy}."
