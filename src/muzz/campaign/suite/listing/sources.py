"""Turns what the user names, a build folder or a command, into entries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from muzz.build.binary.images import find_images, find_program
from muzz.campaign.suite.listing import ctest, meson
from muzz.campaign.suite.listing.entry import Entry
from muzz.errors import MuzzError
from muzz.executor.target import INPUT_MARK, Test

_BUILD_SYSTEMS = {ctest.MARKER: ctest.read_entries, meson.MARKER: meson.read_entries}
# What Automake, Meson and many CMake projects take for a test that skipped itself.
_SKIP_STATUS = 77


def is_build_folder(folder: Path) -> bool:
    """Whether CTest or Meson has a list of tests there."""
    return any((folder / marker).is_file() for marker in _BUILD_SYSTEMS)


def entries_of(command: Sequence[str]) -> list[Entry]:
    """The tests of a build folder, or the one that a command is. Each has a name of its own."""
    named = Path(command[0])
    if not named.is_dir():
        return [_of_program(command)]
    if len(command) > 1:
        raise MuzzError(
            f"{named} is a build folder, whose tests have their own arguments. Name it alone, and "
            "choose among its tests with -R."
        )
    build = named.resolve()
    read = next((r for marker, r in _BUILD_SYSTEMS.items() if (build / marker).is_file()), None)
    if not (entries := read(build) if read else []):
        raise MuzzError(
            f"{named} has no tests of CTest or Meson. Name the build folder of a project that was "
            "configured with its tests on, or one test program: `muzz test -- PROGRAM`."
        )
    counts: Counter[str] = Counter()
    distinct = []
    for entry in entries:
        counts[entry.name] += 1
        name = entry.name + (f" ({counts[entry.name]})" if counts[entry.name] > 1 else "")
        test = msgspec.structs.replace(entry.test, name=name, entry=name)
        distinct.append(replace(entry, test=test).unwrapped())
    return distinct


def _of_program(command: Sequence[str]) -> Entry:
    program = find_program(command[0])
    find_images(program)  # Refuses what muzz-cc did not build, and says why.
    if any(INPUT_MARK in word for word in command[1:]):
        raise MuzzError(
            f"A test takes no input, so {INPUT_MARK} has no place here. Use `muzz fuzz`."
        )
    return Entry(
        test=Test(name=program.name, entry=program.name, skip_status=_SKIP_STATUS),
        command=(str(program), *command[1:]),
        directory=str(Path.cwd()),
    )
