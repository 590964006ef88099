"""How to start the program, and how much one run may take."""

import re

import msgspec

from muzz.frameworks import tap
from muzz.schedule.record import DEFAULT_STALL_NS, MemoryModel

INPUT_MARK = "@@"
MAX_INPUT_BYTES = 16 << 20
HANG_SECONDS = 25
"""A run whose state does not repeat is a hang only after this long, which is OSS-Fuzz's limit."""
MEGABYTE_COST = 500_000
"""About the nanoseconds that filling a megabyte of new memory takes, at two microseconds a page."""
# Another schedule, or a busy machine, can make the same work take several times as long.
_TIME_MARGIN = 5
_QUOTED_CHARACTERS = 100


class Test(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One test of `muzz test`, and the rules by which it passes. It takes no input."""

    name: str = ""
    entry: str = ""
    """The name that CTest or Meson has for it, or for the program of which it is one case."""
    build: str = ""
    """The build folder that lists `entry`."""
    case: tuple[str, ...] = ()
    """The framework's case that its arguments choose, if muzz added those."""
    must_fail: bool = False
    may_crash: bool = False
    """A fatal signal is one of the ways in which it may fail."""
    skip_status: int | None = None
    pass_patterns: tuple[str, ...] = ()
    """If there are any, one must match the output, and the exit status does not count."""
    fail_patterns: tuple[str, ...] = ()
    skip_patterns: tuple[str, ...] = ()
    speaks_tap: bool = False
    seconds: float | None = None
    """The build system's time limit."""

    @property
    def is_judged_by_output(self) -> bool:
        """Whether a run that exits with 0 can have failed."""
        return self.must_fail or self.speaks_tap or bool(self.pass_patterns or self.fail_patterns)

    def fault(self, status: int, output: str) -> str:
        """What is wrong with a run that has exited, by CTest's rules. Nothing if it passes."""
        fault = f"exits with status {status}" if status else ""
        if self.pass_patterns:
            passes = any(re.search(each, output) for each in self.pass_patterns)
            fault = "" if passes else "does not print what it has to"
        for pattern in self.fail_patterns:
            if match := re.search(pattern, output):
                fault = f"prints {match[0][:_QUOTED_CHARACTERS]!r}, which marks it as failed"
        if self.speaks_tap:
            fault = tap.fault(output) or fault
        if self.must_fail:
            return "" if fault else "passes, though it is expected to fail"
        return fault

    def skips(self, status: int, output: str) -> bool:
        """Whether a run that has exited says that it was skipped."""
        if self.speaks_tap and not status:
            return tap.is_skipped(output)
        return status == self.skip_status or any(re.search(p, output) for p in self.skip_patterns)


class Target(msgspec.Struct, frozen=True, kw_only=True):
    """A program's arguments, working folder and limits."""

    arguments: tuple[str, ...] = ()
    """Without the program's own name. `@@` stands for the input file."""
    directory: str | None = None
    """The working folder; by default ours. A run can read it, and never changes it."""
    extension: str = ""
    """Ends the input file's name, for programs that go by it."""
    timeout_ms: int = 1000
    memory_mb: int = 2048
    stall_ns: int = DEFAULT_STALL_NS
    # New fields go below, since the receipts of stored findings are made from the ones above.
    adapts_timeout: bool = False
    """The user gave no time limit, so a campaign raises it for slow starting inputs."""
    environment: tuple[tuple[str, str], ...] = ()
    """Variables to set, beside ours."""
    test: Test | None = None
    memory_model: MemoryModel = "c11"
    skips_sleeps: bool = False
    """Its threads work for as long as one of them sleeps, and it does not matter how much."""

    def allowing(self, seconds: float) -> "Target":
        """The same with a time limit that leaves ample room for runs that take `seconds`."""
        return msgspec.structs.replace(self, timeout_ms=max(self.timeout_ms, ample_ms(seconds)))


def ample_ms(seconds: float) -> int:
    """A time limit for runs that take about so long."""
    return round(seconds * 1000 * _TIME_MARGIN)
