"""One worker: a search that is run in turns. Started as a module, it is a process of its own."""

import os
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection

import msgspec
import numpy as np

from muzz.build.program import Program
from muzz.campaign.events import Event, Found, Kept, Learned
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.loop.paper import PaperFuzzer
from muzz.campaign.workers.messages import TURN_BYTES, Joined, Message, Orders, Report
from muzz.errors import MuzzError
from muzz.executor.scratch import Scratch
from muzz.executor.target import Target
from muzz.runtime.protocol import PAIR

SURVEY_SECONDS = 1.0


class Worker:
    """Carries out orders."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._stack = ExitStack()
        self._surveyed = 0.0
        self._edges = 0
        self._tried: dict[int, bool] = {}

    def turn(self, orders: Orders) -> Report:
        """The search is the same however it is cut into turns of some `seconds`."""
        if orders.settings:
            loop = PaperFuzzer if orders.settings.mode else Fuzzer
            self._fuzzer = self._stack.enter_context(loop(self._program, orders.settings))
        fuzzer = self._fuzzer
        if orders.pairs:
            fuzzer.learn(orders.pairs)
        for finding in orders.findings:
            fuzzer.know(finding)
        for data, keep in orders.inputs:
            fuzzer.offer(data, keep=keep)
        events = fuzzer.finish() if orders.finish else self._search(orders)
        report = Report(
            events=events, totals=msgspec.structs.replace(fuzzer.totals), pending=fuzzer.pending
        )
        if orders.finish or time.monotonic() > self._surveyed + SURVEY_SECONDS:
            self._survey(report)
        return report

    def close(self) -> None:
        """Ends the program's processes."""
        self._stack.close()

    def _search(self, orders: Orders) -> list[Event]:
        fuzzer = self._fuzzer
        last_run = fuzzer.totals.runs + orders.runs
        deadline = time.monotonic() + orders.seconds
        events: list[Event] = []
        while fuzzer.totals.runs < last_run:
            news = fuzzer.advance(last_run - fuzzer.totals.runs)
            events += _with_pair_features(news)
            if time.monotonic() >= deadline or any(isinstance(each, Found) for each in news):
                break
        return events

    def _survey(self, report: Report) -> None:
        self._surveyed = time.monotonic()
        if report.totals.edges != self._edges:
            self._edges = report.totals.edges
            covered = np.frombuffer(self._fuzzer.edge_map(), np.uint8)
            report.edges = int.from_bytes(np.packbits(covered, bitorder="little").data, "little")
        sites = self._fuzzer.shared_sites()
        report.shared_sites = [each for each in sites if self._tried.get(each.site) != each.tried]
        self._tried.update(report.shared_sites)


def _with_pair_features(batch: list[Event]) -> list[Event]:
    """A mutant may have been kept for any of the pairs that were new in its batch."""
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
    """The crew of one worker, which runs in the coordinator's process."""

    # Each turn is a single batch, so that what is handed over when does not depend on the clock.
    turn_seconds = 0.0
    turn_bytes = TURN_BYTES

    def __init__(self, program: Program) -> None:
        self._worker = Worker(program)
        self._orders: Orders | None = None

    def send(self, worker: int, orders: Orders) -> None:
        """Notes the orders."""
        self._orders = orders

    def receive(self, timeout: float, *, hiring: bool) -> list[tuple[int, Message]]:
        """Carries them out."""
        return [(0, self._worker.turn(self._orders) if self._orders else Joined())]

    def close(self) -> None:
        """Ends the worker."""
        self._worker.close()


def serve(connection: Connection) -> None:
    """Takes a program and then orders, until told to finish or the other end goes away."""
    with ExitStack() as stack, suppress(EOFError, ConnectionError):
        try:
            program, target = _settle(connection, stack)
            with closing(Worker(program)) as worker:
                finished = False
                while not finished:
                    orders = connection.recv()
                    if orders.settings and target:
                        orders.settings = msgspec.structs.replace(orders.settings, target=target)
                    connection.send(worker.turn(orders))
                    finished = orders.finish
        except MuzzError as error:
            connection.send(error)


def _settle(connection: Connection, stack: ExitStack) -> tuple[Program, Target | None]:
    """The program, and how to start it here if that is not as on the coordinator's machine."""
    first = connection.recv()
    if isinstance(first, Program):
        return first, None
    from muzz.campaign.cluster.remote import RemoteHost
    from muzz.campaign.cluster.shipping import unpack
    from muzz.findings.symbols import symbolizer_host

    folder = stack.enter_context(closing(Scratch(in_memory=False))).path
    symbolizer_host.remote = RemoteHost(connection, folder)
    return unpack(first, folder)


def _end_with_parent() -> None:
    """Standard input closes when the parent ends, however it does. Janitors clear up after us."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    for variable in sys.argv[2:]:  # These were set for our imports, and are not for the program.
        del os.environ[variable]
    threading.Thread(target=_end_with_parent, daemon=True).start()
    serve(Connection(int(sys.argv[1])))
