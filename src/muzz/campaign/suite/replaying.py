"""Which program a finding of `muzz test` is run in again, and how.

In a build folder the test is looked up by its name. Its arguments, environment and fixtures then
come from the user's own build, so a finding from another checkout or machine needs nothing else.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from muzz.build.program import Program, prepare
from muzz.campaign.suite.fixtures import fixtures_of
from muzz.campaign.suite.listing.cases import target_for
from muzz.campaign.suite.listing.entry import Entry
from muzz.campaign.suite.listing.sources import entries_of, is_build_folder
from muzz.errors import MuzzError
from muzz.executor.executor import Executor
from muzz.executor.target import Target, Test
from muzz.findings.model import Finding
from muzz.findings.replay.program import program_for
from muzz.findings.store import was_made_here
from muzz.frameworks.framework import as_text


@contextmanager
def set_up_for(
    finding: Finding, command: Sequence[str], progress: Callable[[str], None]
) -> Iterator[tuple[Program, Target]]:
    """As `program_for`, for any finding. A test's fixtures are set up for the block."""
    test = finding.origin.target.test
    if test is None:
        yield program_for(finding, command, progress)
        return
    entry = _entry_for(finding, test, command)
    if entry and command:
        program = prepare(entry.command[0], progress, entry.hints)
        target = target_for(entry, finding.origin.target, program.framework, test.case)
    else:
        program, target = _without_build(finding, test, command, progress)
    assert target.test
    # A finding's id holds the name of its test.
    target = replace(target, test=replace(target.test, name=test.name))
    with fixtures_of(entry) if entry else nullcontext("") as fault:
        if fault:
            raise MuzzError(f"The test {test.name} cannot be run. {fault}")
        if program.digest != finding.origin.digest:
            _check_is_there(test, program, target)
        yield program, target


def _entry_for(finding: Finding, test: Test, command: Sequence[str]) -> Entry | None:
    """The test in the build folder that the command names, or that holds its program."""
    if command and Path(command[0]).is_dir():
        entries = entries_of(command)
        # A finding from one program, in the build folder that has that program among its tests.
        programs = [e for e in entries if Path(*e.command[:1]).name == finding.origin.program]
        named = [each for each in entries if each.name == test.entry] or programs * bool(test.case)
        if not named or not named[0].command:
            raise MuzzError(
                f"{command[0]} has no built test called {test.entry}. Build it, or name the "
                "program to run."
            )
        return named[0]
    if not test.build or len(command) > 1:
        return None
    if command:
        program = Path(command[0]).resolve()
        folders = list(filter(is_build_folder, program.parents))[-1:]
    else:
        program = None
        folders = [Path(test.build)] * (
            was_made_here(finding) and is_build_folder(Path(test.build))
        )
    for entry in (each for folder in folders for each in entries_of([str(folder)])):
        if entry.name == test.entry and program in (None, Path(*entry.command[:1]).resolve()):
            return entry
    return None


def _without_build(
    finding: Finding, test: Test, command: Sequence[str], progress: Callable[[str], None]
) -> tuple[Program, Target]:
    """The arguments that choose a case are made anew, so they need not be trusted or typed."""
    origin = finding.origin
    if not (command and test.case) or (len(command) == 1 and was_made_here(finding)):
        return program_for(finding, command, progress)
    bare = replace(finding, origin=replace(origin, target=replace(origin.target, arguments=())))
    program, target = program_for(bare, command, progress)
    if program.framework is None:
        raise MuzzError(f"{command[0]} has no test framework, and so no test {test.name}.")
    arguments = program.framework.case_arguments(target.arguments, test.case)
    return program, replace(target, arguments=arguments)


def _check_is_there(test: Test, program: Program, target: Target) -> None:
    """A test that has been renamed or removed runs nothing, which is no sign of a fix."""
    if program.framework:
        with Executor(program, "fast", target) as executor:
            output = as_text(executor.observe(b"").output)
        if re.search(program.framework.nothing_ran, output):
            raise MuzzError(
                f"{program.path.name} has no test {test.name}, so nothing can be said of the bug. "
                "Name the program that has it."
            )
