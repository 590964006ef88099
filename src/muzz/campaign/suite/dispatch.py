"""Hands a list of jobs to workers, wherever those run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from muzz.build.program import Program
from muzz.campaign.events import Doubt, Totals
from muzz.campaign.interrupts import Interrupts
from muzz.campaign.suite.jobs import Job, JobResult
from muzz.campaign.suite.listing.cases import SuiteTest
from muzz.campaign.workers.coordinator import POLL_SECONDS
from muzz.campaign.workers.messages import Joined, Lost, Turn, Workers

_TRIES = 2
"""A worker may die by chance. A test that ends two of them would end a third."""

MakeJob = Callable[[SuiteTest, float], Job]
"""Takes a test, and the share of the time that is left which its job may have."""


class Dispatcher:
    """Keeps each worker with one program for as long as it can, since changing takes a start-up."""

    def __init__(self, workers: Workers, interrupts: Interrupts) -> None:
        self._workers, self._interrupts = workers, interrupts
        self._programs: dict[int, Program | None] = {}
        self._busy: dict[int, SuiteTest] = {}

    def run(
        self, tests: Iterable[SuiteTest], make_job: MakeJob, stopping: Callable[[], bool]
    ) -> Iterator[tuple[SuiteTest, JobResult]]:
        """Gives each test a job, and yields the results. Once `stopping`, it begins no more.

        A job can take minutes, so Ctrl-C does not wait for one.
        """
        waiting: dict[Program | None, deque[SuiteTest]] = {}
        for test in tests:
            waiting.setdefault(test.program, deque()).append(test)
        losses: list[SuiteTest] = []
        while self._busy or (waiting and not stopping()):
            for worker in self._programs.keys() - self._busy.keys():
                if waiting and not stopping():
                    self._begin(worker, waiting, make_job)
            may_start = bool(waiting) and not stopping()
            with self._interrupts.at_once():
                messages = self._workers.receive(POLL_SECONDS, may_start=may_start)
            for worker, message in messages:
                if isinstance(message, Joined):
                    self._programs[worker] = None
                elif isinstance(message, JobResult) and message.is_paused:
                    yield self._busy[worker], message
                    self._workers.send(worker, Turn(finish=stopping()))
                elif isinstance(message, JobResult):
                    yield self._busy.pop(worker), message
                elif isinstance(message, Lost):
                    del self._programs[worker]
                    if lost := self._busy.pop(worker, None):
                        losses.append(lost)
                        if losses.count(lost) < _TRIES:
                            waiting.setdefault(lost.program, deque()).append(lost)
                        else:
                            yield lost, _given_up(message.reason)

    def _begin(
        self, worker: int, waiting: dict[Program | None, deque[SuiteTest]], make_job: MakeJob
    ) -> None:
        program = self._programs[worker]
        if program not in waiting:
            in_use = set(self._programs.values())
            program = min(waiting, key=lambda each: each in in_use)
        share = len(self._programs) / sum(map(len, waiting.values()))
        test = self._busy[worker] = waiting[program].popleft()
        if not waiting[program]:
            del waiting[program]
        job = make_job(test, min(share, 1))
        self._programs[worker] = program
        self._workers.send(worker, job)


def _given_up(reason: str) -> JobResult:
    text = f"Its workers keep ending ({reason}). Check that there is memory enough, or start fewer."
    return JobResult(events=[Doubt(text, final=True)], totals=Totals())
