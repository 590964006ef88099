"""`muzz reveal`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from muzz.errors import MuzzError

EXAMPLES = """
muzz reveal muzz-out
muzz reveal muzz-out -V 60 --pattern p2 --plain     # as the paper does
muzz reveal muzz-out --detector helgrind
"""
DEFAULT_SECONDS = 10


class Detector(StrEnum):
    """What looks for races."""

    tsan = "tsan"
    helgrind = "helgrind"


class Pattern(StrEnum):
    """The paper's replay patterns."""

    p1 = "p1"
    p2 = "p2"


def command(
    out: Annotated[
        Path, typer.Argument(metavar="[OUT]", help="The campaign's folder.  [default: muzz-out]")
    ] = Path("muzz-out"),
    seconds: Annotated[
        float | None,
        Option(
            "-V",
            "--seconds",
            metavar="SECONDS",
            help=f"Stop after this much replaying.  [default: {DEFAULT_SECONDS}]",
        ),
    ] = None,
    runs: Annotated[
        int | None,
        Option("-E", "--runs", metavar="RUNS", min=1, help="Stop after so many replays."),
    ] = None,
    detector: Annotated[
        Detector, Option(case_sensitive=False, help="Helgrind implies --plain.")
    ] = Detector.tsan,
    pattern: Annotated[
        Pattern,
        Option(
            case_sensitive=False,
            help="p1 runs each input once a round; p2 runs those that vary up to five times.",
        ),
    ] = Pattern.p1,
    plain: Annotated[bool, Option("--plain", help="Leave the schedule to the kernel.")] = False,
    seed: Annotated[int, Option("-s", "--seed", metavar="SEED", min=0, help="For schedules.")] = 0,
) -> None:
    """Replay a campaign's threaded inputs under a race detector.

    Races, thread leaks and lock-order inversions are added to the campaign's report. The exit
    status is 1 if the replays showed a bug, and otherwise 3 if none could be made or time ran
    out on a failure.
    """
    from contextlib import suppress

    from muzz.build.program import prepare
    from muzz.campaign.deadline import Deadlines, OutOfTime, until
    from muzz.campaign.folder.finding_store import FindingStore
    from muzz.campaign.folder.reader import read_campaign
    from muzz.campaign.interrupts import Interrupts
    from muzz.campaign.reveal import Method, Revealer, replay_order
    from muzz.findings.model import Finding, Unconfirmed
    from muzz.findings.triage import Triage
    from muzz.report.formats.text import print_finding
    from muzz.report.live.progress import progress
    from muzz.report.terminal import show
    from muzz.report.wording import counted

    if seconds is not None and not seconds > 0:
        raise MuzzError(f"-V {seconds}: give a number of seconds above 0.")
    limit = seconds or (float("inf") if runs else DEFAULT_SECONDS)
    campaign, store = read_campaign(out), FindingStore(out)
    state, inputs = campaign.state, len(replay_order(campaign.corpus))
    if not inputs:
        show([[f"No input in {out} starts a thread, so there is nothing to replay."]])
        raise typer.Exit(3)
    title = f"Replaying {counted(inputs, 'input')} under {detector}"
    found: dict[str, None] = {}

    def record(item: Finding | Unconfirmed) -> None:
        filed, new = store.record(item)
        if new and isinstance(filed.item, Finding):
            found[filed.item.id] = None
        elif new:
            show([[f"Not confirmed: {filed.path}"]], stderr=True)

    with Interrupts() as interrupts, progress(title) as tell:
        program = prepare(state.program, tell, state.target.arguments)
        with Triage(program, state.target, suppressions=state.suppressions) as triage:
            revealer = Revealer(triage, campaign, Method(detector, pattern, plain, seed), record)
            for variant in revealer.variants():
                program.start(variant)
            for variant in revealer.variants():
                program.variant(variant)
            interrupts.patient = True
            with suppress(KeyboardInterrupt, OutOfTime), until(Deadlines.after(limit).work):
                for _ in revealer.run():
                    done = max(revealer.seconds / limit, revealer.replays / runs if runs else 0)
                    tell(title, round(100 * done), 100)
                    if done >= 1 or interrupts.requested:
                        break
            if triage.confirming:
                record(triage.confirming)
    for name in found:
        print_finding(store.findings[name], store.path(store.findings[name]))
    show(
        [
            [
                f"{counted(revealer.replays, 'replay')}, of which {revealer.exposing:,} exposed "
                f"{counted(len(revealer.bugs), 'concurrency bug')}. "
                f"{counted(len(found), 'finding')} added to the report."
            ]
        ]
    )
    if found or revealer.bugs:
        raise typer.Exit(1)
    if triage.confirming or not revealer.replays:
        raise typer.Exit(3)
