"""The data from which the HTML page draws one finding."""

from functools import cache
from pathlib import Path

from muzz.findings.model import Finding, Frame, thread_label
from muzz.report import wording
from muzz.report.printable import one_line, printable

# The page stays small however large an input is. The finding's folder has the rest.
MAX_INPUT_BYTES_SHOWN = 512


def details(finding: Finding, path: Path, doubt: str) -> dict[str, object]:
    """What `finding.js` draws. Places are indices into `places`."""
    places: dict[Frame, int] = {}
    text = cache(one_line)

    def place(frame: Frame) -> int:
        return places.setdefault(frame, len(places))

    # Only the steps that the other formats show have numbers, and they have the same ones.
    numbers = {id(step): number for number, step in enumerate(wording.key_steps(finding), 1)}
    steps = [
        (s.index, s.thread, text(wording.deed(s)), place(s.place), s.role, numbers.get(id(s)))
        for s in finding.steps
    ]
    waits = [
        {
            "thread": wait.thread,
            "deed": text(wording.deed(wait)),
            "action": text(wait.action),
            "variable": text(wait.variable),
            "place": place(wait.place),
            "holder": wait.holder,
            "obstacle": wording.obstacle(finding, wait),
            "holderPlace": wait.holder_place and place(wait.holder_place),
            "culprit": wait.culprit,
        }
        for wait in finding.waits
    ]
    stacks = [
        {
            "title": text(wording.stack_title(stack)),
            "folded": [
                wording.counted(entry, "library frame") if isinstance(entry, int) else place(entry)
                for entry in wording.fold(stack)
            ],
            "frames": list(map(place, stack.frames)),
            "note": wording.CUT_STACK if stack.cut else "",
        }
        for stack in finding.stacks
        if stack.frames
    ]
    return {
        "id": text(finding.id),
        "isDeadlock": finding.kind == "deadlock",
        "conditions": [text(each) for each in (doubt, *wording.conditions(finding)) if each],
        "consequences": [(text(each.id), text(each.summary)) for each in finding.consequences],
        "threads": {
            each.number: (thread_label(each.number), text(each.name), each.ended)
            for each in finding.threads
        },
        "steps": steps,
        "totalSteps": finding.total_steps,
        "waits": waits,
        "ended": text(wording.ended_threads(finding)),
        "stacks": stacks,
        "place": place(finding.place),
        "places": [
            {
                "location": text(wording.location(each)),
                "short": text(wording.short_location(finding, each)),
                "name": text(wording.function_name(each)),
                "file": text(each.file),
                "line": each.line,
            }
            for each in places
        ],
        "sources": {
            text(file): {number: text(line) for number, line in lines.items()}
            for file, lines in finding.sources.items()
        },
        "input": _dump(finding.input),
        "output": printable(finding.output.replace("\r\n", "\n").strip()),
        "facts": "" if doubt else wording.facts(finding),
        # A page is read far from the folder in which it was made.
        "command": text(wording.replay_command(path.absolute())),
        "suppression": text(finding.suppression),
        "howToAccept": text(wording.how_to_accept(finding)),
    }


def _dump(data: bytes) -> str:
    """The start of an input, as `hexdump -C` would lay it out."""
    lines = []
    for offset in range(0, min(len(data), MAX_INPUT_BYTES_SHOWN), 16):
        row = data[offset : offset + 16]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        lines.append(f"{offset:04x}  {row.hex(' '):<47}  {letters}")
    if len(data) > MAX_INPUT_BYTES_SHOWN:
        lines.append(f"and {wording.counted(len(data) - MAX_INPUT_BYTES_SHOWN, 'more byte')}")
    return "\n".join(lines)
