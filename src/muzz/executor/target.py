"""How to start the program, and how much one run may take."""

import msgspec

from muzz.schedule.record import DEFAULT_STALL_NS

INPUT_MARK = "@@"
MAX_INPUT_BYTES = 16 << 20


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
