"""Gives workers their turns until the campaign's limits are reached."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from muzz.campaign.afl.neighbours import Neighbours
from muzz.campaign.deadline import Deadlines, OutOfTime, until
from muzz.campaign.events import Doubt, Totals
from muzz.campaign.settings import Settings
from muzz.campaign.workers.messages import Joined, Lost, Turn, TurnResult, Workers
from muzz.campaign.workers.proving import Proving
from muzz.campaign.workers.recorder import Recorder
from muzz.campaign.workers.sync_log import MAX_INPUTS_A_TURN, Cursor, Offer
from muzz.errors import MuzzError

POLL_SECONDS = 0.1
"""The longest wait for a message, and so the delay before Ctrl-C or a limit is noticed."""
MAX_FAILED_STARTS = 5
"""A worker may die by chance. If this many in a row die before a run, the next would too."""
UNLIMITED_RUNS = 1 << 62
_BROKEN_OFF = (
    "The search was broken off before every worker had reported, so a failure may have gone "
    "unseen. Run the same command again, with a longer -V or fewer workers."
)


@dataclass(frozen=True)
class Limits:
    """When a session ends."""

    seconds: float | None = None
    runs: int | None = None
    stop_on_finding: bool = False


@dataclass
class _WorkerState:
    """What the coordinator knows of one worker."""

    cursor: Cursor
    joined_at: float
    totals: Totals = field(default_factory=Totals)
    pending: int = 0
    turn: Turn | None = None
    """The turn that the worker is in, if any."""
    started: bool = False

    @property
    def clock(self) -> float:
        """How far into the session's search this worker is, in seconds."""
        return self.joined_at + self.totals.seconds


class Coordinator:
    """Runs one session of a campaign, on local workers or on a cluster."""

    def __init__(
        self,
        workers: Workers,
        recorder: Recorder,
        proving: Proving,
        neighbours: Neighbours,
        settings: Settings,
        limits: Limits,
        deadlines: Deadlines,
    ) -> None:
        self._workers = workers
        self._recorder = recorder
        self._proving = proving
        self._neighbours = neighbours
        self._settings = settings
        self._limits = limits
        self._deadlines = deadlines
        self._stopping = False
        self._states: dict[int, _WorkerState] = {}
        self._idle: list[int] = []
        self._clock = 0.0
        self._runs_left = UNLIMITED_RUNS if limits.runs is None else limits.runs
        self._runs_promised = 0
        self._failed_starts = 0

    def run(self, interrupted: Callable[[], bool]) -> None:
        """Searches, and then lets every worker finish what it has pending.

        A second Ctrl-C and the last deadline both end that at once.
        """
        try:
            with until(self._deadlines.waiting):
                self._run(interrupted)
        except (OutOfTime, KeyboardInterrupt):
            if any(state.started for state in self._states.values()):
                self._recorder.doubt(Doubt(_BROKEN_OFF))
        self._proving.save()

    def _run(self, interrupted: Callable[[], bool]) -> None:
        sync_log = self._recorder.sync_log
        self._recorder.tick(0.0, 1)
        while True:
            stopping = self._stopping = self._stopping or interrupted() or self._is_over()
            if not stopping:
                sync_log.inputs += [Offer(file) for file in self._neighbours.news()]
            self._idle = [each for each in self._idle if not self._give_turn(each, stopping)]
            if stopping and not self._states:
                return
            for number, message in self._workers.receive(POLL_SECONDS, may_start=not stopping):
                match message:
                    case Joined():
                        self._states[number] = _WorkerState(Cursor(number), self._clock)
                        self._idle.append(number)
                    case TurnResult():
                        self._take_result(number, message)
                    case Lost():
                        self._lose(number, message.reason)
            self._recorder.tick(self._clock, len(self._states))

    def _is_over(self) -> bool:
        limits = self._limits
        return (
            self._runs_left <= 0
            or (limits.seconds is not None and self._clock >= limits.seconds)
            or time.monotonic() >= self._deadlines.search
            or self._recorder.hopeless
            or self._proving.is_over(has_limit=(limits.runs, limits.seconds) != (None, None))
            or (limits.stop_on_finding and self._recorder.found)
        )

    def _give_turn(self, number: int, stopping: bool) -> bool:
        """Returns False if the worker must wait, because the work left is promised to others."""
        state = self._states[number]
        if stopping and not state.started:
            del self._states[number]
            return True
        turn = Turn(finish=True) if stopping else self._search_turn(state)
        if turn is None:
            return False
        turn.seconds_left = self._deadlines.work - time.monotonic()
        state.turn, state.started = turn, True
        self._runs_promised += turn.runs
        self._workers.send(number, turn)
        return True

    def _search_turn(self, state: _WorkerState) -> Turn | None:
        free = self._runs_left - self._runs_promised
        if free <= 0:
            return None
        share = -(-self._runs_left // len(self._states))
        turn = Turn(runs=min(free, share), seconds=self._workers.turn_seconds)
        if not state.started:
            turn.settings = self._settings_of(state.cursor.worker)
        # Inputs are handed over only as fast as the worker gets through them.
        room = self._workers.turn_bytes if state.pending < MAX_INPUTS_A_TURN else 0
        self._recorder.sync_log.hand_over(state.cursor, turn, room)
        turn.seconds = min(turn.seconds, (self._limits.seconds or math.inf) - state.clock)
        is_free = state.totals.runs > 0 and not state.pending
        worker, workers = state.cursor.worker, len(self._states)
        return turn if self._proving.assign(turn, worker, workers, is_free=is_free) else None

    def _settings_of(self, worker: int) -> Settings:
        seed = self._settings.seed
        return msgspec.structs.replace(
            self._settings, seed=vary_seed(seed, f"worker {worker}") if worker else seed
        )

    def _take_result(self, number: int, result: TurnResult) -> None:
        state = self._states[number]
        before, state.totals, state.pending = state.totals, result.totals, result.pending
        self._runs_left -= result.totals.runs - before.runs
        self._clock = max(self._clock, state.clock)
        self._failed_starts = 0
        self._end_turn(state)
        if result.last:
            del self._states[number]
            self._stopping = True
        else:
            self._idle.append(number)
        self._recorder.record(result, before, state.cursor)
        if news := self._proving.take(number, result):
            self._recorder.notice(news, lasting=False)

    def _lose(self, number: int, reason: str) -> None:
        state = self._states.pop(number)
        if number in self._idle:
            self._idle.remove(number)
        self._end_turn(state)
        self._proving.take(number, None)
        self._recorder.notice(f"Worker {number} was lost ({reason}).", lasting=False)
        self._failed_starts += not state.totals.runs
        if self._failed_starts >= MAX_FAILED_STARTS + len(self._states):
            raise MuzzError(
                f"Workers keep ending before their first run ({reason}). Check that there is "
                "memory enough for them, or start fewer."
            )

    def _end_turn(self, state: _WorkerState) -> None:
        self._runs_promised -= state.turn.runs if state.turn else 0
        state.turn = None


def vary_seed(seed: int, occasion: str) -> int:
    """Derives a seed from `seed` and the name of an occasion, such as "worker 3"."""
    return random.Random(f"{seed} {occasion}").getrandbits(63)
