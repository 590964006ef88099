"""Reads the user's source files.

An *anchor* names a line by its file, function and text. Unlike a line number it survives edits
elsewhere in the file, so the ids of findings are made from anchors.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from muzz.findings.symbols.symbolizer import Location
from muzz.findings.symbols.symbolizer_host import SymbolizerHost

# Generated code can have lines of megabytes, which must not be copied into findings.
MAX_LINE_CHARACTERS = 400
# Identical lines are numbered from the start of their function, which is sought only this far back.
_LOOK_BACK_LINES = 2000
_COMMENT = re.compile(r"//.*|/\*.*?\*/")
_FIELD_ALIAS = re.compile(r"\s*#\s*define\s+(\w+)\s+([A-Za-z_]\w*(?:\.\w+)*)")
_LOOP = re.compile(r"\b(while|for|do)\b|^\s*\w+:(?!:)")
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')
# The compiler's search path is not recorded, so a header is sought this many folders up.
_HEADER_LEVELS = 4


class Sources:
    """Reads each file once. A file that cannot be read has no lines."""

    def __init__(self, host: SymbolizerHost, file_name: Callable[[Location], str]) -> None:
        """`file_name` gives what an anchor calls the file of a place."""
        self._file_name = file_name
        self._host = host
        self._files: dict[str, list[str]] = {}
        self._anchors: dict[Location, str] = {}
        self._aliases: dict[str, dict[str, str]] = {}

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

    def field_aliases(self, file: str) -> dict[str, str]:
        """The macros for fields, like `#define pid slot.pid`, in a file or its headers."""
        if file not in self._aliases:
            # It is noted first, as headers may include each other.
            aliases = self._aliases[file] = {}
            for line in self.lines(file):
                if alias := _FIELD_ALIAS.match(line):
                    aliases[alias[1]] = alias[2]
                elif included := _INCLUDE.match(line):
                    aliases |= self.field_aliases(self._header(included[1], file))
        return self._aliases[file]

    def may_be_in_loop(self, place: Location) -> bool:
        """Whether a loop or a label begins in a line's function, on that line or before it."""
        lines = self.lines(place.file)[max(place.function_line - 1, 0) : place.line]
        return any(_LOOP.search(_COMMENT.sub("", each[:MAX_LINE_CHARACTERS])) for each in lines)

    def anchor(self, place: Location) -> str:
        """Names a line by what it says, so that it is known again after it has moved."""
        if place not in self._anchors:
            where = f"{self._file_name(place) or place.module}:{place.name}"
            self._anchors[place] = f"{where}:{self._content(place)}"
        return self._anchors[place]

    def fine_anchor(self, place: Location) -> str:
        """As `anchor`, but tells the expressions of one line apart."""
        before = self.line(place.file, place.line)[: max(place.column - 1, 0)]
        return f"{self.anchor(place)}@{len(squeeze(before))}"

    def _header(self, name: str, includer: str) -> str:
        """The project's own header of this name, or nothing."""
        folders = Path(includer).parents[:_HEADER_LEVELS]
        paths = (os.path.normpath(up / each / name) for up in folders for each in ("", "include"))
        return next((path for path in paths if Location(file=path).own and self.lines(path)), "")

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


def squeeze(text: str) -> str:
    """A line without its comments and white space."""
    return "".join(_COMMENT.sub("", text).split())
