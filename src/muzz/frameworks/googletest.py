"""GoogleTest, with GoogleMock."""

import re
from collections.abc import Iterator

from muzz.frameworks.framework import Assertion, Case, Framework, ReadLines

_SUITE = re.compile(r"([\w/]+)\.(?:  # .*)?")
_CASE = re.compile(r"  ([\w/]+)(?:  # .*)?")
_HEAD = r"^(?P<file>.*?)(?::(?P<line>\d+))?: Failure$"
_FAILURE = re.compile(
    rf"{_HEAD}(?P<message>[\s\S]*?)(?=^.*: (?:Failure|Skipped)$|^\[[ A-Z=-]{{10}}\]|\Z)",
    re.MULTILINE,
)
_STARTED = re.compile(r"\[ RUN      \] ([\w/.]+)|\[ +(?:OK|FAILED|SKIPPED) +\]")
_FAILED = re.compile(r"\[  FAILED  \] ([\w/]+\.[\w/]+).* \(\d+ ms\)")


class GoogleTest(Framework):
    """It never prints the failures that `EXPECT_FATAL_FAILURE` and its like expect."""

    name = "GoogleTest"
    namespace = "testing"
    mark = b"--gtest_list_tests"
    separator = "."
    listing = ("--gtest_list_tests",)
    filters = r"--gtest_filter=.*"
    reporters = r"--gtest_(?:output|brief)\b.*"
    one_case = r"--gtest_filter=[\w/.]+"
    skipped = r"(?m)^\[  PASSED  \] 0 tests\.\n\[  SKIPPED \] "
    passed = b"[       OK ] "
    nothing_ran = r"(?m)^\[==========\] 0 tests from 0 test "

    def cases(self, listed: str) -> list[Case]:
        """See `Framework`."""
        suite, cases = "", list[Case]()
        for line in listed.splitlines():
            if match := _SUITE.fullmatch(line):
                suite = match[1]
            elif suite and (match := _CASE.fullmatch(line)):
                cases.append((suite, match[1]))
        return [case for case in cases if not re.search(r"(^|/)DISABLED_", "/".join(case))]

    def choosing(self, case: Case) -> list[str]:
        """See `Framework`."""
        return [f"--gtest_filter={'.'.join(case)}"]

    def failures(self, output: str, read: ReadLines) -> Iterator[Assertion]:
        """See `Framework`."""
        for match in _FAILURE.finditer(output):
            # A run that crashes never prints the case's end, and `--gtest_brief` omits its start.
            running = ["", *_STARTED.findall(output, 0, match.start())][-1]
            ended = _FAILED.search(output, match.end())
            test = running or (ended[1] if ended else "")
            yield Assertion(test, match["file"], int(match["line"] or 0), match["message"])

    def family(self, test: str) -> str:
        """Instances are named `Prefix/Suite.Name/Value`, and typed ones `Suite/0.Name`."""
        suite, _, name = test.partition(".")
        suite = re.sub(r"/\d+$", "", suite).rpartition("/")[2]
        return f"{suite}.{name.partition('/')[0]}"
