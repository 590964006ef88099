"""One finding in words: what went wrong, the steps that lead there, and what it needs."""

from collections.abc import Iterator
from pathlib import Path

from muzz.findings.model import Finding, Frame, Stack, thread_label
from muzz.report import wording
from muzz.report.terminal import Line

# These limits keep an explanation to about one screen. The HTML report shows more.
MAX_FRAMES = 8
MAX_WAITS = 8
MAX_OUTPUT_LINES = 4
MAX_INPUT_BYTES_SHOWN = 32
MAX_QUOTED_CHARACTERS = 160
_THREAD_COLOURS = ("blue", "magenta", "cyan", "green", "yellow")
_ROLE_STYLES = {"access": "bold", "wait": "bold", "failure": "bold red"}


def headline(finding: Finding) -> Line:
    """The finding in one line."""
    place = wording.location(finding.place)
    return [
        (finding.id, "bold red"),
        (f" at {place}" if place else "", "bold"),
        ": ",
        finding.summary,
    ]


def explanation(
    finding: Finding, path: Path | None = None, *, whole: bool = False
) -> Iterator[Line]:
    """The full explanation. Given the finding's folder, it ends with the replay command.

    Long stacks are shortened, unless they are wanted `whole`.
    """
    yield [(finding.id, "bold red"), ("  " + wording.whereabouts(finding.place)).rstrip()]
    yield [(finding.summary, "bold")]
    if finding.test and finding.kind != "failure":
        yield [f"In the test {finding.test}."]
    sections: tuple[tuple[str, Iterator[Line]], ...] = (
        ("What happens", _steps(finding)),
        ("Who waits" if finding.kind == "deadlock" else "Where the threads are", _waits(finding)),
        ("When", ([sentence] for sentence in wording.conditions(finding))),
        ("What it leads to", _consequences(finding)),
        ("Stacks", (line for stack in finding.stacks for line in _stack(stack, whole))),
        ("Input", _input(finding.input)),
        ("The program's last output", _output(finding)),
    )
    for title, section in sections:
        lines: list[Line] = [["    ", *line] for line in section]
        if lines:
            yield []
            yield ["  ", (title, "underline")]
            yield from lines
    if path is not None:
        yield []
        if finding.suppression:
            yield ["  ", (f"{wording.how_to_accept(finding)} {finding.suppression}", "dim")]
        yield ["  ", (wording.facts(finding), "dim")]
        yield ["  ", (wording.replay_command(path), "bold")]


def _steps(finding: Finding) -> Iterator[Line]:
    steps = wording.key_steps(finding)
    digits = len(str(len(steps)))
    for number, step in enumerate(steps, 1):
        label = _thread(finding, step.thread)
        action = wording.deed(step), _ROLE_STYLES.get(step.role, "")
        yield [(f"{number:>{digits}}. ", "dim"), label, action]
        # Steps in a row on one source line share it, under the last of them.
        if number == len(steps) or (steps[number].thread, steps[number].place) != (
            step.thread,
            step.place,
        ):
            yield from _source(finding, step.place, digits + 2 + len(label[0]))


def _waits(finding: Finding) -> Iterator[Line]:
    for wait in finding.waits[:MAX_WAITS]:
        label = _thread(finding, wait.thread)
        indent = len(label[0])
        if not wait.culprit:
            place = wording.short_location(finding, wait.place)
            yield [label, (wording.deed(wait) + (f" at {place}" if place else ""), "dim")]
            continue
        yield [label, (wording.deed(wait), "bold")]
        yield from _source(finding, wait.place, indent)
        if obstacle := wording.obstacle(finding, wait):
            yield [" " * indent, obstacle]
            yield from _source(finding, wait.holder_place or Frame(), indent)
    if len(finding.waits) > MAX_WAITS:
        yield [(f"and {wording.counted(len(finding.waits) - MAX_WAITS, 'more thread')}", "dim")]
    if ended := wording.ended_threads(finding):
        yield [ended]


def _consequences(finding: Finding) -> Iterator[Line]:
    for consequence in finding.consequences:
        yield [(consequence.id, "red"), ": ", consequence.summary]


def _stack(stack: Stack, whole: bool) -> Iterator[Line]:
    entries = list(wording.fold(stack))
    if not entries:
        return
    yield [wording.stack_title(stack)]
    shown = len(entries) if whole else MAX_FRAMES
    for entry in entries[:shown]:
        if isinstance(entry, int):
            yield [(f"  ({wording.counted(entry, 'library frame')})", "dim")]
        else:
            yield [
                "  ",
                _clip(wording.function_name(entry) or "?"),
                "  ",
                (wording.location(entry), "dim"),
            ]
    if rest := sum(entry if isinstance(entry, int) else 1 for entry in entries[shown:]):
        yield [(f"  (and {wording.counted(rest, 'more frame')}, which `muzz replay` shows)", "dim")]
    if stack.cut:
        yield [(f"  {wording.CUT_STACK}", "dim")]


def _input(data: bytes) -> Iterator[Line]:
    if data:
        more = "..." if len(data) > MAX_INPUT_BYTES_SHOWN else ""
        yield [repr(data[:MAX_INPUT_BYTES_SHOWN]).removeprefix("b"), more]


def _output(finding: Finding) -> Iterator[Line]:
    for line in finding.output.strip().splitlines()[-MAX_OUTPUT_LINES:]:
        yield [("| ", "dim"), _clip(line)]


def _thread(finding: Finding, number: int) -> tuple[str, str]:
    """A thread's label in its colour, padded to the width of the finding's longest."""
    width = max((len(thread_label(each.number)) for each in finding.threads), default=0)
    colour = _THREAD_COLOURS[number % len(_THREAD_COLOURS)]
    return f"{thread_label(number):<{width}}  ", f"bold {colour}"


def _source(finding: Finding, frame: Frame, indent: int) -> Iterator[Line]:
    if place := wording.short_location(finding, frame):
        text = _clip(finding.source_line(frame).strip()) or frame.function
        yield [" " * (indent + 2), (f"{place}  {text}".rstrip(), "dim")]


def _clip(text: str) -> str:
    return text if len(text) <= MAX_QUOTED_CHARACTERS else text[:MAX_QUOTED_CHARACTERS] + "..."
