"""Workers in processes of their own, each at the end of an unnamed socket pair."""

import itertools
import os
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import TYPE_CHECKING, Any

from muzz.build.program import Program
from muzz.campaign.workers.messages import TURN_BYTES, ForJobs, Joined, Lost, Message, Turn
from muzz.errors import MuzzError

if TYPE_CHECKING:
    from muzz.campaign.cluster.bundle import Bundle

GRACE_SECONDS = 1.0
"""How long a worker gets to end its program and remove its files before it is killed."""


class WorkerProcess:
    """Starts `muzz.campaign.workers.worker` as a process, and exchanges messages with it."""

    def __init__(self, program: "Program | Bundle | ForJobs") -> None:
        self._connection, far = Pipe()
        # Without this, NumPy would start a thread for each core in every worker.
        ours = {} if "OPENBLAS_NUM_THREADS" in os.environ else {"OPENBLAS_NUM_THREADS": "1"}
        with far:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "muzz.campaign.workers.worker",
                    str(far.fileno()),
                    *ours,
                ],
                env=os.environ | ours,
                stdin=subprocess.PIPE,
                pass_fds=[far.fileno()],
                # Ctrl-C is for the coordinator, which then stops its workers in good order.
                start_new_session=True,
            )
        self.send(program)

    def fileno(self) -> int:
        """A descriptor that is readable when `receive` would not block."""
        return self._connection.fileno()

    def send(self, message: object) -> None:
        """Sends a message. If the process has died, the next `receive` reports that."""
        if isinstance(message, Turn):
            message.sent_at = time.monotonic()
        with suppress(ConnectionError):
            self._connection.send(message)

    def receive(self) -> Any:
        """A `TurnResult` or `Lost`. A worker on a cluster may also send a `Question`."""
        try:
            answer = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            status = self._process.returncode
            return Lost(f"signal {-status}" if status < 0 else f"exit status {status}")
        if isinstance(answer, MuzzError):
            raise answer
        return answer

    def hang_up(self) -> None:
        """Closes the connection, which tells the process to end."""
        self._connection.close()

    def close(self, seconds: float = GRACE_SECONDS) -> None:
        """Ends the process, by force if it has not ended after so many seconds."""
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        with self._process:
            self._process.kill()


class Processes:
    """The workers of `-j N`, each in a process of its own."""

    # Long enough that messages cost little, and short enough that workers soon share their finds.
    turn_seconds = 0.2
    turn_bytes = TURN_BYTES

    def __init__(self, program: Program | ForJobs, count: int) -> None:
        self._program = program
        self._count = count
        self._numbers = itertools.count()
        self._workers: dict[int, WorkerProcess] = {}
        self._busy: dict[WorkerProcess, int] = {}

    def send(self, worker: int, turn: Turn) -> None:
        """Starts a turn."""
        self._workers[worker].send(turn)
        self._busy[self._workers[worker]] = worker

    def receive(self, timeout: float, *, may_start: bool) -> list[tuple[int, Message]]:
        """Waits for the end of some turn, or replaces the workers that are missing."""
        news: list[tuple[int, Message]] = []
        while may_start and len(self._workers) < self._count:
            number = next(self._numbers)
            self._workers[number] = WorkerProcess(self._program)
            news.append((number, Joined()))
        if news:
            return news
        ready = wait([process.fileno() for process in self._busy], timeout)
        for process in [each for each in self._busy if each.fileno() in ready]:
            number = self._busy.pop(process)
            answer = process.receive()
            if isinstance(answer, Lost):
                del self._workers[number]
            news.append((number, answer))
        return news

    def close(self) -> None:
        """Ends every worker."""
        for process in self._workers.values():
            process.hang_up()
        end = time.monotonic() + GRACE_SECONDS
        for process in self._workers.values():
            process.close(end - time.monotonic())
