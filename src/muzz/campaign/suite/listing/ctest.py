"""The tests of a CMake build, as CTest lists them."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from muzz.campaign.suite.listing.entry import Entry
from muzz.errors import MuzzError
from muzz.executor.target import Test

MARKER = "CTestTestfile.cmake"
_DISABLED = "It is disabled."
_CLEANS_UP = "It cleans up after other tests, and is run as it is when they are done."
_SEPARATORS = {"string": "", "path_list": os.pathsep, "cmake_list": ";"}

Json = dict[str, Any]


def read_entries(build: Path) -> list[Entry]:
    """In CTest's order."""
    cache = _cache(build)
    ctest = shutil.which(cache.get("CMAKE_CTEST_COMMAND", "ctest")) or shutil.which("ctest")
    if not ctest:
        raise MuzzError(f"{build} is a CMake build, but ctest is not on PATH. Install CMake.")
    # A generator with several configurations lists only the commands of the one that is asked for.
    configurations = cache.get("CMAKE_CONFIGURATION_TYPES", "").split(";")
    listings = [_list(ctest, build, each) for each in configurations]
    tests = max(listings, key=lambda tests: sum("command" in test for test in tests))
    properties = [{p["name"]: p["value"] for p in test.get("properties", ())} for test in tests]
    entries = [_entry(build, *each) for each in zip(tests, properties, strict=True)]
    return _Fixtures(entries, properties).attached()


def _cache(build: Path) -> dict[str, str]:
    file = build / "CMakeCache.txt"
    text = file.read_text(errors="replace") if file.is_file() else ""
    return dict(re.findall(r"^(\w+):\w+=(.*)$", text, re.MULTILINE))


def _list(ctest: str, build: Path, configuration: str) -> list[Json]:
    """CTest writes a log wherever it is started, so it is started elsewhere."""
    command = [ctest, "--show-only=json-v1", *(["-C", configuration] if configuration else [])]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, MARKER).write_bytes(b"subdirs([====[%s]====])\n" % bytes(build))
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    printed = done.stdout.decode(errors="replace")
    try:
        # Scripts that discover tests may print before the list does.
        return list(json.loads(printed[printed.rfind("\n{\n") + 1 :])["tests"])
    except (ValueError, KeyError):
        words = " ".join((done.stderr.decode(errors="replace") or printed).split())[:600]
        raise MuzzError(
            f"ctest cannot list the tests of {build}. It has to be 3.14 or later, and the build "
            f"has to be complete. It printed: {words}"
        ) from None


def _entry(build: Path, test: Json, properties: Json) -> Entry:
    def patterns(sort: str) -> tuple[str, ...]:
        return tuple(map(_as_python, properties.get(f"{sort}_REGULAR_EXPRESSION", ())))

    return Entry(
        test=Test(
            name=test["name"],
            entry=test["name"],
            build=str(build),
            must_fail=properties.get("WILL_FAIL", False),
            skip_status=properties.get("SKIP_RETURN_CODE"),
            pass_patterns=patterns("PASS"),
            fail_patterns=patterns("FAIL"),
            skip_patterns=patterns("SKIP"),
            seconds=properties.get("TIMEOUT") or None,
        ),
        command=tuple(test.get("command", ())),
        directory=properties.get("WORKING_DIRECTORY", str(build)),
        environment=_environment(properties),
        left_out=_DISABLED if properties.get("DISABLED") else "",
    )


def _as_python(pattern: str) -> str:
    """In CMake's expressions a backslash only quotes, braces are text, and `.` takes newlines."""

    def translate(match: re.Match[str]) -> str:
        if match["set"]:
            return f"[{match['negated']}{re.escape(match['set']).replace(chr(92) + '-', '-')}]"
        return r"\Z" if match[0] == "$" else re.escape(match[0][-1])

    token = r"(?s)\[(?P<negated>\^?)(?P<set>.[^]]*)\]|\\.|[{}$]"
    translated = "(?s)" + re.sub(token, translate, pattern)
    try:
        return re.compile(translated).pattern
    except re.error:
        return "(?!)"  # CTest, too, takes an expression that it cannot compile to match nothing.


def _environment(properties: Json) -> dict[str, str]:
    given = dict(each.partition("=")[::2] for each in properties.get("ENVIRONMENT", ()))
    variables = dict(given)
    for change in properties.get("ENVIRONMENT_MODIFICATION", ()):
        name, _, rest = change.partition("=")
        operation, _, value = rest.partition(":")
        sort, _, end = operation.rpartition("_")
        if sort in _SEPARATORS:
            old = variables.get(name, os.environ.get(name, ""))
            parts = (old, value) if end == "append" else (value, old)
            variables[name] = _SEPARATORS[sort].join(filter(None, parts))
        elif operation == "set":
            variables[name] = value
        else:
            variables.pop(name, None)
            variables |= {name: given[name]} if operation == "reset" and name in given else {}
    return {name: value for name, value in variables.items() if name}


class _Fixtures:
    """Works out what has to run before and after each test."""

    def __init__(self, entries: list[Entry], properties: list[Json]) -> None:
        self._entries, self._properties = entries, properties
        self._numbers = {entry.name: number for number, entry in enumerate(entries)}
        self._cleaners: dict[str, list[int]] = defaultdict(list)
        for number, each in enumerate(properties):
            for fixture in each.get("FIXTURES_CLEANUP", ()):
                self._cleaners[fixture].append(number)

    def attached(self) -> list[Entry]:
        """The entries with their set-ups and clean-ups."""
        cleaners = {number for each in self._cleaners.values() for number in each}
        attached = []
        for number, entry in enumerate(self._entries):
            before = list(self._before(number, {number: None}))[:-1]
            fixtures = (
                name
                for each in (number, *reversed(before))
                for name in self._properties[each].get("FIXTURES_REQUIRED", ())
            )
            after = dict.fromkeys(
                each for name in fixtures for each in self._cleaners.get(name, ())
            )
            if number in cleaners:
                attached.append(replace(entry, left_out=entry.left_out or _CLEANS_UP))
            else:
                attached.append(
                    replace(entry, setups=self._pick(before), cleanups=self._pick(after))
                )
        return attached

    def _before(self, number: int, visited: dict[int, None]) -> dict[int, None]:
        """A test after all that it depends on. CTest lists a fixture's set-ups among those."""
        order: dict[int, None] = {}
        for name in self._properties[number].get("DEPENDS", ()):
            if (earlier := self._numbers.get(name)) is not None and earlier not in visited:
                visited[earlier] = None
                order |= self._before(earlier, visited)
        return order | {number: None}

    def _pick(self, numbers: Iterable[int]) -> tuple[Entry, ...]:
        return tuple(self._entries[each] for each in numbers if not self._entries[each].left_out)
