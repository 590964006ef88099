"""Decides which program and arguments a stored finding is replayed with.

A finding may come from anyone. So nothing in it chooses what is started: without a command from
the user, it must be one that this user's own muzz wrote.
"""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from muzz.build.program import Program, prepare, prepared_from
from muzz.errors import MuzzError
from muzz.executor.target import INPUT_MARK, Target
from muzz.findings.model import Finding
from muzz.findings.store import was_made_here


def program_for(
    finding: Finding, command: Sequence[str], progress: Callable[[str], None]
) -> tuple[Program, Target]:
    """The program that `command` names, or else the build that showed the finding."""
    origin, ours = finding.origin, was_made_here(finding)
    target = origin.target
    if not ours or not Path(target.directory or "").is_dir():
        target = replace(target, directory=None)
    if not ours:
        target = replace(target, environment=())
    example = shlex.join([f"./{Path(origin.program).name}", *target.arguments])
    remedy = f"Name the program to run, as in `muzz replay FINDING -- {example}`."
    if not command:
        if not ours:
            raise MuzzError(f"{finding.id} was not found by you on this machine. {remedy}")
        program = Program.cached(origin.digest)
        if program is None and (path := prepared_from(origin.digest)):
            progress(f"The cache's copy is damaged or from another muzz, so {path} is used")
            program = prepare(path, progress, target.arguments)
        if program is None:
            raise MuzzError(f"The build that showed {finding.id} has left the cache. {remedy}")
        return program, target
    if len(command) > 1 or not target.arguments:
        target = replace(target, arguments=tuple(command[1:]), directory=None)
    elif not ours and target.arguments != (INPUT_MARK,):
        raise MuzzError(
            f"{finding.id} was found elsewhere, with arguments that muzz passes on only if you "
            f"give them. Check them, then run `muzz replay FINDING -- {example}`."
        )
    return prepare(command[0], progress, target.arguments), target
