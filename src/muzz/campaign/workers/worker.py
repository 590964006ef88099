"""One worker: a search that is run in turns. Started as a module, it is a process of its own."""

import os
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from muzz.build.program import Program
from muzz.campaign.deadline import OutOfTime, until
from muzz.campaign.events import Doubt, Event, Found, Kept, Learned
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.loop.paper import PaperFuzzer
from muzz.campaign.workers.messages import TURN_BYTES, ForJobs, Joined, Message, Turn, TurnResult
from muzz.errors import MuzzError
from muzz.executor.scratch import Scratch
from muzz.executor.target import Target
from muzz.runtime.protocol import PAIR

if TYPE_CHECKING:
    from muzz.campaign.cluster.bundle import Bundle

COVERAGE_SECONDS = 1.0
"""How often a worker sends its coverage, which takes a pass over every edge and site."""


class Worker:
    """Runs one search, a turn at a time."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._stack = ExitStack()
        self._coverage_sent = 0.0
        self._edges = b""
        self._tried: dict[int, bool] = {}

    def run_turn(self, turn: Turn) -> TurnResult:
        """Runs a turn. Where one turn ends and the next begins does not affect the search."""
        deadline = (turn.sent_at or time.monotonic()) + turn.seconds_left
        if turn.settings:
            loop = PaperFuzzer if turn.settings.mode else Fuzzer
            self._fuzzer = self._stack.enter_context(loop(self._program, turn.settings))
        fuzzer = self._fuzzer
        if turn.pairs:
            fuzzer.learn(turn.pairs)
        for finding in turn.findings:
            fuzzer.know(finding)
        for data in turn.starting:
            fuzzer.start_from(data)
        for data, keep in turn.inputs:
            fuzzer.offer(data, keep=keep)
        events: list[Event] = []
        last = turn.finish
        try:
            with until(deadline):
                if turn.finish:
                    fuzzer.finish()
                else:
                    self._search(turn, events)
        except (OutOfTime, KeyboardInterrupt):
            last = True
        if last:
            events += fuzzer.last_events()
        result = TurnResult(
            events=events, totals=fuzzer.totals.copy(), last=last, pending=fuzzer.pending
        )
        result.task, result.reads_input = turn.task, fuzzer.reads_input
        if last or time.monotonic() > self._coverage_sent + COVERAGE_SECONDS:
            self._add_coverage(result)
        return result

    def close(self) -> None:
        """Ends the program's processes."""
        self._stack.close()

    def _search(self, turn: Turn, events: list[Event]) -> None:
        """Adds to `events` as it goes, so that they outlast a deadline."""
        fuzzer = self._fuzzer
        last_run = fuzzer.totals.runs + turn.runs
        end = time.monotonic() + turn.seconds
        while fuzzer.totals.runs < last_run:
            news = fuzzer.advance(last_run - fuzzer.totals.runs, turn.task)
            events += _with_pair_features(news)
            if time.monotonic() >= end or any(isinstance(each, Found | Doubt) for each in news):
                break
            if turn.task and not turn.task.has_work:
                break

    def _add_coverage(self, result: TurnResult) -> None:
        self._coverage_sent = time.monotonic()
        if (edges := self._fuzzer.edge_map()) != self._edges:
            result.edges = self._edges = edges
        sites = self._fuzzer.shared_sites()
        result.shared_sites = [each for each in sites if self._tried.get(each.site) != each.tried]
        self._tried.update(result.shared_sites)


def _with_pair_features(batch: list[Event]) -> list[Event]:
    """Adds a batch's new pairs to the features of its mutants, as any of them may be the cause."""
    if not (learned := b"".join(each.pairs for each in batch if isinstance(each, Learned))):
        return batch
    pairs = np.frombuffer(learned, PAIR)
    kind, first, second = (pairs[name].astype(np.int64) for name in ("kind", "first", "second"))
    # Site numbers have fewer than 24 bits, and the features of edges lie below all of these.
    features = ((kind + 1) << 48 | first << 24 | second).tobytes()
    return [
        msgspec.structs.replace(each, features=each.features + features)
        if isinstance(each, Kept) and not each.offered and not each.variable
        else each
        for each in batch
    ]


class OwnProcess:
    """A single worker, which runs in the coordinator's process."""

    # Each turn is a single batch, so that the clock has no say in when an input is handed over.
    turn_seconds = 0.0
    turn_bytes = TURN_BYTES

    def __init__(self, program: Program) -> None:
        self._worker = Worker(program)
        self._turn: Turn | None = None

    def send(self, worker: int, turn: Turn) -> None:
        """Keeps the turn for `receive` to run."""
        self._turn = turn

    def receive(self, timeout: float, *, may_start: bool) -> list[tuple[int, Message]]:
        """Runs the turn that was sent last."""
        return [(0, self._worker.run_turn(self._turn) if self._turn else Joined())]

    def close(self) -> None:
        """Ends the worker."""
        self._worker.close()


def serve(connection: Connection) -> None:
    """Receives a program and then runs turns, until the last one or until the connection ends."""
    with ExitStack() as stack, suppress(EOFError, ConnectionError):
        try:
            first = connection.recv()
            if isinstance(first, ForJobs):
                from muzz.campaign.suite.worker import serve_jobs

                return serve_jobs(connection)
            program, target = install(first, connection, stack)
            with closing(Worker(program)) as worker:
                finished = False
                while not finished:
                    turn = connection.recv()
                    if turn.settings and target:
                        turn.settings = msgspec.structs.replace(turn.settings, target=target)
                    result = worker.run_turn(turn)
                    connection.send(result)
                    finished = result.last
        except MuzzError as error:
            connection.send(error)


def install(
    sent: "Program | Bundle", connection: Connection | None, stack: ExitStack
) -> tuple[Program, Target | None]:
    """The program that was sent. For a bundle, also its target with this machine's paths."""
    if isinstance(sent, Program):
        return sent, None
    assert connection
    from muzz.campaign.cluster.bundle import unpack
    from muzz.campaign.cluster.remote import RemoteHost
    from muzz.findings.symbols import symbolizer_host

    folder = stack.enter_context(closing(Scratch(in_memory=False))).path
    symbolizer_host.remote = RemoteHost(connection, folder)
    return unpack(sent, folder)


def _end_with_parent() -> None:
    """Exits when standard input closes, which happens however the parent ends."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    for variable in sys.argv[2:]:  # These were set for our imports, and are not for the program.
        del os.environ[variable]
    threading.Thread(target=_end_with_parent, daemon=True).start()
    serve(Connection(int(sys.argv[1])))
