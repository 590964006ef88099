"""What passes between the coordinator and its workers, wherever they run.

A worker searches in turns. The coordinator sends it a `Turn`, and it answers with one `TurnResult`.
"""

import math
from typing import Protocol

import msgspec

from muzz.campaign.events import Event, SharedSite, Totals
from muzz.campaign.settings import Settings
from muzz.findings.model import Finding
from muzz.search.exhaustive.proof import Task

TURN_BYTES = 8 << 20
"""How many bytes of inputs go with one turn, so that a large corpus is never all in memory."""


class Turn(msgspec.Struct, kw_only=True):
    """What others have found since the last turn, and how far to search."""

    settings: Settings | None = None
    """Sent with a worker's first turn only."""
    starting: list[bytes] = []
    """Inputs to keep, and to follow until a run of each has reached its end."""
    inputs: list[tuple[bytes, bool]] = []
    """Each input, and whether to keep it even if it reaches nothing new."""
    pairs: bytes = b""
    findings: list[Finding] = []
    task: Task | None = None
    """Paths of the exhaustive search, to be run in place of the usual search."""
    runs: int = 0
    """The most runs to make."""
    seconds: float = 0.0
    """The turn ends with the first batch of runs that goes past this."""
    finish: bool = False
    """Stop searching, confirm and shrink what is pending, and end."""
    seconds_left: float = math.inf
    """After this long the worker breaks off whatever it is doing, and ends."""
    sent_at: float | None = None
    """By the `time.monotonic` of the worker's machine. A new process reads it seconds later."""


class TurnResult(msgspec.Struct, kw_only=True):
    """What a worker found in one turn."""

    events: list[Event]
    totals: Totals
    """Counted from the start of the worker, not of the turn."""
    last: bool = False
    """The worker has finished or broken off, and takes no further turn."""
    pending: int = 0
    """How many inputs the worker was given and has not yet run."""
    task: Task | None = None
    """What has become of the turn's."""
    reads_input: bool = False
    edges: bytes = b""
    """A byte of `Reached` flags for each edge, or nothing if none has changed."""
    shared_sites: list[SharedSite] = []
    """The sites that are new or have changed since they were last sent."""


class ForJobs(msgspec.Struct):
    """Starts a worker of `muzz test`, in place of a program. Each of its turns brings its own."""


class Joined(msgspec.Struct):
    """A new worker waits for its first turn."""


class Lost(msgspec.Struct):
    """A worker has died or left. The results of its current turn are lost."""

    reason: str


Message = Joined | TurnResult | Lost


class Workers(Protocol):
    """The workers of a campaign. Each has a number that no other ever gets."""

    @property
    def turn_seconds(self) -> float:
        """How long a turn must be for the messages between turns to cost next to nothing."""

    @property
    def turn_bytes(self) -> int:
        """How many bytes of inputs may be sent with one turn."""

    def send(self, worker: int, turn: Turn) -> None:
        """Starts a turn, without waiting for it."""

    def receive(self, timeout: float, *, may_start: bool) -> list[tuple[int, Message]]:
        """Waits for messages. If `may_start`, it also starts workers and replaces lost ones.

        Raises the `MuzzError` with which a worker found that it cannot search.
        """

    def close(self) -> None:
        """Ends every worker."""
