"""One started variant: its server, the pipes to it, and the watch on a run that takes too long."""

import contextlib
import ctypes
import fcntl
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from muzz.errors import MuzzError
from muzz.executor.isolation.command import PROGRAM_ID
from muzz.executor.launch import Launch
from muzz.executor.scratch import Scratch
from muzz.executor.shared import SharedBlock
from muzz.runtime.protocol import Limit, Outcome, Threading

# Start-up may load a model or fill large tables, so it gets far longer than a run.
STARTUP_SECONDS = 60
# How often a batch is looked at. Most runs end sooner, and are never watched.
_TICK_MS = 10
# How long a run that was told to stop has for recording its stacks, before it is killed.
_GRACE_SECONDS = 2
_WITH_SHADOW = 9 / 8
"""Checking memory takes a byte for every eight, which is not held against the program."""
# The race detector takes 2.5 bytes for each that threads touch, and a little for its clocks.
_RACE_SHADOW = 3
_OWN_BYTES = 64 << 20
"""About what a worker has of the shared block and of the runtime's tables."""
MOST_OUTPUT_BYTES = 256 << 20
"""As much as a run may write to files."""
_ADDR_NO_RANDOMIZE = 0x40000
_QUERY = 0xFFFFFFFF
_libc = ctypes.CDLL(None)


@contextlib.contextmanager
def fixed_addresses() -> Iterator[None]:
    """Children started inside have no address randomisation, where the system allows that."""
    before = _libc.personality(ctypes.c_ulong(_QUERY))
    _libc.personality(ctypes.c_ulong(before | _ADDR_NO_RANDOMIZE))
    try:
        yield
    finally:
        _libc.personality(ctypes.c_ulong(before))


class Capture:
    """What a program writes to a descriptor."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("muzz-output")
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_APPEND)

    def take(self, most: int = MOST_OUTPUT_BYTES) -> bytes:
        """What has been written since the last time."""
        size = os.fstat(self.descriptor).st_size
        if not size:
            return b""
        content = os.pread(self.descriptor, min(size, most), 0)
        os.ftruncate(self.descriptor, 0)
        return content


class Streams(NamedTuple):
    """How a program's output is captured."""

    apart: bool = False
    """Its standard error has a capture of its own."""
    watcher: Callable[["Process"], None] = lambda _: None
    """Called now and then during a run, and at its end."""


class Process:
    """The server and its workers. Ending one process group ends them all."""

    def __init__(
        self, launch: Launch, name: str, block: SharedBlock, scratch: Scratch, streams: Streams
    ) -> None:
        self.output, self.report = Capture(), Capture()
        self.errors = Capture() if streams.apart else self.output
        self._watcher = streams.watcher
        self.longest_seconds = 0.0
        self.current_seconds = 0.0
        """How long the run that is under way has taken."""
        self._is_scheduled = block["setup"]["threading"] != Threading.KERNEL
        self._name = name
        self._control: Any = block["control"]
        self._scratch = scratch
        self._is_isolated = bool(block["setup"]["isolated"])
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        os.set_blocking(self._commands, False)
        inherited = (commands, replies, self.report.descriptor)
        block["setup"]["descriptors"][:3] = inherited
        try:
            with fixed_addresses():
                self._server = launch.start(
                    *inherited,
                    stdin=subprocess.DEVNULL,
                    stdout=self.output.descriptor,
                    stderr=self.errors.descriptor,
                    start_new_session=True,
                )
        finally:
            os.close(commands)
            os.close(replies)
        self.pid = self._server.pid
        scratch.watch(self.pid)
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)

    def serve(self, seconds: float, memory_bytes: int) -> bool:
        """Waits for the batch, and ends any run that passes a limit. False if the server died."""
        self._control["serving"] = True
        self.longest_seconds = 0.0
        # A full pipe wakes the worker as well as one more byte would.
        with contextlib.suppress(BrokenPipeError, BlockingIOError):
            os.write(self._commands, b"\0")
        while True:
            self.current_seconds = 0.0
            woken = self._poll.poll(_TICK_MS)
            gone = woken and not os.read(self._replies, 64)
            if not self._control["serving"]:
                self._watcher(self)
                return True
            if gone:
                return False
            if woken:
                continue
            if self._control["running"]:
                self._watch_run(seconds, memory_bytes)
            else:
                self._watch_startup()

    def close(self) -> int:
        """Ends every process, and returns the server's exit status."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._scratch.watch(None)
        status = self._server.wait()
        # A dying worker may still write to the shared block. The pipe closes once it is gone.
        while self._poll.poll(_GRACE_SECONDS * 1000) and os.read(self._replies, 1):
            pass
        for descriptor in (self._commands, self._replies):
            os.close(descriptor)
        for capture in {self.output, self.errors, self.report}:
            os.close(capture.descriptor)
        return status

    def maps(self) -> bytes:
        """The server's /proc/PID/maps, with paths as they are outside any namespaces."""
        maps = Path(f"/proc/{self._outer_id(0)}/maps").read_bytes()
        # The root of an isolated program is mounted on the scratch folder.
        root = os.fsencode(self._scratch.path.resolve())
        return maps.replace(b" " + root + b"/", b" /") if self._is_isolated else maps

    def _outer_id(self, inner: int, owner: psutil.Process | None = None) -> int:
        """Our id for the process or thread that the program knows as `inner`. 0 is the server.

        Without a thread's `owner`, that takes a look at every process.
        """
        if not self._is_isolated:
            return inner or self.pid
        for process in [owner] if owner else psutil.Process(self.pid).children(recursive=True):
            with contextlib.suppress(OSError):
                for task in Path(f"/proc/{process.pid}/task").iterdir():
                    ids = re.findall(rb"^NSpid:.*\t(\d+)$", (task / "status").read_bytes(), re.M)
                    if int(ids[0]) == (inner or PROGRAM_ID):
                        return int(task.name)
        raise psutil.NoSuchProcess(inner)

    def _ticks(self) -> Iterator[float]:
        """Yields the seconds elapsed at each tick, until the batch moves on to another run.

        To copy a large opening counts as moving on, since that time is not the program's.
        """
        control, began = self._control, time.monotonic()
        state = control[["next", "running", "serving", "copied_bytes"]]
        before = state.item()
        while not self._poll.poll(_TICK_MS) and state.item() == before and control["serving"]:
            self._watcher(self)
            yield time.monotonic() - began

    def _watch_startup(self) -> None:
        for elapsed in self._ticks():
            if elapsed > STARTUP_SECONDS:
                raise MuzzError(
                    f"{self._name} was still starting up after {STARTUP_SECONDS} s. Its "
                    "constructors and LLVMFuzzerInitialize have to return."
                )

    def _watch_run(self, seconds: float, memory_bytes: int) -> None:
        """On a busy machine a run waits for a processor, and that time is not held against it."""
        worker, first_used, elapsed = None, 0.0, 0.0
        with contextlib.suppress(psutil.NoSuchProcess):
            for elapsed in self._ticks():
                self.current_seconds = elapsed
                if not worker:
                    worker = psutil.Process(self._outer_id(int(self._control["worker"])))
                    first_used = sum(worker.cpu_times()[:2])
                detector = min(int(self._control["detector_bytes"]), _RACE_SHADOW * memory_bytes)
                ours = detector + int(self._control["copied_bytes"]) + _OWN_BYTES
                if worker.memory_info().rss > memory_bytes * _WITH_SHADOW + ours:
                    self._control["message"] = f"more than {memory_bytes >> 20} MB".encode()
                    return self._end_run(worker, Outcome.OUT_OF_MEMORY)
                if elapsed > seconds:
                    used = sum(worker.cpu_times()[:2]) - first_used
                    if used > seconds or used < elapsed / 50 or elapsed > 10 * seconds:
                        return self._end_run(worker, Outcome.TIMEOUT)
                if self._is_scheduled:
                    self._signal(worker)  # The runtime then looks for a spin in a library.
        self.longest_seconds = max(self.longest_seconds, elapsed)
        return None

    def _signal(self, worker: psutil.Process) -> None:
        thread = self._outer_id(int(self._control["thread"]), worker)
        _libc.tgkill(worker.pid, thread, Limit.STOP_SIGNAL)

    def _end_run(self, worker: psutil.Process, reason: int) -> None:
        """Asks the run to end and say where it is, and kills it if it does not."""
        self._control["stop_reason"] = reason
        self._signal(worker)
        most = worker.memory_info().rss + _OWN_BYTES
        for elapsed in self._ticks():
            if elapsed > _GRACE_SECONDS or worker.memory_info().rss > most:
                worker.kill()
