"""Runs the uninstrumented variant under Helgrind, on threads that Valgrind schedules."""

import dataclasses
import os
import re
import shutil
from collections.abc import Iterator

from muzz.build.program import Program
from muzz.errors import MuzzError
from muzz.executor.executor import Executor
from muzz.executor.observation import Observation
from muzz.executor.process import Capture
from muzz.executor.target import Target
from muzz.schedule.record import Schedule

VARIANT = "helgrind"

# Our own runtime finds lock cycles. Full paths tell its frames from the program's.
_OPTIONS = (
    *("--tool=helgrind", "--quiet", "--track-lockorders=no", "--fair-sched=yes"),
    *("--fullpath-after=", "--run-libc-freeres=no", "--run-cxx-freeres=no", "--vgdb=no"),
    "--command-line-only=yes",
)
# A stack that begins in the runtime. An instruction that has no line is known by its function.
_IN_RUNTIME = re.compile(r".*(?:muzz/runtime/|: _*muzz_)")
_PREFIX = re.compile(r"^==\d+== ?", re.MULTILINE)
_STACK = r"(?:Locks held.*\n)?((?: +(?:at|by) 0x.*\n)+)"
_RACE = re.compile(
    r"Possible data race during (read|write) of size (\d+) at (0x[0-9A-F]+) by thread #(\d+)\n"
    rf"{_STACK}\nThis conflicts with a previous (read|write) of size (\d+) by thread #(\d+)\n"
    + _STACK
)


class HelgrindExecutor(Executor):
    """Its observations report races in ThreadSanitizer's form, so one reader serves both."""

    def __init__(self, program: Program, target: Target) -> None:
        valgrind = shutil.which("valgrind")
        if not valgrind:
            raise MuzzError("Helgrind is not installed. Run `sudo apt install valgrind`.")
        super().__init__(program, VARIANT, target)
        self._log = Capture()
        launch = self._launch.under([valgrind, *_OPTIONS, f"--log-fd={self._log.descriptor}"])
        self._launch = launch._replace(descriptors=(*launch.descriptors, self._log.descriptor))

    def close(self) -> None:
        """See `Executor.close`."""
        super().close()
        os.close(self._log.descriptor)

    def _observation(self, data: bytes, given: Schedule | None) -> Observation:
        log = self._log.take(1 << 30).decode(errors="replace")
        report = "".join(as_sanitizer_reports(log, str(self._executable)))
        return dataclasses.replace(super()._observation(data, given), report=report)


def as_sanitizer_reports(log: str, executable: str) -> Iterator[str]:
    """The races in Helgrind's log, but for those on the variables of muzz's own runtime."""
    for race in _RACE.findall(_PREFIX.sub("", log)):
        verb, size, address, thread, stack, old_verb, old_size, old_thread, old_stack = race
        if any(_IN_RUNTIME.match(each) for each in (stack, old_stack)):
            continue
        yield "WARNING: ThreadSanitizer: data race (seen by Helgrind)\n"
        for deed, number, frames in (
            (f"{verb} of size {size}", thread, stack),
            (f"Previous {old_verb} of size {old_size}", old_thread, old_stack),
        ):
            yield f"  {deed} at {address.lower()} by thread T{int(number) - 1}:\n"
            for depth, place in enumerate(re.findall(r"(?:at|by) (0x[0-9A-F]+)", frames)):
                yield f"    #{depth} ({executable}+{place.lower()})\n"
        yield "SUMMARY: Helgrind\n"
