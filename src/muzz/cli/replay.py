"""`muzz replay`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from muzz.findings.model import Finding
    from muzz.findings.replay.recheck import Replayed

EXAMPLES = """
muzz replay muzz-out/findings/deadlock-3fa1c07e
muzz replay muzz-out/findings/deadlock-3fa1c07e --gdb
muzz replay muzz-out/findings/deadlock-3fa1c07e -- ./fixed-build @@    # check a fix
muzz replay muzz-out/findings/failure-9b04d2e1 -- build               # the same for a test
"""

MAX_OTHERS = 5
"""How many other failures are listed. A few are enough to show that the build is not sound."""

FindingPath = Annotated[Path, typer.Argument(metavar="FINDING", help="A finding's folder.")]
OtherBuild = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[-- PROGRAM [ARGS]]",
        help="The program, or a test's build folder.  [default: the build that showed the finding]",
        show_default=False,
    ),
]


def command(
    path: FindingPath,
    program: OtherBuild = None,
    gdb: Annotated[bool, typer.Option("--gdb", help="Stop in gdb at the failure.")] = False,
    switches: Annotated[
        bool, typer.Option("--switches", help="Stop in gdb at each switch between threads too.")
    ] = False,
) -> None:
    """Run a finding again, or check that another build no longer has the bug.

    In another build the schedule is followed as far as it applies, and then others are
    tried. Exit status: 1 if the bug recurs, 0 if it does not, 3 if another failure shows instead
    or the build never gets to the bug's code, 2 for bad usage or set-up.
    """
    from muzz.campaign.suite.replaying import set_up_for
    from muzz.findings import store
    from muzz.findings.executor_pool import ExecutorPool
    from muzz.findings.replay.debugger import debug, find_gdb
    from muzz.findings.replay.recheck import renewed, replay
    from muzz.report.formats.text import print_finding
    from muzz.report.live.progress import progress
    from muzz.report.terminal import show

    finding = store.finding_of(store.load(path))
    if gdb or switches:
        find_gdb()
    with ExitStack() as stack:
        with progress("Replaying") as tell:
            built, target = stack.enter_context(set_up_for(finding, program or [], tell))
        pool = stack.enter_context(ExecutorPool(built, target))
        with progress("Replaying"):
            result = replay(pool, finding)
            if result.case is None:
                from muzz.campaign.fixes import prove_fix

                claim = prove_fix(pool, finding, result)
        if result.case is None:
            from muzz.campaign.reaching import obstacle

            with progress("Replaying"):
                why = obstacle(pool, finding, result)
            _tell_of_passing(finding, result, why)
            if claim and not why:
                from muzz.report import claims

                proved = f"The fix is proved for that input: muzz ran {claims.extent(claim)}."
                show([[(proved, "green")], [(claims.conditions(claim), "dim")]])
            raise typer.Exit(3 if why or result.others else 0)
        same = result.exact and built.digest == finding.origin.digest
        print_finding(finding if same else renewed(pool, finding, result.case))
        show([[], [(f"{finding.id} recurred", "bold red"), f", {_how(result)}."]])
        if gdb or switches:
            advice = "Press Ctrl-C to look at the loop. " if finding.kind == "hang" else ""
            show([[], [advice, "In gdb, `set muzz-switches on` stops at each switch."]])
            debug(pool, result.case, at_switches=switches)
    raise typer.Exit(1)


def _how(result: "Replayed") -> str:
    assert result.case
    if result.case.schedule is None:
        return f"in run {result.runs:,} under the kernel's scheduler"
    return "under its own schedule" if result.exact else "under a schedule other than its own"


def _tell_of_passing(finding: "Finding", result: "Replayed", obstacle: str | None) -> None:
    from muzz.findings.symbols.numbering import numbered
    from muzz.report.terminal import show
    from muzz.report.wording import counted

    runs = counted(result.runs, "run")
    if result.doubt:
        show([[(f"{finding.id} showed again, but is unconfirmed.", "bold yellow")], [result.doubt]])
        return
    colour = "yellow" if obstacle or result.others else "green"
    show([[(f"{finding.id} did not recur", f"bold {colour}"), f" in {runs} with its input."]])
    if obstacle:
        advice = "Check the program's arguments, `@@` among them, and that it still has that code."
        show([[f"That shows no fix, as {obstacle}. {advice}"]])
    if result.others:
        show([["Something else went wrong, which `muzz fuzz` can look into:"]])
        others = list(result.others.values())[:MAX_OTHERS]
        show([["  ", (other.kind, "bold red"), f": {numbered(other.summary)}"] for other in others])
