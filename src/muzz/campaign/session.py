"""One `muzz fuzz`, from checking the request to the last save."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import msgspec

from muzz.build.binary.images import find_program
from muzz.build.program import Program, prepare
from muzz.build.variants import SCHEDULED
from muzz.campaign.afl.neighbours import Neighbours
from muzz.campaign.afl.view import AflView
from muzz.campaign.deadline import Deadlines, OutOfTime, until
from muzz.campaign.earlier import note_damage, shrink_left_over, take_up_failures
from muzz.campaign.folder import layout
from muzz.campaign.folder.writer import Folder, check_same_command, check_usable
from muzz.campaign.interrupts import Interrupts
from muzz.campaign.settings import Settings
from muzz.campaign.workers.coordinator import Coordinator, Limits, vary_seed
from muzz.campaign.workers.messages import Workers
from muzz.campaign.workers.proving import Proving, may_exhaust
from muzz.campaign.workers.recorder import Listener, Recorder
from muzz.campaign.workers.worker import OwnProcess
from muzz.errors import MuzzError
from muzz.executor.target import INPUT_MARK, MAX_INPUT_BYTES
from muzz.findings.kinds import DEFAULT_KINDS, KINDS
from muzz.findings.model import Finding
from muzz.search.compiled.library import EXPLORER, MUTATORS, build_library
from muzz.search.inputs.seeds import load_seeds

Tell = Callable[[str], None]
Progress = Callable[[str], AbstractContextManager[Tell]]
"""Shows the progress of a long step. It takes a title, and yields a function to update it."""


class Screen(Listener, AbstractContextManager[Any], Protocol):
    """A listener that is also a context manager, entered for as long as the search lasts."""

    def known(self, findings: Iterable[Finding]) -> None:
        """Receives the findings of earlier sessions."""

    def busy(self, title: str) -> AbstractContextManager[object]:
        """Keeps a terminal moving during a step that is too minor for a log."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked for."""

    program: str
    out: Path
    settings: Settings
    limits: Limits
    inputs: Sequence[Path] = ()
    foreign: Sequence[Path] = ()
    name: str | None = None
    main: bool = False
    jobs: int = 1
    cluster: str | None = None

    @property
    def variants(self) -> tuple[str, ...]:
        """The variants to build ahead. The search cannot start without the first."""
        own = self.settings.mode or "fast"
        if self.cluster is not None:  # There none can be built when it is first needed.
            return tuple(dict.fromkeys((own, *SCHEDULED)))
        has_input = self.inputs or any(
            INPUT_MARK in each for each in self.settings.target.arguments
        )
        return (own, "compare") if has_input else (own,)


def run(request: Request, interrupts: Interrupts, progress: Progress, screen: Screen) -> None:
    """Starts or resumes a campaign, and returns when it has stopped and is saved."""
    _check_folders(request)
    most = request.settings.max_length
    with screen.busy("Reading the starting inputs"):
        seeds = [load_seeds(each, most, out=request.out) for each in request.inputs]
    with ExitStack() as stack:
        client = None
        if request.cluster is not None:
            from muzz.campaign.cluster.pool import connect

            client = stack.enter_context(connect(request.cluster))
        with progress(f"Preparing {Path(request.program).name}") as tell:
            program = _prepare(request, tell)
        deadlines = Deadlines.after(request.limits.seconds)
        folder = Folder(request.out, request.name, _state(request, program))
        with screen.busy(f"Opening {request.out}"):
            stack.enter_context(folder)
        try:
            recurred = _take_over(request, program, folder, deadlines, screen)
            afl = stack.enter_context(AflView(folder, main=request.main))
            files = {data: each.files[data] for each in seeds for data in each.inputs}
            recorder = Recorder(program, folder, afl, screen, files)
            recorder.recurred = recurred
            for text in (text for each in seeds for text in each.notices()):
                screen.notice(text)
            with (
                screen,
                closing(recorder),
                closing(_workers(request, program, recorder, client)) as workers,
            ):
                proving = Proving(
                    program,
                    request.settings,
                    folder,
                    recorder.starts.inputs(),
                    in_place=isinstance(workers, OwnProcess),
                )
                _search(request, folder, recorder, proving, workers, interrupts, deadlines)
        except BrokenPipeError:
            raise  # Whoever read our output has gone.
        except OSError as error:
            raise folder.explain(error) from error


def _check_folders(request: Request) -> None:
    check_usable(request.out, request.name)
    # The name and the arguments can be compared before the program is prepared, which is slow.
    path, target = str(find_program(request.program)), request.settings.target
    check_same_command(
        request.out, request.name, layout.State(program=path, digest="", target=target)
    )
    for folder in request.foreign:
        if not folder.is_dir():
            raise MuzzError(f"-F {folder} is no folder. Name another fuzzer's queue or corpus.")
    for folder in request.inputs:
        if folder.resolve() == request.out.resolve():
            raise MuzzError(f"-i and -o both name {folder}. To resume, leave -i out.")


def _prepare(request: Request, tell: Tell) -> Program:
    program = prepare(request.program, tell, request.settings.target.arguments)
    # With a seed, wait for all of them: when a build ends must not decide what the search does.
    needs_all = request.settings.reproducible or request.cluster is not None
    needed = request.variants if needs_all else request.variants[:1]
    with ThreadPoolExecutor(2) as pool:
        packages = [MUTATORS, EXPLORER][: 1 + may_exhaust(program, request.settings)]
        libraries = pool.map(build_library, packages)
        for name in needed:
            program.start(name)
        for name in needed:
            if not program.ready(name):
                tell(f"Building the {name} variant")
            program.variant(name)
        for name in request.variants:
            program.start(name)
        list(libraries)
    return program


def _state(request: Request, program: Program) -> layout.State:
    settings = request.settings
    return layout.State(
        program=str(program.path),
        digest=program.digest,
        build=program.manifest.build,
        entry_file=program.manifest.entry_file,
        entry_functions=program.manifest.entry_functions,
        target=settings.target,
        mode=settings.mode,
        suppressions=settings.suppressions,
        turned_off=[kind for kind in KINDS if kind in DEFAULT_KINDS - settings.detect],
        ignored=list(settings.ignored),
        seed=settings.seed,
    )


def _take_over(
    request: Request, program: Program, folder: Folder, deadlines: Deadlines, screen: Screen
) -> bool:
    """Deals with what earlier sessions left. Returns whether one of their findings recurs."""
    settings, state, store = request.settings, folder.state, folder.store
    shown: list[Finding] = []
    with suppress(OutOfTime), until(deadlines.work), screen.busy("Checking earlier findings"):
        shown += take_up_failures(folder, program, settings, screen.notice)
    note_damage(folder, screen.notice)
    folder.settle_build()
    # Without --detect nothing is left out, not even a kind that only `muzz reveal` looks for.
    if settings.detect != DEFAULT_KINDS:
        state.undetected = [f.id for f in store.findings.values() if f.kind not in settings.detect]
    with suppress(OutOfTime), until(deadlines.shrinking), screen.busy("Shrinking earlier findings"):
        shrink_left_over(folder, program, settings)
    screen.known(each for each in store.findings.values() if state.counts(each))
    return any(map(state.counts, shown))


def _workers(request: Request, program: Program, recorder: Recorder, client: Any) -> Workers:
    if client:
        from muzz.campaign.cluster.pool import Cluster

        notice = partial(recorder.notice, lasting=False)
        return Cluster(client, program, request.variants, request.settings.target, notice)
    if request.jobs > 1:
        from muzz.campaign.workers.processes import Processes

        return Processes(program, request.jobs)
    return OwnProcess(program)


def _search(
    request: Request,
    folder: Folder,
    recorder: Recorder,
    proving: Proving,
    workers: Workers,
    interrupts: Interrupts,
    deadlines: Deadlines,
) -> None:
    settings = request.settings
    # A resumed search must not retrace the earlier one.
    if runs := folder.state.earlier_runs + folder.state.totals.runs:
        settings = msgspec.structs.replace(settings, seed=vary_seed(settings.seed, f"run {runs}"))
    neighbours = Neighbours(
        folder.instance, request.foreign, settings.max_length or MAX_INPUT_BYTES
    )
    coordinator = Coordinator(
        workers, recorder, proving, neighbours, settings, request.limits, deadlines
    )
    interrupts.patient = True
    coordinator.run(lambda: interrupts.requested)
