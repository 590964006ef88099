"""Tells a rebuilt program, which takes over its campaign, from another program, which must not."""

import os
import shlex
from pathlib import Path

from muzz.campaign.folder.layout import State


def is_same_command(earlier: State, now: State) -> bool:
    """Whether two sessions ran the same program with the same arguments.

    No folder's name is compared, so a checkout may move.
    """
    return (
        Path(earlier.program).name == Path(now.program).name
        and (earlier.tests is None) == (now.tests is None)
        and _same_source(earlier, now)
        and len(earlier.target.arguments) == len(now.target.arguments)
        and all(
            _spellings(one, earlier) & _spellings(other, now)
            for one, other in zip(earlier.target.arguments, now.target.arguments, strict=True)
        )
    )


def describe(state: State) -> str:
    """The command of a session, for a message."""
    command = f"`{shlex.join([Path(state.program).name, *state.target.arguments])}`"
    if state.tests is not None:
        return f"the tests of {command}"
    return f"{command} (from {state.entry_file})" if state.entry_file else command


def _same_source(earlier: State, now: State) -> bool:
    """Many programs are called a.out or test. Their `main` is then in different source files."""
    if not earlier.entry_file or not now.entry_file or earlier.entry_file == now.entry_file:
        return True
    # A file that has only been renamed still has most of its functions.
    one, other = set(earlier.entry_functions), set(now.entry_functions)
    return 2 * len(one & other) > len(one | other)


def _spellings(argument: str, state: State) -> set[tuple[str, ...]]:
    """An argument as it is, and any absolute path in it as seen from the program and its folder."""
    option, slash, rest = argument.partition("/")
    if not slash or (option and not option.endswith("=") and not option.startswith("-")):
        return {(argument,)}
    folders = {"program": str(Path(state.program).parent), "work": state.target.directory or "/"}
    relative = {(option, name, os.path.relpath(f"/{rest}", at)) for name, at in folders.items()}
    return {(argument,), *relative}
