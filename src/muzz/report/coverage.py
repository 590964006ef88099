"""What a search ran and what it never reached, and the step that would take it further."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muzz.analysis.line_map import CallKind
from muzz.campaign.folder.coverage import FileCoverage, Reach
from muzz.campaign.folder.reader import Campaign
from muzz.report.terminal import Line
from muzz.report.wording import counted, share, shorten

# These keep the text report of a large program to a few screens. The HTML report has everything.
MAX_ROWS = 20
MAX_RANGES = 8
_CALLS: dict[CallKind, str] = {"creation": "thread creation", "lock": "lock", "wait": "wait"}


class Gap(NamedTuple):
    """Something in the user's source that the search did not reach."""

    file: str
    line: int
    function: str
    what: str = ""

    @property
    def location(self) -> str:
        """`file:line`."""
        return f"{shorten(self.file)}:{self.line}"


def own_files(campaign: Campaign) -> list[FileCoverage]:
    """The files that are not system headers, those with the most lines that never ran first.

    Files of which nothing ran come last, as a program seldom uses all of a library.
    """
    own = (file for file in campaign.coverage if not file.system)
    return sorted(own, key=lambda file: (not file.lines_run, file.lines_run - len(file.lines)))


def system_headers(campaign: Campaign) -> list[FileCoverage]:
    """The headers of the system whose code is compiled into the program."""
    return [file for file in campaign.coverage if file.system]


def figures(files: Sequence[FileCoverage]) -> str:
    """How much of some files ran: "30 of 40 lines (75%), 3 of 4 functions"."""
    lines, lines_run = sum(len(f.lines) for f in files), sum(f.lines_run for f in files)
    functions = counted(sum(len(file.functions) for file in files), "function")
    return (
        f"{lines_run:,} of {counted(lines, 'line')} ({share(lines_run, lines)}), "
        f"{sum(file.functions_run for file in files):,} of {functions}"
    )


def threaded_share(campaign: Campaign) -> str:
    """A sentence on how many runs could have shown a concurrency bug at all."""
    return f"{share(campaign.totals.threaded_runs, campaign.totals.runs)} of runs started a thread."


def unreached_calls(campaign: Campaign) -> list[Gap]:
    """The thread creations, locks and waits that no run reached, those nearest to a run first."""
    ranked = []
    for file in own_files(campaign):
        entered = {name for (_, name), reach in file.functions.items() if reach}
        for call in (call for call, reach in file.calls.items() if reach == Reach.NEVER):
            rank = not entered, call.kind != "creation", call.function not in entered
            ranked.append((rank, Gap(file.path, call.line, call.function, _CALLS[call.kind])))
    return [gap for _, gap in sorted(ranked)]


def functions_with(campaign: Campaign, wanted: Reach) -> list[Gap]:
    """The user's functions that were reached just so far."""
    return [
        Gap(file.path, line, name)
        for file in own_files(campaign)
        for (line, name), reach in sorted(file.functions.items())
        if reach == wanted
    ]


def next_step(campaign: Campaign) -> str:
    """What would most likely take a search that found nothing further."""
    totals = campaign.totals
    if (
        campaign.tests is None
        and totals.outcomes["nonzero_exit"]
        and not totals.outcomes["finished"]
    ):
        return (
            "No run exited with 0, so only the program's error paths may have been searched. "
            "Check that it works, and give it a starting input (-i) that it accepts."
        )
    reached = totals.edges, totals.interleavings
    late = [each for each in campaign.history if each.runs * 2 >= totals.runs]
    if (
        campaign.tests is None
        and campaign.verdict.name != "exhausted"
        and totals.threaded_runs
        and late
        and (late[0].edges, late[0].interleavings) < reached
    ):
        return (
            "The second half of the search still found new code or interleavings. Search for "
            f"longer: the same command, with {shlex.join(['-o', str(campaign.out)])}, resumes it."
        )
    calls, functions = unreached_calls(campaign), functions_with(campaign, Reach.NEVER)
    remedy = "Give muzz a starting input (-i), an argument or a test that"
    remedy = remedy if campaign.tests is None else "Run or write a test that"
    if calls:
        gap = calls[0]
        return f"No run reached the {gap.what} at {gap.location}. {remedy} gets there."
    if alone := functions_with(campaign, Reach.WITHOUT_THREADS):
        gap = alone[0]
        return f"{gap.function} ({gap.location}) ran only without threads. {remedy} has both."
    if functions:
        gap = functions[0]
        return f"{gap.function} ({gap.location}) never ran. {remedy} calls it."
    if campaign.tests is not None:
        return "Keep this command in CI, and now and then give it more time with -V."
    return (
        "Try the program with other arguments, such as more threads or smaller queues, and keep "
        "this search in CI."
    )


def coverage_lines(campaign: Campaign) -> Iterator[Line]:
    """The coverage part of the text report."""
    files, headers = own_files(campaign), system_headers(campaign)
    if not files:
        return
    yield []
    yield [(f"What ran: {figures(files)}.", "bold"), f" {threaded_share(campaign)}"]
    for file in files[:MAX_ROWS]:
        yield [f"  {shorten(file.path)}  ", (figures([file]), "dim")]
        for reach, title in (Reach.NEVER, "never"), (Reach.WITHOUT_THREADS, "only without threads"):
            if ranges := _ranges(file, reach):
                yield [(f"    {title}: ", "dim"), ranges]
    yield from _more(len(files), "file")
    if headers:
        yield [(f"  {counted(len(headers), 'system header')}  {figures(headers)}", "dim")]
    for title, noun, gaps in (
        ("Thread creations, locks and waits never reached", "line", unreached_calls(campaign)),
        ("Functions that never ran", "function", functions_with(campaign, Reach.NEVER)),
        (
            "Functions that ran only without threads",
            "function",
            functions_with(campaign, Reach.WITHOUT_THREADS),
        ),
    ):
        if gaps:
            yield []
            yield [f"{title}:"]
        for gap in gaps[:MAX_ROWS]:
            yield [f"  {gap.location}  ", " in ".join(filter(None, (gap.what, gap.function)))]
        yield from _more(len(gaps), noun)


def _more(count: int, noun: str) -> Iterator[Line]:
    if count > MAX_ROWS:
        rest = counted(count - MAX_ROWS, f"more {noun}")
        yield [(f"  and {rest}, which the HTML report shows", "dim")]


def _ranges(file: FileCoverage, wanted: Reach) -> str:
    """Line numbers such as "12-15, 40". A range runs on over lines that have no code."""
    ranges: list[list[int]] = []
    previous = None
    for number, reach in sorted(file.lines.items()):
        if reach == wanted:
            ranges += [[number, number]] if previous != wanted else []
            ranges[-1][1] = number
        previous = reach
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in ranges]
    more = f", and {len(texts) - MAX_RANGES:,} more" if len(texts) > MAX_RANGES else ""
    return ", ".join(texts[:MAX_RANGES]) + more
