"""The workers of `muzz test --cluster`, which are sent each program with their first job in it."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.cluster.bundle import Bundle, pack
from muzz.campaign.cluster.pool import ClusterWorkers
from muzz.campaign.cluster.remote import Answers
from muzz.campaign.suite.jobs import Job
from muzz.campaign.workers.messages import ForJobs, Turn
from muzz.executor.target import Target


class SuiteCluster(ClusterWorkers):
    """A test's files are not sent. One that needs them is searched on the coordinator's machine."""

    def __init__(self, client: Any, notice: Callable[[str], None]) -> None:
        super().__init__(client, ForJobs(), notice)
        self._packed: dict[Program, tuple[Bundle, Answers]] = {}
        self._programs: dict[int, Program] = {}

    def send(self, worker: int, turn: Turn | bytes) -> None:
        """Starts a job, or answers a question."""
        if isinstance(turn, Job) and isinstance(program := turn.program, Program):
            if program not in self._packed:
                bundle, files = pack(program, ("fast",), Target())
                self._packed[program] = bundle, Answers(program, files)
            is_there = self._programs.get(worker) is program
            self._programs[worker] = program
            turn = replace(turn, program=None if is_there else self._packed[program][0])
        super().send(worker, turn)

    def answers_for(self, worker: int) -> Answers:
        """Those for the program of the worker's job."""
        return self._packed[self._programs[worker]][1]

    def close(self) -> None:
        """Ends the workers and the symbolizers."""
        super().close()
        for _, answers in self._packed.values():
            answers.close()
