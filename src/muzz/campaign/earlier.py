"""Takes up the failures that earlier sessions left: in another build, or not yet confirmed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.events import fingerprint
from muzz.campaign.folder.finding_store import FindingStore
from muzz.campaign.folder.writer import Folder
from muzz.campaign.reaching import obstacle
from muzz.campaign.settings import Settings
from muzz.executor.target import MAX_INPUT_BYTES, Target
from muzz.findings.confirm.rerun import Dismissal
from muzz.findings.executor_pool import ExecutorPool, Setup
from muzz.findings.identifiers import listed_as
from muzz.findings.model import OUT_OF_TIME, Finding, Unconfirmed
from muzz.findings.replay.recheck import renewed, replay
from muzz.findings.store import INPUT, finding_of
from muzz.findings.triage import Triage
from muzz.runtime.protocol import Threading

Notice = Callable[[str], None]


def take_up_failures(
    folder: Folder, program: Program, settings: Settings, notice: Notice
) -> Iterator[Finding]:
    """Tries the failures of other builds on this one, and confirms those that were left over.

    Yields the findings that this build shows.
    """
    store = folder.store
    failures: list[Finding | Unconfirmed] = [*store.findings.values(), *store.unconfirmed()]
    waiting = folder.state.awaiting_recheck
    waiting += [f.id for f in store.findings.values() if f.origin.digest != program.digest]
    # What decides the verdict goes first, in case time runs out.
    for failure in sorted(
        failures, key=lambda each: bool(listed_as(finding_of(each), settings.ignored))
    ):
        finding = finding_of(failure)
        same_build = finding.origin.digest == program.digest
        left_over = isinstance(failure, Unconfirmed) and failure.reason == OUT_OF_TIME
        if same_build and (not left_over or listed_as(finding, settings.ignored)):
            continue
        if same_build and finding.kind == "hang" and isinstance(failure, Unconfirmed):
            for new in _wait_out(store, failure, program, settings):
                notice(f"{new.id} is now confirmed. It is kept in {store.path(new)}")
                yield new
        else:
            corpus = (entry.path.read_bytes() for entry in folder.queue.entries)
            again = recheck(store, failure, program, settings.target, notice, corpus)
            if finding.id in waiting:
                waiting.remove(finding.id)
            if again:
                yield again


def shrink_left_over(folder: Folder, program: Program, settings: Settings) -> None:
    """Shrinks the findings that earlier sessions had no time for."""
    store, state = folder.store, folder.state
    own = [each for each in store.findings.values() if each.origin.digest == program.digest]
    if unshrunk := [each for each in own if not each.shrunk and state.counts(each)]:
        with _triage(store, program, settings) as triage:
            for finding in unshrunk:
                for changed in (triage.shrink(finding), *triage.pending_updates()):
                    store.record(changed)


def note_damage(folder: Folder, notice: Notice) -> None:
    """Tells of the findings that were set aside, and has the search start from their inputs."""
    for each in folder.store.damaged:
        text = f"A damaged finding was moved to {each.path}. The search may find its bug again."
        notice(text)
        folder.add_notice(text)
        with suppress(OSError), (each.path / INPUT).open("rb") as file:
            data = file.read(MAX_INPUT_BYTES)
            folder.queue.add_unless_known(data, folder.state.totals.runs)
            folder.state.doubts.inputs.append(fingerprint(data))


def recheck(
    store: FindingStore,
    failure: Finding | Unconfirmed,
    program: Program,
    target: Target,
    notice: Notice,
    corpus: Iterable[bytes] = (),
) -> Finding | None:
    """Tries a failure of another build, or an unconfirmed one, and returns it if it recurs.

    It is marked as fixed only if this build gets to its code. Otherwise it stays as it is.
    """
    finding = finding_of(failure)
    with ExecutorPool(program, target) as pool:
        replayed = replay(pool, finding, trusted=isinstance(failure, Finding))
        if replayed.case:
            new = renewed(pool, finding, replayed.case)
            new = replace(new, id=finding.id, shrunk=finding.shrunk and replayed.exact)
            if isinstance(failure, Unconfirmed):
                store.record(new)
            else:
                store.replace(new)
            state = "is still there in this build" if failure is finding else "is now confirmed"
            notice(f"{finding.id} {state}. It is kept in {store.path(new)}")
            return new
        if isinstance(failure, Unconfirmed) and finding.origin.digest == program.digest:
            store.record(Unconfirmed(finding, replayed.doubt or Dismissal.GONE.value))
            return None
        why = obstacle(pool, finding, replayed, corpus)
    if why:
        notice(f"{finding.id} could not be checked in this build, as {why}.")
    else:
        notice(f"{finding.id} does not recur in this build. It is kept in {store.retire(failure)}")
    return None


def _wait_out(
    store: FindingStore, failure: Unconfirmed, program: Program, settings: Settings
) -> list[Finding]:
    """Settles whether a run that timed out is a hang, or only slow. Returns the new findings.

    A replay would wait for it twice, and a session that short of time may allow for only once.
    """
    finding = failure.finding
    scheduled = Threading.FIBERS if finding.origin.variant == "fast" else Threading.REAL
    setup = Setup(finding.origin.variant, scheduled if finding.schedule else Threading.KERNEL)
    with _triage(store, program, settings) as triage:
        trial = triage.pool.run(setup, finding.input, finding.schedule)
        items = triage.examine(trial.seen, finding.first_run, finding.first_seconds)
    # The kernel's schedule cannot be repeated, so there a run that ends shows nothing.
    if not trial.symptoms and not finding.schedule:
        items.append(Unconfirmed(finding, Dismissal.NEVER.value))
    stored = [store.record(item) for item in items]
    if not any(isinstance(e, Unconfirmed) and e.finding.id == finding.id for e in items):
        store.forget(failure)
    return [filed.item for filed, new in stored if new and isinstance(filed.item, Finding)]


def _triage(store: FindingStore, program: Program, settings: Settings) -> Triage:
    triage = Triage(program, settings.target, settings.detect, settings.suppressions)
    for known in store.findings.values():
        triage.know(known)
    return triage
