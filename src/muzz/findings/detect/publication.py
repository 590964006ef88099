"""A plain flag that announces data gives a race on each, and the two are one bug.

Telling that from two unrelated races takes the shape of the code: the flag is set just after the
data, and the other thread tests it to decide whether to touch the data.
"""

import re
from dataclasses import replace

from muzz.findings.symbols.source import Sources
from muzz.findings.symbols.symbolizer import Location

_REACH = 12
_TEST = re.compile(r"\b(if|while)\s*\(")
_ASSIGNMENT = re.compile(r"\s*(\*?[A-Za-z_][\w.>\[\]-]*)\s*=[^=]")
_WRITES = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)")
_BOUNDARY = re.compile(r"^}|\b(else|return)\b|lock\b|\)\s*{")
_LEAVES = re.compile(r"\b(return|continue|break|goto)\b")


def written_mark(sources: Sources, place: Location) -> list[str]:
    """The mark of a racing write, if its line is one plain assignment."""
    text = sources.line(place.file, place.line)
    # The column is no help here: a struct is written at the place of its value.
    if _ASSIGNMENT.match(text) and len(_WRITES.findall(text)) == 1:
        return [f"assigns:{sources.anchor(place)}"]
    return []


def published_marks(sources: Sources, write: Location, read: Location) -> list[str]:
    """The `written_mark`s of the data that a race's variable announces, if it is such a flag."""
    if not _TEST.search(sources.line(read.file, read.line)) or not written_mark(sources, write):
        return []
    first_use = (read.file, read.name) == (write.file, write.name) and read.line < write.line
    guarded = _guarded(sources, read)
    marks = []
    for line in range(write.line - 1, write.line - _REACH, -1):
        text = sources.line(write.file, line)
        if _BOUNDARY.search(text):
            break
        if found := _ASSIGNMENT.match(text):
            name = re.findall(r"[A-Za-z_]\w*", found[1].partition("[")[0])[-1]
            if (first_use and _indent(text) > _indent(guarded[0])) or any(
                re.search(rf"\b{name}\b", each) for each in guarded
            ):
                marks.append(f"assigns:{sources.anchor(replace(write, line=line))}")
    return marks


def _guarded(sources: Sources, test: Location) -> list[str]:
    """A test's line, and those that run or do not run according to it."""
    lines = [sources.line(test.file, test.line + offset) for offset in range(_REACH)]
    code = [line for line in lines if line.strip() and not line.startswith("#")]
    body = next((n for n in range(1, len(code)) if _indent(code[n]) <= _indent(code[0])), len(code))
    if "while" not in code[0] and not any(map(_LEAVES.search, code[:body])):
        return code[:body]
    return code[: next((n for n, line in enumerate(code) if line.startswith("}")), len(code))]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
