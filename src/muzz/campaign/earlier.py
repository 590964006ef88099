"""Takes up the failures that earlier sessions left: in another build, or not yet confirmed."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.folder.finding_store import FindingStore
from muzz.campaign.reaching import obstacle
from muzz.campaign.settings import Settings
from muzz.executor.target import Target
from muzz.findings.executor_pool import ExecutorPool, Setup
from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.replay.recheck import renewed, replay
from muzz.findings.store import finding_of
from muzz.findings.triage import Triage
from muzz.runtime.protocol import Threading

Notice = Callable[[str], None]


def recheck(
    store: FindingStore,
    failure: Finding | Unconfirmed,
    program: Program,
    target: Target,
    notice: Notice,
    corpus: Iterable[bytes] = (),
) -> Finding | None:
    """Tries a failure of another build on this one, and returns it if it recurs.

    It is marked as fixed only if this build gets to its code. Otherwise it stays as it is.
    """
    finding = finding_of(failure)
    with ExecutorPool(program, target) as pool:
        replayed = replay(pool, finding)
        if replayed.case:
            new = renewed(pool, finding, replayed.case)
            new = replace(new, id=finding.id, shrunk=finding.shrunk and replayed.exact)
            if isinstance(failure, Unconfirmed):
                store.record(new)
            else:
                store.replace(new)
            notice(f"{finding.id} is still there in this build.")
            return new
        why = obstacle(pool, finding, replayed, corpus)
    if why:
        notice(f"{finding.id} could not be checked in this build, as {why}.")
    else:
        notice(f"{finding.id} does not recur in this build. It is kept in {store.retire(failure)}")
    return None


def confirm_again(
    store: FindingStore, failure: Unconfirmed, program: Program, settings: Settings
) -> list[Finding]:
    """Confirms a failure that an earlier session had no time for. Returns the new findings."""
    finding = failure.finding
    scheduled = Threading.FIBERS if finding.origin.variant == "fast" else Threading.REAL
    setup = Setup(finding.origin.variant, scheduled if finding.schedule else Threading.KERNEL)
    with Triage(program, settings.target, settings.detect, settings.suppressions) as triage:
        for known in store.findings.values():
            triage.know(known)
        trial = triage.pool.run(setup, finding.input, finding.schedule)
        items = triage.examine(trial.seen, finding.first_run, finding.first_seconds)
    if not trial.symptoms and finding.kind != "hang":
        items.append(Unconfirmed(finding, "It did not recur when it was taken up again."))
    stored = [store.record(item) for item in items]
    if not any(isinstance(e, Unconfirmed) and e.finding.id == finding.id for e in items):
        store.forget(failure)
    return [filed.item for filed, new in stored if new and isinstance(filed.item, Finding)]
