"""doctest."""

import re
from collections.abc import Iterator

from muzz.frameworks.framework import Assertion, Case, Framework, ReadLines, xml_elements

_RULE = re.compile(r"^={20,}$", re.MULTILINE)
_NAME = re.compile(r"^(?:TEST CASE: +| +(?=Scenario: ))(.*)", re.MULTILINE)
_FAILURE = re.compile(
    r"^(?P<file>.+?)[:(](?P<line>\d+)\)?: (?:FATAL )?ERROR: (?P<message>.*\n(?:.+\n)*)",
    re.MULTILINE,
)
_EXCUSED = re.compile(r"^.* so marking it as not failed!?$", re.MULTILINE)


class Doctest(Framework):
    """The options with `dt-` work in every configuration."""

    name = "doctest"
    namespace = "doctest"
    mark = b"dt-list-test-cases"
    listing = ("--dt-list-test-cases", "--dt-reporters=xml")
    filters = r"--?(?:dt-)?(?:test-case|tc|test-suite|ts|first|f|last|l)=.*"
    reporters = r"--?(?:dt-)?(?:reporters|r|out|o)=.*"
    one_case = r"--?(?:dt-)?(?:test-case|tc)=(?:\\.|[^*,\n])+"
    nothing_ran = r"(?m)^\[doctest\] test cases: +0 \|"

    def cases(self, listed: str) -> list[Case]:
        """See `Framework`."""
        names = ((e.get("testsuite"), e.get("name")) for e in xml_elements(listed, "TestCase"))
        return list(dict.fromkeys(tuple(filter(None, each)) for each in names))

    def choosing(self, case: Case) -> list[str]:
        """See `Framework`."""
        # No release can escape all of these characters, so the wildcard for one stands in.
        *suite, name = (re.sub(r"[,*\\]", "?", part) for part in case)
        in_suite = f"--dt-test-suite={suite[0]}" if suite else "--dt-test-suite-exclude=?*"
        return ["--dt-case-sensitive", in_suite, f"--dt-test-case={name}"]

    def failures(self, output: str, read: ReadLines) -> Iterator[Assertion]:
        """See `Framework`."""
        # Each subcase that fails has a section, and the case's last section says if it may.
        sections = [(name[1], part) for part in _RULE.split(output) if (name := _NAME.search(part))]
        excused = {test for test, section in sections if _EXCUSED.search(section)}
        for test, section in sections:
            for match in () if test in excused else _FAILURE.finditer(section):
                signal = match["message"].startswith("test case CRASHED")
                yield Assertion(test, match["file"], int(match["line"]), match["message"], signal)
