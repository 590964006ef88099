"""What passes between the coordinator and its workers, wherever they run.

The two take turns: a worker answers each `Orders` with one `Report`.
"""

from typing import Protocol

import msgspec

from muzz.campaign.events import Event, SharedSite, Totals
from muzz.campaign.settings import Settings
from muzz.findings.model import Finding

TURN_BYTES = 8 << 20


class Orders(msgspec.Struct, kw_only=True):
    """What others have found since the last turn, and how far to search."""

    settings: Settings | None = None
    """Given in the first turn."""
    inputs: list[tuple[bytes, bool]] = []
    """Each with whether to keep it even if it shows nothing new."""
    pairs: bytes = b""
    findings: list[Finding] = []
    runs: int = 0
    """At most."""
    seconds: float = 0.0
    """The turn ends with the first batch of runs that goes past this."""
    finish: bool = False
    """Search no more, settle what is pending, and end."""


class Report(msgspec.Struct, kw_only=True):
    """What a turn brought."""

    events: list[Event]
    totals: Totals
    """Since the worker started."""
    pending: int = 0
    """Inputs that it was given and has not yet run."""
    edges: int = 0
    """A bit for each covered edge, or 0 if there is nothing new to say."""
    shared_sites: list[SharedSite] = []
    """Those that are new or changed."""


class Joined(msgspec.Struct):
    """A worker awaits its first orders."""


class Lost(msgspec.Struct):
    """A worker is gone, and with it the turn that it was in."""

    reason: str


Message = Joined | Report | Lost


class Workers(Protocol):
    """The workers of a campaign. Each has a number that no other ever gets."""

    @property
    def turn_seconds(self) -> float:
        """How long a turn must be for the talk between turns to cost next to nothing."""

    @property
    def turn_bytes(self) -> int:
        """How many bytes of inputs may go with one turn's orders."""

    def send(self, worker: int, orders: Orders) -> None:
        """Starts a turn, without waiting for it."""

    def receive(self, timeout: float, *, hiring: bool) -> list[tuple[int, Message]]:
        """Waits for news, and while `hiring` takes on or replaces workers.

        Raises the `MuzzError` with which a worker found that it cannot search.
        """

    def close(self) -> None:
        """Ends every worker."""
