"""Gives workers their turns until the campaign's limits are reached."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from muzz.campaign.afl.neighbours import Neighbours
from muzz.campaign.events import Totals
from muzz.campaign.settings import Settings
from muzz.campaign.workers.messages import Joined, Lost, Orders, Report, Workers
from muzz.campaign.workers.recorder import Recorder
from muzz.campaign.workers.sync_log import MAX_INPUTS_A_TURN, Bookmark, Offer
from muzz.errors import MuzzError

POLL_SECONDS = 0.1
MAX_FAILED_STARTS = 5
UNLIMITED_RUNS = 1 << 62


@dataclass(frozen=True)
class Limits:
    """When a session ends."""

    seconds: float | None = None
    runs: int | None = None
    stop_on_finding: bool = False


@dataclass
class _Member:
    bookmark: Bookmark
    joined_at: float
    totals: Totals = field(default_factory=Totals)
    pending: int = 0
    orders: Orders | None = None
    """Those that it is carrying out."""
    started: bool = False

    @property
    def clock(self) -> float:
        return self.joined_at + self.totals.seconds


class Coordinator:
    """One session of a campaign, for any kind of crew."""

    def __init__(
        self,
        workers: Workers,
        recorder: Recorder,
        neighbours: Neighbours,
        settings: Settings,
        limits: Limits,
    ) -> None:
        self._workers = workers
        self._recorder = recorder
        self._neighbours = neighbours
        self._settings = settings
        self._limits = limits
        self._members: dict[int, _Member] = {}
        self._idle: list[int] = []
        self._clock = 0.0
        self._runs_left = UNLIMITED_RUNS if limits.runs is None else limits.runs
        self._runs_promised = 0
        self._failed_starts = 0

    def run(self, interrupted: Callable[[], bool]) -> None:
        """Searches, and then lets every worker finish what it has pending."""
        sync_log = self._recorder.sync_log
        self._recorder.tick(0.0, 1)
        stopping = False
        while True:
            stopping = stopping or interrupted() or self._is_over()
            if not stopping:
                sync_log.inputs += [Offer(file) for file in self._neighbours.news()]
            self._idle = [each for each in self._idle if not self._give_turn(each, stopping)]
            if stopping and not self._members:
                return
            for number, message in self._workers.receive(POLL_SECONDS, hiring=not stopping):
                match message:
                    case Joined():
                        self._members[number] = _Member(Bookmark(number), self._clock)
                        self._idle.append(number)
                    case Report():
                        self._take_report(number, message)
                    case Lost():
                        self._lose(number, message.reason)
            self._recorder.tick(self._clock, len(self._members))

    def _is_over(self) -> bool:
        limits = self._limits
        return (
            self._runs_left <= 0
            or (limits.seconds is not None and self._clock >= limits.seconds)
            or (limits.stop_on_finding and self._recorder.found)
        )

    def _give_turn(self, number: int, stopping: bool) -> bool:
        """Returns False if the worker must wait, since others hold all the runs that are left."""
        member = self._members[number]
        if stopping and not member.started:
            del self._members[number]
            return True
        orders = Orders(finish=True) if stopping else self._search_orders(member)
        if orders is None:
            return False
        member.orders, member.started = orders, True
        self._runs_promised += orders.runs
        self._workers.send(number, orders)
        return True

    def _search_orders(self, member: _Member) -> Orders | None:
        free = self._runs_left - self._runs_promised
        if free <= 0:
            return None
        share = -(-self._runs_left // len(self._members))
        orders = Orders(runs=min(free, share), seconds=self._workers.turn_seconds)
        if not member.started:
            orders.settings = self._settings_of(member.bookmark.worker)
        # Inputs are handed over only as fast as the worker gets through them.
        room = self._workers.turn_bytes if member.pending < MAX_INPUTS_A_TURN else 0
        self._recorder.sync_log.hand_over(member.bookmark, orders, room)
        orders.seconds = min(orders.seconds, (self._limits.seconds or math.inf) - member.clock)
        return orders

    def _settings_of(self, worker: int) -> Settings:
        seed = self._settings.seed
        return msgspec.structs.replace(
            self._settings, seed=vary_seed(seed, f"worker {worker}") if worker else seed
        )

    def _take_report(self, number: int, report: Report) -> None:
        member = self._members[number]
        before, member.totals, member.pending = member.totals, report.totals, report.pending
        self._runs_left -= report.totals.runs - before.runs
        self._clock = max(self._clock, member.clock)
        self._failed_starts = 0
        if self._end_turn(member).finish:
            del self._members[number]
        else:
            self._idle.append(number)
        self._recorder.absorb(report, before, member.bookmark)

    def _lose(self, number: int, reason: str) -> None:
        member = self._members.pop(number)
        if number in self._idle:
            self._idle.remove(number)
        self._end_turn(member)
        self._recorder.notice(f"Worker {number} was lost ({reason}).", lasting=False)
        self._failed_starts += not member.totals.runs
        if self._failed_starts >= MAX_FAILED_STARTS + len(self._members):
            raise MuzzError(
                f"Workers keep ending before their first run ({reason}). Check that there is "
                "memory enough for them, or start fewer."
            )

    def _end_turn(self, member: _Member) -> Orders:
        orders, member.orders = member.orders or Orders(), None
        self._runs_promised -= orders.runs
        return orders


def vary_seed(seed: int, occasion: str) -> int:
    """Another seed, always the same one for the same occasion."""
    return random.Random(f"{seed} {occasion}").getrandbits(63)
