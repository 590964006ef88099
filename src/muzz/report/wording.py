"""Phrases that every form of report shares."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from muzz.findings.kinds import KINDS, Kind
from muzz.findings.model import Finding, Frame, Stack, Step, Wait, thread_label
from muzz.report import weak_memory

# With its location, a longer name would not fit on a line of the terminal.
_LONG_FUNCTION = 60
_TEMPLATE_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)<[^<>]*>")
CUT_STACK = "(deeper frames were not recorded)"


def counted(number: int, noun: str) -> str:
    """A number and its noun: "1 run", "12,000 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(part: float, whole: float) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    if part <= 0 or whole <= 0:
        return "0%"
    return "100%" if part >= whole else f"{min(max(part / whole, 0.01), 0.99):.0%}"


def duration(seconds: float) -> str:
    """A span of time, to about three figures."""
    if 0 < seconds < 0.001:
        return f"{seconds * 1e6:.3g} µs"
    if 0 < seconds < 1:
        return f"{seconds * 1e3:.3g} ms"
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def tally(kinds: Iterable[Kind]) -> str:
    """How many findings there are of each kind: "3 findings (1 crash, 2 race)"."""
    counts = Counter(kinds)
    parts = ", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS if counts[kind])
    return f"{counted(counts.total(), 'finding')} ({parts})" if counts else "no findings"


def shorten(file: str) -> str:
    """A path from the working folder, if it lies below that."""
    with suppress(ValueError):
        return str(Path(file).relative_to(Path.cwd()))
    return file


def location(frame: Frame) -> str:
    """`file:line`, or as much of it as is known."""
    return f"{frame.file}:{frame.line}" if frame.file and frame.line else frame.file or frame.module


def short_location(finding: Finding, frame: Frame) -> str:
    """The location without its folder, unless the finding has another file of that name."""
    folder, slash, name = frame.file.rpartition("/")
    alike = any(file != frame.file and file.rpartition("/")[2] == name for file in finding.sources)
    return location(frame).removeprefix("" if alike else folder + slash)


def whereabouts(frame: Frame) -> str:
    """The location with its function."""
    return " in ".join(filter(None, (location(frame), function_name(frame))))


def function_name(frame: Frame) -> str:
    """A frame's function. If that is long, the arguments of its templates are left out."""
    name, changed = frame.function, len(frame.function) > _LONG_FUNCTION
    while changed:
        name, count = _TEMPLATE_ARGUMENTS.subn("\0", name)
        changed = count > 0
    return name.replace("\0", "<...>") if name != frame.function else name


def key_steps(finding: Finding) -> list[Step]:
    """The steps that explain a finding, without repeats or those that its waits tell again."""
    steps = [s for s in finding.steps if s.key and not (s.role == "wait" and finding.waits)]
    return [next(alike) for _, alike in groupby(steps, lambda s: (s.thread, deed(s), s.place))]


def deed(step: Step | Wait) -> str:
    """What a thread does or waits for, with the locks that it holds. It follows a name."""
    if step.locks:
        return f"{step.action}, holding {', '.join(step.locks)}"
    racing = isinstance(step, Step) and step.role == "access" and not step.unseen_locks
    return f"{step.action}, holding no lock" if racing else step.action


def obstacle(finding: Finding, wait: Wait) -> str:
    """Says which thread took the awaited lock, and whether that thread has ended."""
    if wait.holder is None:
        return ""
    holder = thread_label(wait.holder)
    ended = any(thread.ended for thread in finding.threads if thread.number == wait.holder)
    if wait.holder_place is None:
        return f"{holder} has ended" if ended else ""
    taker = f"{holder} itself" if wait.holder == wait.thread else holder
    return f"{taker} took it{', and has ended' if ended else ''}"


def ended_threads(finding: Finding) -> str:
    """A sentence that names the threads which have ended, and so cannot wake any other."""
    names = [thread.name for thread in finding.threads if thread.ended]
    return f"Already ended: {', '.join(names)}." if names and finding.waits else ""


def conditions(finding: Finding) -> Iterator[str]:
    """Sentences on what the bug needs of the schedule."""
    if finding.kind == "nondeterminism":
        yield "Under the calm schedule each thread runs for as long as it can. This is the other:"
    elif finding.always is not None and finding.threaded:
        tried = f"It fails under every schedule that was tried ({finding.always:,})."
        yield tried if finding.always else "It fails only under some schedules."
    elif finding.always:
        yield "It fails in every run."
    if finding.switch:
        same = "gives the same" if finding.kind == "nondeterminism" else "passes"
        yield finding.switch.text.replace("passes", same, 1)
        yield from finding.switch.others
        if (finding.preemptions or 0) > 1:
            yield f"Its schedule has {finding.preemptions:,} preemptions in all."
    elif not finding.threaded:
        alone = finding.input and not (finding.schedule and finding.schedule.decisions)
        yield "It needs no thread" + (": the input alone causes it." if alone else ".")
    elif finding.calm and not finding.always:
        yield "It needs no special schedule: it shows when each thread runs for as long as it can."
    yield from weak_memory.sentences(finding.weak_memory)
    if finding.stall_ns:
        stall = duration(finding.stall_ns / 1e9)
        yield f"Its schedule stalls threads for {stall} in all, as a busy machine might."


def facts(finding: Finding) -> str:
    """How small the finding is, how soon it came and how well it replays."""
    if finding.preemptions is None:
        replay = f"Replays in {share(finding.replay_rate or 0, 1)} of runs, as the kernel schedules"
    else:
        replay = f"Replays exactly, with {counted(finding.preemptions, 'preemption')}"
    size = f"an input of {counted(len(finding.input), 'byte')}" if finding.input else "no input"
    first = f"First seen in run {finding.first_run:,}, after {duration(finding.first_seconds)}"
    unshrunk = finding.schedule is not None and not finding.shrunk
    return f"{replay} and {size}. {first}.{' `muzz shrink` may simplify it.' * unshrunk}"


def stack_title(stack: Stack) -> str:
    """What happened at a stack, and in which thread."""
    return stack.label if stack.thread is None else f"{thread_label(stack.thread)}: {stack.label}"


def fold(stack: Stack) -> Iterator[Frame | int]:
    """A stack's frames, with each run of library frames replaced by its length.

    Those below the user's outermost function only start the thread, and are left out. A stack
    with none of the user's code is shown whole, as nothing else would be left.
    """
    # Of a stripped library's frames, all but the first say nothing.
    hidden = [
        frame.folded or (not frame.function and index > 0 and frame == stack.frames[index - 1])
        for index, frame in enumerate(stack.frames)
    ]
    own = [index for index, is_hidden in enumerate(hidden) if not is_hidden]
    if not own:
        yield from stack.frames
        return
    # A single frame on top is the call that the stack's title names, such as `free`.
    start = 1 if own[0] == 1 else 0
    for folded, run in groupby(range(start, own[-1] + 1), key=hidden.__getitem__):
        frames = [stack.frames[index] for index in run]
        yield from [len(frames)] if folded else frames


def how_to_accept(finding: Finding) -> str:
    """The words that come before a race's suppression."""
    return (
        f"If it is meant, put {finding.id} in a file for --ignore. "
        "This line for --suppressions covers these two accesses:"
    )


def replay_command(path: Path) -> str:
    """The command that runs a finding again, safe to paste into a shell."""
    return shlex.join(["muzz", "replay", str(path)])
