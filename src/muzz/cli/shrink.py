"""`muzz shrink`."""

from typing import Annotated

import typer

from muzz.cli.replay import FindingPath, OtherBuild
from muzz.errors import MuzzError

EXAMPLES = """
muzz shrink muzz-out/findings/crash-8d02b1f4
muzz shrink muzz-out/findings/crash-8d02b1f4 -E 1000000    # try far harder
"""

DEFAULT_RUNS = 40_000
"""Several times what a campaign spends on a finding, as the user has asked for more."""


def command(
    path: FindingPath,
    program: OtherBuild = None,
    runs: Annotated[
        int,
        typer.Option(
            "-E",
            "--runs",
            metavar="RUNS",
            min=1,
            max=2**53,
            help="The most runs to spend. A slow run counts as several.",
        ),
    ] = DEFAULT_RUNS,
) -> None:
    """Shrink a finding's input and schedule further than the campaign did, in place.

    Exit status: 1 if the finding still shows its bug, 0 if the bug did not recur, 2 for bad usage
    or set-up.
    """
    from muzz.findings import store
    from muzz.findings.model import Finding
    from muzz.findings.replay.program import program_for
    from muzz.findings.replay.recheck import renewed, replay
    from muzz.findings.triage import Triage
    from muzz.report.formats.text import print_finding
    from muzz.report.live.progress import progress
    from muzz.report.terminal import show
    from muzz.report.wording import counted

    def size(finding: Finding) -> str:
        preemptions = counted(finding.preemptions or 0, "preemption")
        schedule = preemptions if finding.schedule else "no schedule"
        return f"{counted(len(finding.input), 'byte')} and {schedule}"

    before, folder = store.load(path), store.folder_of(path)
    if not isinstance(before, Finding):
        raise MuzzError(f"{path} is unconfirmed, so it cannot be shrunk. Try `muzz replay` on it.")
    with progress("Shrinking") as tell:
        built, target = program_for(before, program or [], tell)
        with Triage(built, target) as triage:
            case = replay(triage.pool, before).case
            after = triage.shrink(renewed(triage.pool, before, case), runs) if case else None
    if after is None:
        show([[(f"{before.id} did not recur", "bold green"), ", so it was left as it is."]])
        return
    store.save_in(after, folder)
    print_finding(after, folder)
    same = size(before) == size(after)
    ending = "Found nothing smaller than" if same else f"Shrunk from {size(before)} to"
    show([[], [f"{ending} {size(after)}."]])
    raise typer.Exit(1)
