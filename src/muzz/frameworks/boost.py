"""Boost.Test."""

import re
from collections.abc import Iterator

from muzz.frameworks.framework import Assertion, Case, Framework, ReadLines

_INDENT = 4
# A star marks what is enabled. A description may follow.
_UNIT = re.compile(r"((?:    )*)(\S.*?)([* ])(?:: .*)?")
_FAILURE = re.compile(
    r'^(?P<file>.+)\((?P<line>\d+)\): (?:fatal )?error: in "(?P<test>.*?)": (?P<message>.*)'
    r"(?:\n(?P<last_file>.+)\((?P<last_line>\d+)\): last checkpoint)?",
    re.MULTILINE,
)
_SIGNAL = re.compile(r"signal: |memory access violation")


class BoostTest(Framework):
    """Its cases lie in suites that may nest to any depth."""

    name = "Boost.Test"
    namespace = "boost::unit_test"
    mark = b"BOOST_TEST_LIST_CONTENT"
    listing = ("--list_content",)
    filters = r"--run_test[=\n].*|-t\n.*"
    reporters = r"--(?:logger|log_format|log_sink|output_format|report_sink)[=\n].*|-[fko]\n.*"
    nothing_ran = r"no test cases matching filter"

    def cases(self, listed: str) -> list[Case]:
        """See `Framework`."""
        units = [match for line in listed.splitlines() if (match := _UNIT.fullmatch(line))]
        path: list[str] = []
        cases: list[Case] = []
        for unit, following in zip(units, [*units[1:], None], strict=False):
            path[len(unit[1]) // _INDENT :] = [unit[2]]
            is_suite = following and len(following[1]) > len(unit[1])
            if unit[3] == "*" and not is_suite:
                cases.append(tuple(path))
        return cases

    def choosing(self, case: Case) -> list[str]:
        """See `Framework`."""
        return [f"--run_test={'/'.join(case)}"]

    def failures(self, output: str, read: ReadLines) -> Iterator[Assertion]:
        """See `Framework`."""
        for match in _FAILURE.finditer(output):
            file, line = match["file"], int(match["line"])
            if not line and match["last_file"]:
                file, line = match["last_file"], int(match["last_line"])
            expected = re.search(r" (?:is|are) expected\)", output)
            if not (expected and _expects_failures(read(file), match["test"])):
                signal = bool(_SIGNAL.match(match["message"]))
                yield Assertion(match["test"], file, line, match["message"], signal)


def _expects_failures(source: list[str], test: str) -> bool:
    """Whether a case declares that it fails. The output tells only how many failures are such."""
    name = re.escape(test.rpartition("/")[2])
    declared = rf"EXPECTED_FAILURES\s*\(\s*{name}\s*,|\(\s*{name}\s*,[^{{;]*expected_failures"
    return bool(re.search(declared, "\n".join(source)))
