"""`muzz run`: watch one run under the scheduler."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from muzz.cli import running, searching
from muzz.errors import MuzzError

EXAMPLES = """
muzz run -- ./server --self-test          # where does it stall?
muzz run -s 7 -i sample.png -- ./decoder @@
"""

# Ten times the search's limit: long enough for a slow run, and soon enough to show a stall.
TIMEOUT_MS = 10_000


def command(
    program: running.Command,
    file: Annotated[
        Path | None, Option("-i", "--input", metavar="FILE", help="The input.  [default: none]")
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            "-s",
            "--seed",
            metavar="SEED",
            help="Picks a random schedule and machine, and the calls that --inject fails. Without "
            "either option each thread runs for as long as it can.",
        ),
    ] = None,
    timeout: Annotated[
        str, Option("-t", "--timeout", metavar="MS", help="Stop the run after this long.")
    ] = str(TIMEOUT_MS),
    memory: running.Memory = None,
    extension: running.Extension = "",
    stall: running.Stall = None,
    model: running.Model = "c11",
    inject: searching.Inject = None,
) -> None:
    """Run a program once under the scheduler, and see how it ends.

    The program's own output comes first, and then what each thread was doing. Exit status: 0 if
    the program exits with 0, 1 if it fails, 3 if it had to be stopped, 2 for bad usage or set-up.
    """
    from contextlib import closing

    from muzz.build.program import prepare
    from muzz.executor.executor import Executor
    from muzz.executor.relay import Relay
    from muzz.findings.detect.diagnosis import diagnose
    from muzz.findings.symbols.code import Code
    from muzz.report.live.progress import progress
    from muzz.report.one_run import account
    from muzz.report.terminal import show
    from muzz.runtime.protocol import Outcome, RunFlag

    searching.check_range("-s", seed, 0, 2**64 - 1)
    plan = _plan(seed, searching.injected(inject))
    target, data = running.target_of(program, timeout, memory, extension, stall, model), _read(file)
    with progress(f"Preparing {Path(program[0]).name}") as tell:
        prepared = prepare(program[0], tell, program[1:])
        executor = Executor(prepared, "fast", target)
    # Nothing is known of which accesses race, so a random schedule may switch at any.
    flags = RunFlag.SURVIVORS | RunFlag.PATIENT | (0 if plan is None else RunFlag.ALL_POINTS)
    relay = Relay()
    with executor, closing(Code(prepared)) as code:
        executor.keep_output(relay.streams)
        began = time.perf_counter()
        seen = executor.observe(data, plan=plan, flags=flags)
        seconds = time.perf_counter() - began
        was_stopped = seen.outcome >= Outcome.TIMEOUT
        symptoms = [] if was_stopped else diagnose(seen, code)
        lines = list(account(seen, symptoms, code, seconds))
    show([[]] * (1 if relay.ends_a_line else 2) + lines, stderr=True)
    raise typer.Exit(3 if was_stopped else 1 if symptoms or seen.code else 0)


def _plan(seed: int | None, inject: tuple[str, ...]) -> Any:
    import numpy as np

    from muzz.schedule.machine import random_machines
    from muzz.schedule.plan import fail_at_random, random_plans

    if seed is None and not inject:
        return None
    rng = np.random.default_rng(seed or 0)
    plans = random_plans(rng, 1)
    plans["machine"] = random_machines(rng, 1)
    fail_at_random(rng, plans, inject)
    return plans[0]


def _read(file: Path | None) -> bytes:
    from muzz.executor.target import MAX_INPUT_BYTES

    if file is None:
        return b""
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_INPUT_BYTES + 1)  # The executor refuses that last byte.
    except OSError as error:
        raise MuzzError(f"-i {file} cannot be read: {error.strerror}. Name one file.") from error
