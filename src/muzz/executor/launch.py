"""The command line and the environment that a variant is started with."""

import os
from pathlib import Path
from typing import NamedTuple

from muzz.build.program import Variant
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


class Launch(NamedTuple):
    """How to start a variant."""

    command: list[str]
    environment: dict[str, str]
    directory: str | None


def describe_launch(variant: Variant, target: Target, input_path: Path, shared: str) -> Launch:
    """The user's own ASAN_OPTIONS hold wherever we do not need an option ourselves."""
    arguments = [argument.replace(INPUT_MARK, str(input_path)) for argument in target.arguments]
    ours = {
        "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:{_ASAN}",
        "TSAN_OPTIONS": _TSAN,
        # Binding a symbol on first use would be done again in every run.
        "LD_BIND_NOW": "1",
        "MUZZ_SHARED": shared,
        "TMPDIR": str(input_path.parent),
    }
    environment = {**os.environ, **variant.environment, **dict(target.environment), **ours}
    return Launch([str(variant.executable), *arguments], environment, target.directory)
