"""The tests of a Meson build, from the files that Meson keeps there."""

import json
import pickle
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from muzz.campaign.suite.listing.entry import Entry
from muzz.errors import MuzzError
from muzz.executor.target import Test

MARKER = "meson-info/intro-tests.json"
_PRIVATE = "meson-private/meson_test_setup.dat"
_SKIP_STATUS = 77


def read_entries(build: Path) -> list[Entry]:
    """In Meson's order."""
    try:
        tests = json.loads((build / MARKER).read_text(errors="replace"))
        counts = Counter(test["name"] for test in tests)
        failing = _expected_to_fail(build)
        return [
            _entry(build, test, counts[test["name"]] > 1, (test["name"], *test["suite"]) in failing)
            for test in tests
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise MuzzError(
            f"{build / MARKER} is damaged: {error}. Run `meson setup --reconfigure` there."
        ) from error


def _entry(build: Path, test: dict[str, Any], ambiguous: bool, must_fail: bool) -> Entry:
    name = f"{'+'.join(test['suite'])} / {test['name']}" if ambiguous else test["name"]
    return Entry(
        test=Test(
            name=name,
            entry=name,
            build=str(build),
            must_fail=must_fail,
            may_crash=must_fail,
            skip_status=_SKIP_STATUS,
            speaks_tap=test.get("protocol") == "tap",
            seconds=test["timeout"] if (test["timeout"] or 0) > 0 else None,
        ),
        command=tuple(test["cmd"]),
        directory=test["workdir"] or str(build),
        environment={"MESON_TEST_ITERATION": "1"} | test["env"],
    )


class _Fields:
    """Stands in for each of Meson's classes, and only keeps the fields."""

    def __init__(self, *_: object) -> None:
        pass


class _FieldReader(pickle.Unpickler):
    """It imports nothing, and so runs no code that the file names."""

    def find_class(self, module: str, name: str) -> type:
        return _Fields


def _expected_to_fail(build: Path) -> set[tuple[str, ...]]:
    """Meson's public list leaves `should_fail` out, so this reads its private one."""
    with suppress(OSError, pickle.PickleError, AttributeError, EOFError, TypeError):
        with (build / _PRIVATE).open("rb") as file:
            tests = [vars(test) for test in _FieldReader(file).load()]
        failing = (test for test in tests if test.get("should_fail") or test.get("expected_fail"))
        return {(test["name"], *test["suite"]) for test in failing}
    return set()
