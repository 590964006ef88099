"""Reads the user's source files.

An *anchor* names a line by its file, function and text. Unlike a line number it survives edits
elsewhere in the file, so the ids of findings are made from anchors.
"""

import re
from pathlib import Path

from muzz.findings.symbols.symbolizer import Location
from muzz.findings.symbols.symbolizer_host import SymbolizerHost

# Generated code can have lines of megabytes, which must not be copied into findings.
MAX_LINE_CHARACTERS = 400
# Identical lines are numbered from the start of their function, which is sought only this far back.
_LOOK_BACK_LINES = 2000
_INDEX = r"\[[^][]*\]"
_VARIABLE = re.compile(rf"[A-Za-z_]\w*(?:{_INDEX}|(?:->|\.|::)[A-Za-z_]\w*)*")
_CALL = re.compile(r"([A-Za-z_][\w:.>\[\]-]*)\s*[({]\s*&?\s*(\**" + _VARIABLE.pattern + ")?")
_NEXT_ARGUMENT = re.compile(rf"\s*,\s*&?\s*({_VARIABLE.pattern})")
_METHOD = re.compile(r"(?:->|\.)\w+$")
_ON_FIRST = re.compile(r"(->|\.)\w+$|atomic|^__sync_|^memset$")
_REST_OF_NAME = re.compile(rf"\w+(?:{_INDEX})*")
_COMMENT = re.compile(r"//.*|/\*.*?\*/")


class Sources:
    """Reads each file once. A file that cannot be read has no lines."""

    def __init__(self, host: SymbolizerHost) -> None:
        self._host = host
        self._files: dict[str, list[str]] = {}
        self._anchors: dict[Location, str] = {}

    def lines(self, file: str) -> list[str]:
        """The lines of a file, counted as the compiler counts them."""
        if file not in self._files:
            text = self._host.source(file) if file else ""
            self._files[file] = text.removesuffix("\n").split("\n") if text else []
        return self._files[file]

    def line(self, file: str, number: int) -> str:
        """The text of one line, which is empty if there is no such line."""
        lines = self.lines(file)
        return lines[number - 1][:MAX_LINE_CHARACTERS] if 0 < number <= len(lines) else ""

    def anchor(self, place: Location) -> str:
        """Names a line by what it says, so that it is known again after it has moved."""
        if place not in self._anchors:
            where = f"{Path(place.file).name or place.module}:{place.name}"
            self._anchors[place] = f"{where}:{self._content(place)}"
        return self._anchors[place]

    def fine_anchor(self, place: Location) -> str:
        """As `anchor`, but tells the expressions of one line apart."""
        before = self.line(place.file, place.line)[: max(place.column - 1, 0)]
        return f"{self.anchor(place)}@{len(squeeze(before))}"

    def accessed(self, place: Location) -> str:
        """The variable that is read or written at `place`, as the source spells it."""
        text, column = self.line(place.file, place.line), place.column - 1
        if not 0 <= column < len(text):
            return ""
        found = list(_VARIABLE.finditer(text))
        # Clang puts a load at its last name, and a store at its operator.
        while each := next((each for each in found if each.start() <= column < each.end()), None):
            bracket = text.rfind("[", each.start(), column)
            if bracket <= text.rfind("]", each.start(), column + 1):
                if _is_called(each):
                    # Which argument of any other call is meant, the line does not say.
                    return self.operand(place) if _ON_FIRST.search(each[0]) else ""
                rest = _REST_OF_NAME.match(text, column)
                return text[each.start() : rest.end()] if rest else each[0]
            found = list(_VARIABLE.finditer(text, bracket))
        for each in found:
            if each.end() <= column and not text[each.end() : column].strip():
                if text[column] != "*" or text[column:].startswith("*="):
                    return text[len(text[: each.start()].rstrip("*")) : each.end()]
            elif each.start() > column and not text[column : each.start()].strip("*+- "):
                return "*" * text.count("*", column, each.start()) + each[0]
        return ""

    def operand(self, place: Location, *, locking: bool = False) -> str:
        """What the call at `place` works on: its receiver, or else its first argument.

        With `locking`, the mutex is meant, which for a condition wait is the next one.
        """
        text = self.line(place.file, place.line)
        for call in _CALL.finditer(text):
            if call.end(1) >= place.column:
                if locking and "wait" in call[1].rpartition(".")[2]:
                    second = _NEXT_ARGUMENT.match(text, call.end())
                    return (call[2] if _METHOD.search(call[1]) else second and second[1]) or ""
                if _METHOD.search(call[1]):
                    return _METHOD.sub("", call[1])
                return call[2] or ""
        return ""

    def _content(self, place: Location) -> str:
        text = squeeze(self.line(place.file, place.line))
        if not text:
            return str(place.line - place.function_line)
        twins = 0
        lines = self.lines(place.file)
        for earlier in reversed(lines[max(place.line - _LOOK_BACK_LINES, 0) : place.line - 1]):
            if earlier.startswith("}"):
                break
            twins += squeeze(earlier[:MAX_LINE_CHARACTERS]) == text
        return f"{text}#{twins}"


def _is_called(name: re.Match[str]) -> bool:
    return name.string[name.end() :].lstrip().startswith("(")


def squeeze(text: str) -> str:
    """A line without its comments and white space."""
    return "".join(_COMMENT.sub("", text).split())
