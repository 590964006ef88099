"""The workers of `--cluster`: a worker process for each thread of each Dask worker.

Dask only carries messages. A turn is one task, tied to the machine that holds the process. The
process lasts as long as the result of the task that started it, so Dask's own bookkeeping ends it
when the coordinator goes away.
"""

import asyncio
import itertools
import logging
import pickle
import queue
import time
import warnings
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from muzz.build.program import Program
from muzz.campaign.cluster.bundle import Bundle, pack
from muzz.campaign.cluster.remote import Answers, Question
from muzz.campaign.events import Found
from muzz.campaign.workers.messages import (
    TURN_BYTES,
    ForJobs,
    Joined,
    Lost,
    Message,
    Turn,
    TurnResult,
)
from muzz.campaign.workers.processes import WorkerProcess
from muzz.errors import MuzzError
from muzz.executor.target import Target
from muzz.findings.store import finding_of

CONNECT_SECONDS = 5
"""A scheduler that is up answers well within this, and a wrong address is reported soon."""
MEMBERS_SECONDS = 1.0
"""How often the scheduler is asked which workers it has."""
SHORTEST_TURN_SECONDS = 0.5
"""Longer than a local turn, since each one is a Dask task and crosses the network twice."""
# These two bound the load on the coordinator and on Dask's scheduler, whatever the cluster's size.
MOST_TURNS_A_SECOND = 64
MOST_BYTES_A_SECOND = 16 << 20


def connect(address: str) -> Any:
    """A Dask client. TLS is set up as Dask's own configuration says."""
    try:
        import distributed
    except ImportError:
        raise MuzzError(
            "--cluster needs Dask. Install muzz with its `cluster` extra: in its source folder, "
            "`pip install '.[cluster]'`."
        ) from None
    dask: Any = distributed
    # Dask logs lost connections with tracebacks. We get an exception too, and report that instead.
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")

    async def probe() -> None:
        """Tries the address first: a client that cannot connect is slow to fail, and noisy."""
        security = dask.Security().get_connection_args("client")
        await (await dask.comm.connect(address, CONNECT_SECONDS, **security)).close()

    try:
        asyncio.run(probe())
        return dask.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        raise MuzzError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. Give the address that "
            "`dask scheduler` printed; for tls://, configure Dask's distributed.comm.tls."
        ) from error


class ProcessHandle:
    """Lives on a Dask worker as the result of a task, and owns one of our worker processes."""

    def __init__(self, start: Bundle | ForJobs | None = None) -> None:
        self._process = WorkerProcess(start) if start else None
        self._exchanges = 0
        if self._process:
            weakref.finalize(self, self._process.close)

    def __reduce__(self) -> tuple[type["ProcessHandle"], tuple[()]]:
        """Dask moves results off a worker that retires. A process cannot move, so it is lost."""
        return ProcessHandle, ()

    def exchange(self, number: int, message: bytes) -> bytes:
        """Sends message `number` and returns the answer, pickled so that Dask skips them."""
        answer: object = Lost("Dask restarted or moved it")
        if self._process and number == self._exchanges:
            self._exchanges += 1
            self._process.send(pickle.loads(message))
            answer = self._process.receive()
        return pickle.dumps(answer)


@dataclass
class _RemoteWorker:
    """What the coordinator knows of one worker process on the cluster."""

    address: str
    handle: Any
    exchanges: int = 0
    task: Any = None
    has_searched: bool = False


class ClusterWorkers(ABC):
    """Follows Dask's workers as they join and leave. Each process is first sent `start`."""

    handle_type = ProcessHandle

    def __init__(self, client: Any, start: Bundle | ForJobs, notice: Callable[[str], None]) -> None:
        self._client = client
        self._notice = notice
        # As a task's result it is uploaded once, and outlasts the workers that hold it.
        self._start = client.submit(pickle.loads, pickle.dumps(start), pure=False)
        self._remotes: dict[int, _RemoteWorker] = {}
        self._numbers = itertools.count()
        self._unfit: set[str] = set()
        self._arrivals: queue.SimpleQueue[tuple[int, bytes | BaseException]] = queue.SimpleQueue()
        self._members_due = 0.0

    @property
    def turn_seconds(self) -> float:
        """Grows with the cluster, so that the load on us and on Dask's scheduler does not."""
        return max(SHORTEST_TURN_SECONDS, len(self._remotes) / MOST_TURNS_A_SECOND)

    @property
    def turn_bytes(self) -> int:
        """Each input goes to every worker, so a large cluster gets a burst of them bit by bit."""
        return min(TURN_BYTES, int(MOST_BYTES_A_SECOND * self.turn_seconds / len(self._remotes)))

    def send(self, worker: int, turn: Turn | bytes) -> None:
        """Starts a turn, or answers a question."""
        remote = self._remotes[worker]
        words = remote.handle, remote.exchanges, pickle.dumps(turn)
        remote.task = self._submit(remote.address, self.handle_type.exchange, *words)
        remote.exchanges += 1
        loop = self._client.loop.asyncio_loop
        asyncio.run_coroutine_threadsafe(self._collect(worker, remote.task), loop)

    def receive(self, timeout: float, *, may_start: bool) -> list[tuple[int, Message]]:
        """Waits for the end of some turn, or for a change among the workers."""
        if time.monotonic() >= self._members_due:
            self._members_due = time.monotonic() + MEMBERS_SECONDS
            if changes := self._follow_members(may_start):
                return changes
        with suppress(queue.Empty):
            worker, arrival = self._arrivals.get(timeout=timeout)
            if worker in self._remotes and (message := self._interpret(worker, arrival)):
                return [(worker, message)]
        return []

    def close(self) -> None:
        """Drops every `ProcessHandle`, upon which Dask ends the processes."""
        self._remotes.clear()

    @abstractmethod
    def answers_for(self, worker: int) -> Answers:
        """What answers a worker's questions about its program."""

    def _submit(self, address: str, function: Callable[..., object], *arguments: object) -> Any:
        with self._scheduler() as client:
            return client.submit(function, *arguments, workers=[address], pure=False)

    async def _collect(self, worker: int, task: Any) -> None:
        try:
            self._arrivals.put((worker, await task))
        except (Exception, asyncio.CancelledError) as error:
            self._arrivals.put((worker, error))

    def _interpret(self, worker: int, arrival: bytes | BaseException) -> Message | None:
        if isinstance(arrival, MuzzError | ImportError):
            return self._give_up_on(worker, arrival)
        answer = pickle.loads(arrival) if isinstance(arrival, bytes) else Lost(repr(arrival))
        if isinstance(answer, Question):
            self.send(worker, self.answers_for(worker).answer(answer))
            return None
        if isinstance(answer, TurnResult):
            self._remotes[worker].has_searched = True
            return answer
        return self._remove(worker, answer.reason)

    def _give_up_on(self, worker: int, error: Exception) -> Lost:
        """Leaves out a machine that cannot search. Raises if no other machine has searched."""
        address = self._remotes[worker].address
        reason = str(error)
        if isinstance(error, ImportError):
            reason = f"{reason}. Install muzz on Dask's scheduler and on each of its workers."
        self._unfit.add(address)
        if not any(s.has_searched and s.address not in self._unfit for s in self._remotes.values()):
            raise MuzzError(reason)
        return self._remove(worker, f"{address} is left out: {reason}")

    def _remove(self, worker: int, reason: str) -> Lost:
        remote = self._remotes.pop(worker)
        with self._scheduler() as client:
            client.cancel([each for each in (remote.handle, remote.task) if each is not None])
        return Lost(reason)

    def _follow_members(self, may_start: bool) -> list[tuple[int, Message]]:
        with self._scheduler() as client:
            threads: dict[str, int] = client.nthreads()
        gone = {
            n: remote.address
            for n, remote in self._remotes.items()
            if remote.address not in threads
        }
        changes: list[tuple[int, Message]] = [
            (number, self._remove(number, f"{address} left")) for number, address in gone.items()
        ]
        vacant = Counter(threads) - Counter(remote.address for remote in self._remotes.values())
        for address in vacant.elements() if may_start else ():
            if address not in self._unfit:
                number = next(self._numbers)
                self._remotes[number] = _RemoteWorker(
                    address, self._submit(address, self.handle_type, self._start)
                )
                changes.append((number, Joined()))
        if may_start and not self._remotes:
            self._notice("The cluster has no workers. Waiting for one to join.")
        return changes

    @contextmanager
    def _scheduler(self) -> Iterator[Any]:
        """Turns the many kinds of exception that mean a lost scheduler into one `MuzzError`."""
        gone = MuzzError(
            "The Dask scheduler is gone. Start it again and run the same command: the campaign "
            "resumes, and nothing that was reported is lost."
        )
        if self._client.status != "running":
            raise gone
        try:
            yield self._client
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise gone from error
            raise


class Cluster(ClusterWorkers):
    """The workers of `muzz fuzz --cluster`, which all search one program."""

    def __init__(
        self,
        client: Any,
        program: Program,
        variants: tuple[str, ...],
        target: Target,
        notice: Callable[[str], None],
    ) -> None:
        bundle, bundled = pack(program, variants, target)
        self._target = target
        self._answers = Answers(program, bundled)
        super().__init__(client, bundle, notice)

    def answers_for(self, worker: int) -> Answers:
        """Those for the one program."""
        return self._answers

    def receive(self, timeout: float, *, may_start: bool) -> list[tuple[int, Message]]:
        """See `ClusterWorkers`."""
        messages = super().receive(timeout, may_start=may_start)
        for _, result in messages:
            if isinstance(result, TurnResult):
                result.events = [
                    self._with_local_paths(e) if isinstance(e, Found) else e for e in result.events
                ]
        return messages

    def close(self) -> None:
        """Ends the workers and the symbolizer."""
        super().close()
        self._answers.close()

    def _with_local_paths(self, found: Found) -> Found:
        """The failure with the user's arguments and folder in place of the worker's copies."""
        finding = finding_of(found.finding)
        target = msgspec.structs.replace(
            finding.origin.target,
            arguments=self._target.arguments,
            directory=self._target.directory,
        )
        return found.changed(origin=msgspec.structs.replace(finding.origin, target=target))
