"""What a worker of `muzz test` is asked to do, and what it answers.

A job takes one turn, and one more after each time that it pauses to report a finding.
"""

from typing import Literal

import msgspec

from muzz.build.program import Program
from muzz.campaign.cluster.bundle import Bundle
from muzz.campaign.events import Event
from muzz.campaign.folder.layout import SharedLine
from muzz.campaign.suite.budget import Budget
from muzz.campaign.workers.messages import Turn, TurnResult
from muzz.search.exhaustive.claim import Claim
from muzz.search.exhaustive.proof import Progress

Stop = Literal["stale", "spent", "time", "done"]
"""Why a search stopped: no more new interleavings came, its cost or its time was used up, or every
execution has been run.
"""


class FirstRun(msgspec.Struct, frozen=True):
    """How a test ends under the calm schedule."""

    outcome: int
    code: int
    threaded: bool


class Job(Turn, kw_only=True):
    """Work on the test in `settings`, for at most `seconds` of search."""

    program: Program | Bundle | None
    """None if it is the program of the worker's last job."""
    budget: Budget | None = None
    """Without one, the job is the test's first run, which shows whether it needs a search."""
    repeats: FirstRun | None = None
    """The search begins by making the first run again, and looks into how it ends."""
    has_skippable_prologue: bool = False
    """As its first job found."""
    progress: Progress | None = None
    """Of the exhaustive search, if the test is to have one."""
    least_runs: int = 0
    """However long they take. They bring a search back to where it was broken off."""


class JobResult(TurnResult, kw_only=True):
    """Its totals count this job alone."""

    is_paused: bool = False
    """It has only findings, which its final result repeats. A `Turn` has it go on or `finish`."""
    first_run: FirstRun | None = None
    suspect: bool = False
    """The first run did not simply pass."""
    skips_sleeps: bool = False
    """Its search is to have this in its `Target`."""
    has_skippable_prologue: bool = False
    """Between two searches, to find that out would take another snapshot of all the cases."""
    fails_alone: bool = False
    """It is one case of a program, and failed under every schedule that was tried."""
    failed_cases: tuple[str, ...] | None = None
    """Those that the framework named, if the run exited and no other failure may be among them."""
    skipped: bool = False
    """The test said so itself."""
    displaced: bool = False
    """On this machine of a cluster the first run ended otherwise, so nothing was searched."""
    stop: Stop = "stale"
    progress: Progress | None = None
    claim: Claim | None = None
    broken_off: bool = False
    """Its `seconds_left` ran out, so its events may hold failures that are not yet settled."""
    unconfirmed: list[Event] = msgspec.field(default_factory=list)
    """The failures of a first run. They count only if no search gets to them."""
    shared_lines: list[SharedLine] = msgspec.field(default_factory=list)
