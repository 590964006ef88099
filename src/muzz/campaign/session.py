"""One `muzz fuzz`, from checking the request to the last save."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
from muzz.campaign.earlier import confirm_again, recheck
from muzz.campaign.events import fingerprint
from muzz.campaign.folder import layout
from muzz.campaign.folder.writer import Folder, check_same_command, check_usable
from muzz.campaign.interrupts import Interrupts
from muzz.campaign.settings import Settings
from muzz.campaign.workers.coordinator import Coordinator, Limits, vary_seed
from muzz.campaign.workers.messages import Workers
from muzz.campaign.workers.recorder import Listener, Recorder
from muzz.campaign.workers.worker import OwnProcess
from muzz.errors import MuzzError
from muzz.executor.target import MAX_INPUT_BYTES
from muzz.findings.kinds import DEFAULT_KINDS, KINDS
from muzz.findings.model import OUT_OF_TIME, Finding, Unconfirmed
from muzz.findings.store import INPUT, finding_of
from muzz.search.inputs.library import build_library
from muzz.search.inputs.seeds import load_seeds

Tell = Callable[[str], None]
Progress = Callable[[str], AbstractContextManager[Tell]]
"""Shows the progress of a long step. It takes a title, and yields a function to update it."""


class Screen(Listener, AbstractContextManager[Any], Protocol):
    """A listener that is also a context manager, entered for as long as the search lasts."""

    def known(self, findings: Iterable[Finding]) -> None:
        """Receives the findings of earlier sessions."""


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
    needs_threads: bool = True

    @property
    def variants(self) -> tuple[str, ...]:
        """The variants that the search runs. It cannot start without the first."""
        mode = self.settings.mode
        if mode is None:
            return SCHEDULED
        # Confirming a finding may need any other. On a cluster it cannot be built on demand.
        return (mode, "asan") if self.cluster is None else (mode, *SCHEDULED)


def run(request: Request, interrupts: Interrupts, progress: Progress, screen: Screen) -> None:
    """Starts or resumes a campaign, and returns when it has stopped and is saved."""
    _check_folders(request)
    most = request.settings.max_length
    seeds = [load_seeds(each, most, out=request.out) for each in request.inputs]
    with ExitStack() as stack:
        client = None
        if request.cluster is not None:
            from muzz.campaign.cluster.pool import connect

            client = stack.enter_context(connect(request.cluster))
        with progress(f"Preparing {Path(request.program).name}") as tell:
            program = _prepare(request, tell)
        deadlines = Deadlines.after(request.limits.seconds)
        folder = stack.enter_context(Folder(request.out, request.name, _state(request, program)))
        try:
            shown: list[Finding] = []
            with suppress(OutOfTime), until(deadlines.work):
                shown += _take_up_earlier(program, folder, request.settings, progress, screen)
            _note_damage(folder, screen)
            folder.settle_build()
            afl = stack.enter_context(AflView(folder, main=request.main))
            stored, detect = folder.store.findings.values(), request.settings.detect
            folder.state.undetected = [
                each.id for each in stored if each.kind not in detect and detect != DEFAULT_KINDS
            ]
            files = {data: each.files[data] for each in seeds for data in each.inputs}
            recorder = Recorder(program, folder, afl, screen, files)
            for text in (text for each in seeds for text in each.notices()):
                screen.notice(text)
            ignored = {*folder.state.ignored, *folder.state.undetected}
            recorder.found = any(each.id not in ignored for each in shown)
            screen.known(each for each in stored if each.id not in ignored)
            with (
                screen,
                closing(recorder),
                closing(_workers(request, program, recorder, client)) as workers,
            ):
                _search(request, folder, recorder, workers, interrupts, deadlines)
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
    program = prepare(request.program, tell)
    # With a seed, wait for every variant: when a build ends must not decide what the search does.
    needs_all = request.settings.reproducible or request.cluster is not None
    needed = request.variants if needs_all else request.variants[:1]
    with ThreadPoolExecutor(1) as pool:
        mutators = pool.submit(build_library)
        for name in needed:
            program.start(name)
        for name in needed:
            if not program.ready(name):
                tell(f"Building the {name} variant")
            program.variant(name)
        for name in request.variants:
            program.start(name)
        mutators.result()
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
        needs_threads=request.needs_threads,
        seed=settings.seed,
    )


def _take_up_earlier(
    program: Program, folder: Folder, settings: Settings, progress: Progress, screen: Screen
) -> Iterator[Finding]:
    """Tries the failures of other builds on this one, and confirms those that were left over.

    Yields the findings that this build shows.
    """
    store = folder.store
    # What decides the verdict goes first, in case time runs out.
    failures: list[Finding | Unconfirmed] = [*store.findings.values(), *store.unconfirmed()]
    failures.sort(key=lambda each: finding_of(each).id in settings.ignored)
    for failure in failures:
        finding = finding_of(failure)
        if finding.origin.digest != program.digest:
            with progress(f"Rechecking {finding.id}, as the program has changed"):
                corpus = (entry.path.read_bytes() for entry in folder.queue.entries)
                new = recheck(store, failure, program, settings.target, screen.notice, corpus)
            yield from [new] if new else []
        elif isinstance(failure, Unconfirmed) and failure.reason == OUT_OF_TIME:
            if finding.id in settings.ignored:
                continue
            with progress(f"Confirming {finding.id}"):
                found = confirm_again(store, failure, program, settings)
            for each in found:
                screen.found(each, store.path(each))
            yield from found


def _note_damage(folder: Folder, screen: Screen) -> None:
    """The copy of a damaged finding's input may have survived, and then the search starts there."""
    for each in folder.store.damaged:
        text = f"A damaged finding was moved to {each.path}. If its bug is still there, it can be "
        text += "found again."
        screen.notice(text)
        folder.add_notice(text)
        with suppress(OSError), (each.path / INPUT).open("rb") as file:
            data = file.read(MAX_INPUT_BYTES)
            folder.queue.add_unless_known(data, folder.state.totals.runs)
            folder.state.doubts.inputs.append(fingerprint(data))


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
    coordinator = Coordinator(workers, recorder, neighbours, settings, request.limits, deadlines)
    interrupts.patient = True
    coordinator.run(lambda: interrupts.requested)
