"""The command line and the environment that a variant is started with."""

import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from muzz.build.program import Variant
from muzz.executor.isolation.command import isolated
from muzz.executor.target import INPUT_MARK, Target

# Fatal signals are the runtime's to report, and symbols are looked up once, by us.
_SANITIZERS = (
    'symbolize=0:color=never:stack_trace_format="    #%n (%m+%o)":log_path=stderr'
    ":allocator_may_return_null=1:detect_leaks=0:use_sigaltstack=0:abort_on_error=0"
    ":handle_segv=0:handle_sigbus=0:handle_sigfpe=0:handle_sigill=0:handle_abort=0"
)
_ASAN = (
    f"{_SANITIZERS}:halt_on_error=1:print_legend=0:detect_odr_violation=0"
    ":quarantine_size_mb=64:malloc_context_size=16:max_uar_stack_size_log=17"
)
# Thread leaks, lock cycles and misuse are seen by the runtime, which has replaced those calls.
_TSAN = (
    f"{_SANITIZERS}:atexit_sleep_ms=0:history_size=4:report_thread_leaks=0:detect_deadlocks=0"
    ":report_mutex_bugs=0:report_destroy_locked=0:report_signal_unsafe=0:die_after_fork=0"
)
# Without this, Archer prints a warning in the midst of the program's output.
_FOR_ARCHER = ":ignore_noninstrumented_modules=1"


class Launch(NamedTuple):
    """How to start a process."""

    executable: str
    arguments: list[str]
    """The first is the name that it sees as its own."""
    environment: dict[str, str]
    directory: str | None
    descriptors: tuple[int, ...] = ()
    """Those that it inherits, beside the standard ones."""

    def under(self, tool: list[str]) -> "Launch":
        """The same, started by a tool such as a debugger."""
        return self._replace(
            executable=tool[0], arguments=[*tool, self.executable, *self.arguments[1:]]
        )

    def isolated(self, scratch: Path, channel: int = -1) -> "Launch":
        """The same, in namespaces. `channel` is as for `isolation.command.isolated`."""
        command = isolated(self.executable, self.arguments, scratch, channel)
        return self._replace(executable=command[0], arguments=command)

    def start(self, *descriptors: int, **options: Any) -> subprocess.Popen[bytes]:
        """Starts it, with further descriptors to inherit and further options for `Popen`."""
        return subprocess.Popen(
            self.arguments,
            executable=self.executable,
            env=self.environment,
            cwd=self.directory,
            pass_fds=(*self.descriptors, *descriptors),
            **options,
        )


def describe_launch(
    variant: Variant, name: Path, target: Target, input_path: Path, shared: int
) -> Launch:
    """The user's own ASAN_OPTIONS hold wherever we do not need an option ourselves."""
    path = INPUT_MARK if target.test else str(input_path)  # A test takes no input.
    arguments = [argument.replace(INPUT_MARK, path) for argument in target.arguments]
    ours = {
        "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:{_ASAN}",
        "TSAN_OPTIONS": _TSAN + _FOR_ARCHER * ("OMP_TOOL_LIBRARIES" in variant.environment),
        # Binding a symbol on first use would be done again in every run.
        "LD_BIND_NOW": "1",
        "MUZZ_SHARED": str(shared),
        "TMPDIR": str(input_path.parent),
    }
    environment = {**os.environ, **variant.environment, **dict(target.environment), **ours}
    return Launch(
        str(variant.executable), [str(name), *arguments], environment, target.directory, (shared,)
    )
