"""`muzz doctor`."""

from itertools import chain

import typer

EXAMPLES = """
muzz doctor
MUZZ_CLANG=clang-19 muzz doctor
"""


def command() -> None:
    """Say what this machine lacks, and the command that supplies it.

    The exit status is 2 if something is missing that muzz cannot work without.
    """
    from muzz.build.requirements import Requirement, requirements
    from muzz.executor.isolation.command import NEEDED_FOR, REMEDY, obstacle
    from muzz.report.printable import one_line

    ready = True
    cause = obstacle()
    namespaces = Requirement("namespaces", not cause, f"{cause}. {REMEDY}", NEEDED_FOR)
    for requirement in chain(requirements(), [namespaces]):
        if requirement.passed:
            print(f"ok       {one_line(requirement.subject)}")
            continue
        ready &= bool(requirement.needed_for)
        purpose = f", needed only for {requirement.needed_for}" if requirement.needed_for else ""
        print(f"{'absent ' if purpose else 'MISSING'}  {one_line(requirement.subject)}{purpose}")
        print(f"         {one_line(requirement.remedy)}")
    print("muzz is ready." if ready else "muzz cannot work until what is MISSING is supplied.")
    if not ready:
        raise typer.Exit(2)
