"""`muzz analyze`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from muzz.analysis.scope import Scope

EXAMPLES = """
muzz analyze ./program -o analysis
muzz-cc -muzz-conf analysis/llvm.toml -pthread program.c -o program
"""


def command(
    program: Annotated[
        str, typer.Argument(metavar="PROGRAM", help="A program that muzz-cc built.")
    ],
    out: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="Where the two files go.")
    ] = Path("muzz-analysis"),
) -> None:
    """List the lines where threads may interleave, and the functions that threads start in.

    They go to mtiscope.txt and forked_funcs.txt, which -muzz-conf reads. Fuzzing needs neither.
    """
    from muzz.analysis.scope import find_scope
    from muzz.build.program import prepare
    from muzz.instrument.paper.configuration import write_lists
    from muzz.llvm.ir import Module
    from muzz.report.live.progress import progress

    with progress(f"Analysing {program}") as tell:
        prepared = prepare(program, tell)
        with Module(prepared.toolchain.libllvm, prepared.bitcode.read_bytes()) as module:
            scope = find_scope(module, prepared.exported)
    # Short names stay right when the sources move.
    own = {Path(file).parent for file, _ in scope.lines if re.match("/(?!usr/)", file)}
    root = os.path.commonpath(own).rstrip("/") if own else ""
    lines = [(file.removeprefix(f"{root}/") if root else file, line) for file, line in scope.lines]
    _print_summary(scope, *write_lists(out, lines, scope.forked))


def _print_summary(scope: "Scope", scope_file: Path, forked_file: Path) -> None:
    from muzz.report.terminal import show
    from muzz.report.wording import counted, share

    found = scope.summary

    def of_accesses(count: int) -> str:
        return f"{count:,} of {found.accesses:,} accesses ({share(count, found.accesses)})"

    calls = {"fork": found.forks, "join": found.joins, "lock": found.locks, "unlock": found.unlocks}
    rows = {
        "Reachable code": f"{counted(found.functions, 'function')}, "
        f"{counted(found.instructions, 'instruction')}",
        "Threading calls": ", ".join(counted(count, noun) for noun, count in calls.items()),
        "Shared data": counted(found.shared_objects, "object"),
        "Unseen code": f"{counted(found.unseen_calls, 'call')} that may start a thread",
        "May conflict": of_accesses(found.candidates),
        "In scope": of_accesses(found.accesses_in_scope),
        "Scope": f"{counted(len(scope.lines), 'line')} in {scope_file}",
        "Forked": f"{counted(len(scope.forked), 'function')} in {forked_file}",
    }
    show([(f"{label:<17}", "bold"), text] for label, text in rows.items())
