"""One `muzz test`, from listing the tests to the last save."""

import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from muzz.campaign.deadline import Deadlines, OutOfTime, until
from muzz.campaign.folder import layout
from muzz.campaign.folder.writer import Folder, check_usable
from muzz.campaign.interrupts import Interrupts
from muzz.campaign.settings import Settings
from muzz.campaign.suite.dispatch import Dispatcher
from muzz.campaign.suite.earlier import recheck_findings, take_over_findings
from muzz.campaign.suite.fixtures import fixtures_of
from muzz.campaign.suite.listing.cases import Lister, SuiteTest, Tell
from muzz.campaign.suite.listing.sources import entries_of
from muzz.campaign.suite.results import Listener, Results
from muzz.campaign.suite.rounds import Rounds, Workforce
from muzz.campaign.suite.worker import OwnWorker
from muzz.campaign.workers.coordinator import Limits
from muzz.campaign.workers.messages import ForJobs, Workers
from muzz.errors import MuzzError
from muzz.findings.kinds import DEFAULT_KINDS, KINDS
from muzz.search.compiled.library import EXPLORER, MUTATORS, build_libraries

Progress = Callable[[str], AbstractContextManager[Tell]]


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for. The target of `settings` gives only the limits of a run."""

    command: Sequence[str]
    out: Path
    settings: Settings
    limits: Limits
    """Its runs are for each test, and its seconds for all together."""
    wanted: re.Pattern[str]
    jobs: int = 1
    cluster: str | None = None


def run(request: Request, interrupts: Interrupts, progress: Progress, listener: Listener) -> None:
    """Searches each wanted test, and returns when the results are saved."""
    check_usable(request.out, None)
    entries = entries_of(request.command)
    with ExitStack() as stack:
        own = stack.enter_context(closing(OwnWorker()))
        workforce = _workforce(request, own, listener, interrupts, stack)
        with progress("Listing the tests") as tell:
            lister = Lister(request.settings.target, request.wanted, own.worker.observe)
            tests = lister.tests(entries, tell)
            _check_searchable(request, tests)
            build_libraries(MUTATORS, EXPLORER)
        if request.jobs > 1:
            own.close()
        deadlines = Deadlines.after(request.limits.seconds)
        folder = stack.enter_context(Folder(request.out, None, _state(request)))
        settings, limits = request.settings, request.limits
        try:
            with (
                closing(Results(folder, tests, listener, settings)) as results,
                progress(f"Searching {len(tests):,} of them") as tell,
                suppress(OutOfTime, KeyboardInterrupt),
                until(deadlines.waiting),
            ):
                interrupts.patient = True
                rounds = Rounds(workforce, results, settings, limits, deadlines)
                end = time.monotonic() + (math.inf if limits.seconds is None else limits.seconds)
                _search(tests, rounds, results, folder, end, tell, listener)
        except BrokenPipeError:
            raise  # Whoever read our output has gone.
        except OSError as error:
            raise folder.explain(error) from error


def _search(
    tests: list[SuiteTest],
    rounds: Rounds,
    results: Results,
    folder: Folder,
    end: float,
    tell: Tell,
    listener: Listener,
) -> None:
    """Tests that need the same fixtures are searched together, while those are set up."""
    outdated = take_over_findings(tests, folder, results)
    stages: dict[tuple[str, ...], list[SuiteTest]] = {}
    for test in tests:
        if test.program:
            fixtures = (*test.entry.setups, *test.entry.cleanups)
            stages.setdefault(tuple(each.name for each in fixtures), []).append(test)
    left = sum(map(len, stages.values()))
    # The largest comes last, and gets whatever time the others have left over.
    for stage in sorted(stages.values(), key=len):
        if rounds.stopping():
            return
        now = time.monotonic()
        with fixtures_of(stage[0].entry) as fault:
            if fault:
                for test in stage:
                    results.doubt(test, fault)
            else:
                recheck_findings({t: outdated[t] for t in stage}, folder, results, tell, listener)
                rounds.run(stage, now + (end - now) * len(stage) / left, tell)
        left -= len(stage)


def _workforce(
    request: Request, own: Workers, listener: Listener, interrupts: Interrupts, stack: ExitStack
) -> Workforce:
    if request.cluster is not None:
        from muzz.campaign.cluster.pool import connect
        from muzz.campaign.suite.cluster import SuiteCluster

        client = stack.enter_context(connect(request.cluster))
        cluster = stack.enter_context(closing(SuiteCluster(client, listener.notice)))
        return Workforce(Dispatcher(own, interrupts), Dispatcher(cluster, interrupts))
    if request.jobs > 1:
        from muzz.campaign.workers.processes import Processes

        own = stack.enter_context(closing(Processes(ForJobs(), request.jobs)))
    return Workforce(Dispatcher(own, interrupts))


def _check_searchable(request: Request, tests: list[SuiteTest]) -> None:
    named = request.command[0]
    if not tests:
        raise MuzzError(f"-R {request.wanted.pattern} matches no test of {named}. Correct it.")
    if not any(test.program for test in tests):
        first = next((test for test in tests if test.fault), tests[0])
        remedy = "" if first.fault else "Build their programs with CC=muzz-cc CXX=muzz-c++. "
        raise MuzzError(
            f"None of these tests of {named} can be searched. {remedy}"
            f"{first.name}: {first.fault or first.left_out}"
        )


def _state(request: Request) -> layout.State:
    settings = request.settings
    return layout.State(
        program=str(Path(request.command[0]).absolute()),
        digest="",
        target=replace(settings.target, arguments=tuple(request.command[1:])),
        suppressions=settings.suppressions,
        turned_off=[kind for kind in KINDS if kind in DEFAULT_KINDS - settings.detect],
        ignored=list(settings.ignored),
        seed=settings.seed,
        tests=[],
    )
