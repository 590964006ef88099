"""Catch2, versions 2 and 3."""

import re
from collections.abc import Iterator
from typing import ClassVar

from muzz.frameworks.framework import Assertion, Case, Framework, ReadLines, xml_elements

# The name, its sections, and the place of the innermost. Then that section's failures follow.
_HEADING = re.compile(
    r"^-{20,}\n(?P<name>(?:\S.*\n)+?)(?: .*\n)*-{20,}\n"
    r"(?P<file>(?:.+\n)*?.*):(?P<line>\d+)\n\.{20,}$",
    re.MULTILINE,
)
_FAILURE = re.compile(
    r"^(?P<file>.+):(?P<line>\d+): FAILED:(?P<message>.*\n(?:.+\n)*)", re.MULTILINE
)
_CASE_MACRO = re.compile(r"^\s*\w*(?:TEST_CASE|SCENARIO)\w*\s*\(")
_MAY_FAIL = re.compile(r"\[!(?:shouldfail|mayfail)\]", re.IGNORECASE)


class Catch2(Framework):
    """Version 2. Several test specifications must all match, so a choice can just be added."""

    name = "Catch2 2"
    namespace = "Catch"
    mark = b"--list-test-names-only"
    listing: ClassVar[tuple[str, ...]] = ("--list-test-names-only",)
    reporters = r"(?:-r|--reporter|-o|--out)[\n=:].*"
    one_case = r"\A(?![-~\[])(?:\\.|[^*,\[\n])+"
    nothing_ran = r"(?m)^No tests ran$"

    def cases(self, listed: str) -> list[Case]:
        """See `Framework`."""
        # A name that begins with # is put in quotes.
        return [(re.sub(r'^"(#.*)"$', r"\1", line),) for line in listed.splitlines() if line]

    def choosing(self, case: Case) -> list[str]:
        """See `Framework`."""
        return [re.sub(r'[\\,\[\]"~*]|^-', r"\\\g<0>", case[-1])]

    def failures(self, output: str, read: ReadLines) -> Iterator[Assertion]:
        """See `Framework`."""
        headings = list(_HEADING.finditer(output))
        for heading, following in zip(headings, [*headings[1:], None], strict=False):
            file = heading["file"].replace("\n", "")
            if _may_fail(read(file), int(heading["line"])):
                continue
            test = " ".join(heading["name"].split())
            end = following.start() if following else len(output)
            for match in _FAILURE.finditer(output, heading.end(), end):
                signal = "due to a fatal error condition" in match["message"]
                yield Assertion(test, match["file"], int(match["line"]), match["message"], signal)


class Catch2Version3(Catch2):
    """Version 3, which lists through its reporters and can skip a case."""

    name = "Catch2 3"
    mark = b"--allow-running-no-tests"
    listing = ("--list-tests", "--reporter", "xml", "--order", "decl")
    reporters = r"(?:-r|--reporter|-o|--out|--order)[\n=:].*"
    skipped = r"(?m)^test cases: (\d+) \| \1 skipped$"

    def cases(self, listed: str) -> list[Case]:
        """See `Framework`."""
        return [(each.findtext("Name", ""),) for each in xml_elements(listed, "TestCase")]


def _may_fail(source: list[str], line: int) -> bool:
    """Whether the case around a line is tagged as failing. The output does not tell."""
    starts = (n for n in range(min(line, len(source)), 0, -1) if _CASE_MACRO.match(source[n - 1]))
    head = "\n".join(source[next(starts, line) - 1 :]).partition("{")[0]
    return bool(_MAY_FAIL.search(head))
