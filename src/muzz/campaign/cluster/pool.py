"""The crew of `--cluster`: a worker process for each thread of each Dask worker.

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
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from muzz.build.program import Program
from muzz.campaign.cluster.remote import Answers, Question
from muzz.campaign.cluster.shipping import Shipment, pack
from muzz.campaign.events import Found
from muzz.campaign.workers.messages import TURN_BYTES, Joined, Lost, Message, Orders, Report
from muzz.campaign.workers.processes import WorkerProcess
from muzz.errors import MuzzError
from muzz.executor.target import Target
from muzz.findings.store import finding_of

CONNECT_SECONDS = 5
ROSTER_SECONDS = 1.0
SHORTEST_TURN_SECONDS = 0.5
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
    # Whatever it would log of lost connections, with tracebacks, reaches us as an exception too.
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")

    async def knock() -> None:
        """A client that has failed to connect takes long to give up, and prints a traceback."""
        security = dask.Security().get_connection_args("client")
        await (await dask.comm.connect(address, CONNECT_SECONDS, **security)).close()

    try:
        asyncio.run(knock())
        return dask.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        raise MuzzError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. Give the address that "
            "`dask scheduler` printed; for tls://, configure Dask's distributed.comm.tls."
        ) from error


class Desk:
    """Stays on a Dask worker, and holds one of our worker processes."""

    def __init__(self, shipment: Shipment | None = None) -> None:
        self._process = WorkerProcess(shipment) if shipment else None
        self._exchanges = 0
        if self._process:
            weakref.finalize(self, self._process.close)

    def __reduce__(self) -> tuple[type["Desk"], tuple[()]]:
        """Dask moves results off a worker that retires. A process cannot go along."""
        return Desk, ()

    def exchange(self, number: int, message: bytes) -> bytes:
        """Messages are pickled by us, or Dask would search them for its own objects."""
        answer: object = Lost("Dask restarted or moved it")
        if self._process and number == self._exchanges:
            self._exchanges += 1
            self._process.send(pickle.loads(message))
            answer = self._process.receive()
        return pickle.dumps(answer)


@dataclass
class _Seat:
    address: str
    desk: Any
    exchanges: int = 0
    task: Any = None
    has_searched: bool = False


class Cluster:
    """Follows Dask's workers as they join and leave."""

    desk_type = Desk

    def __init__(
        self,
        client: Any,
        program: Program,
        variants: tuple[str, ...],
        target: Target,
        notice: Callable[[str], None],
    ) -> None:
        self._client = client
        self._target = target
        self._notice = notice
        shipment, shipped = pack(program, variants, target)
        self._answers = Answers(program, shipped)
        # As a task's result it is uploaded once, and outlasts the workers that hold it.
        self._shipment = client.submit(pickle.loads, pickle.dumps(shipment), pure=False)
        self._seats: dict[int, _Seat] = {}
        self._numbers = itertools.count()
        self._unfit: set[str] = set()
        self._arrivals: queue.SimpleQueue[tuple[int, bytes | BaseException]] = queue.SimpleQueue()
        self._roster_due = 0.0

    @property
    def turn_seconds(self) -> float:
        """Grows with the cluster, so that the load on us and on Dask's scheduler does not."""
        return max(SHORTEST_TURN_SECONDS, len(self._seats) / MOST_TURNS_A_SECOND)

    @property
    def turn_bytes(self) -> int:
        """Each input goes to every worker, so a large cluster gets a burst of them bit by bit."""
        return min(TURN_BYTES, int(MOST_BYTES_A_SECOND * self.turn_seconds / len(self._seats)))

    def send(self, worker: int, orders: Orders | bytes) -> None:
        """Starts a turn, or answers a question."""
        seat = self._seats[worker]
        words = seat.desk, seat.exchanges, pickle.dumps(orders)
        seat.task = self._submit(seat.address, self.desk_type.exchange, *words)
        seat.exchanges += 1
        loop = self._client.loop.asyncio_loop
        asyncio.run_coroutine_threadsafe(self._collect(worker, seat.task), loop)

    def receive(self, timeout: float, *, hiring: bool) -> list[tuple[int, Message]]:
        """Waits for the end of some turn, or for a change among the workers."""
        if time.monotonic() >= self._roster_due:
            self._roster_due = time.monotonic() + ROSTER_SECONDS
            if changes := self._follow_roster(hiring):
                return changes
        with suppress(queue.Empty):
            worker, arrival = self._arrivals.get(timeout=timeout)
            if worker in self._seats and (message := self._interpret(worker, arrival)):
                return [(worker, message)]
        return []

    def close(self) -> None:
        """Lets go of every desk."""
        self._seats.clear()
        self._answers.close()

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
            self.send(worker, self._answers.answer(answer))
            return None
        if isinstance(answer, Report):
            self._seats[worker].has_searched = True
            answer.events = [self._at_home(e) if isinstance(e, Found) else e for e in answer.events]
            return answer
        return self._dismiss(worker, answer.reason)

    def _at_home(self, found: Found) -> Found:
        """With the user's own arguments and working folder, in place of the worker's copies."""
        finding = finding_of(found.finding)
        target = msgspec.structs.replace(
            finding.origin.target,
            arguments=self._target.arguments,
            directory=self._target.directory,
        )
        return found.changed(origin=msgspec.structs.replace(finding.origin, target=target))

    def _give_up_on(self, worker: int, error: Exception) -> Lost:
        """One machine that cannot search does not end a campaign that others carry on."""
        address = self._seats[worker].address
        reason = str(error)
        if isinstance(error, ImportError):
            reason = f"{reason}. Install muzz on Dask's scheduler and on each of its workers."
        self._unfit.add(address)
        if not any(s.has_searched and s.address not in self._unfit for s in self._seats.values()):
            raise MuzzError(reason)
        return self._dismiss(worker, f"{address} is left out: {reason}")

    def _dismiss(self, worker: int, reason: str) -> Lost:
        seat = self._seats.pop(worker)
        with self._scheduler() as client:
            client.cancel([each for each in (seat.desk, seat.task) if each is not None])
        return Lost(reason)

    def _follow_roster(self, hiring: bool) -> list[tuple[int, Message]]:
        with self._scheduler() as client:
            roster: dict[str, int] = client.nthreads()
        gone = {n: seat.address for n, seat in self._seats.items() if seat.address not in roster}
        changes: list[tuple[int, Message]] = [
            (number, self._dismiss(number, f"{address} left")) for number, address in gone.items()
        ]
        vacant = Counter(roster) - Counter(seat.address for seat in self._seats.values())
        for address in vacant.elements() if hiring else ():
            if address not in self._unfit:
                number = next(self._numbers)
                self._seats[number] = _Seat(
                    address, self._submit(address, self.desk_type, self._shipment)
                )
                changes.append((number, Joined()))
        if hiring and not self._seats:
            self._notice("The cluster has no workers. Waiting for one to join.")
        return changes

    @contextmanager
    def _scheduler(self) -> Iterator[Any]:
        """Dask reports a lost scheduler through exceptions of many unrelated types."""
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
