"""The report as one page that needs no other file and no network.

The page holds each finding as compressed data, and draws it only when it is opened: that keeps a
report of a thousand timelines quick.
"""

import base64
import hashlib
import zlib
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from muzz.campaign.folder.reader import Campaign
from muzz.findings.kinds import KINDS
from muzz.findings.model import Finding, Frame, thread_label
from muzz.report import overview, wording
from muzz.report.formats import plot, sharing
from muzz.report.printable import one_line, printable

# The page stays small however large an input or a stack is. The finding's folder has the rest.
MAX_INPUT_BYTES_SHOWN = 512
MAX_FRAMES = 64


class _Card(NamedTuple):
    finding: Finding
    doubt: str
    details: str


def render(campaign: Campaign) -> str:
    """The page."""
    cards = [_card(filed.item, filed.path) for filed in overview.gravest_first(campaign)]
    cards += [
        _card(each.item.finding, each.path, each.item.reason) for each in campaign.unconfirmed
    ]
    style, script = _asset("report.css"), _asset("report.js")
    environment = jinja2.Environment(
        autoescape=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.from_string(_asset("report.html")).render(
        campaign=campaign,
        cards=cards,
        plots=plot.plots(campaign.history),
        listings=sharing.listings(campaign),
        overview=overview,
        wording=wording,
        kinds=KINDS,
        width=plot.WIDTH,
        height=plot.HEIGHT,
        version=version("muzz"),
        style=Markup(style),
        script=Markup(script),
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def _card(finding: Finding, path: Path, doubt: str = "") -> _Card:
    data = zlib.compress(msgspec.json.encode(_details(finding, path, doubt)), level=3)
    return _Card(finding, doubt, base64.b64encode(data).decode())


def _details(finding: Finding, path: Path, doubt: str) -> dict[str, object]:
    """What `report.js` draws. Places are indices into `places`."""
    places: dict[Frame, int] = {}
    text = cache(one_line)

    def place(frame: Frame) -> int:
        return places.setdefault(frame, len(places))

    steps = [
        (s.index, s.thread, text(wording.deed(s)), place(s.place), s.role, s.key)
        for s in finding.steps
    ]
    waits = [
        {
            "thread": wait.thread,
            "deed": text(wording.deed(wait)),
            "place": place(wait.place),
            "obstacle": wording.obstacle(finding, wait),
            "holderPlace": wait.holder_place and place(wait.holder_place),
            "culprit": wait.culprit,
        }
        for wait in finding.waits
    ]
    stacks = [
        {
            "title": text(wording.stack_title(stack)),
            "frames": [
                wording.counted(entry, "library frame") if isinstance(entry, int) else place(entry)
                for entry in list(wording.fold(stack))[:MAX_FRAMES]
            ],
        }
        for stack in finding.stacks
        if stack.frames
    ]
    return {
        "conditions": [text(each) for each in (doubt, *wording.conditions(finding)) if each],
        "consequences": [(text(each.id), text(each.summary)) for each in finding.consequences],
        "threads": {
            each.number: (thread_label(each.number), text(each.name)) for each in finding.threads
        },
        "steps": steps,
        "totalSteps": finding.total_steps,
        "waits": waits,
        "ended": text(wording.ended_threads(finding)),
        "stacks": stacks,
        "place": place(finding.place),
        "places": [
            (text(wording.location(each)), text(each.function), text(each.file), each.line)
            for each in places
        ],
        "sources": {
            text(file): {number: text(line) for number, line in lines.items()}
            for file, lines in finding.sources.items()
        },
        "input": _dump(finding.input),
        "output": printable(finding.output.replace("\r\n", "\n").strip()),
        "facts": "" if doubt else wording.facts(finding),
        "command": text(wording.replay_command(path)),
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


def _asset(name: str) -> str:
    return files("muzz.report.formats").joinpath("page", name).read_text("utf-8")


def _hash(content: str) -> str:
    """Names our own style or script to the page's security policy, which forbids all others."""
    return "sha256-" + base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()
