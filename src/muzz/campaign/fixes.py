"""Proves a fix for a finding's input, where the program has few enough executions."""

from msgspec.structs import replace

from muzz.campaign.events import Doubt, Found
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.settings import Settings
from muzz.findings.executor_pool import ExecutorPool
from muzz.findings.kinds import DEFAULT_KINDS
from muzz.findings.model import Finding
from muzz.findings.replay.recheck import Replayed, replay
from muzz.findings.store import finding_of
from muzz.schedule.decisions import INJECTED
from muzz.search.exhaustive.claim import RANDOM, Claim
from muzz.search.exhaustive.proof import Progress
from muzz.search.exhaustive.proofs import Proofs

# About two seconds' worth, and more executions than could be run in that time.
_MOST_COST, _HOPELESS = 2_000_000_000, 1e9


def prove_fix(pool: ExecutorPool, finding: Finding, replayed: Replayed) -> Claim | None:
    """Runs every execution of an input with which the finding has not recurred.

    Returns the claim if it is complete. What goes wrong instead is added to `replayed`.
    """
    # Only a sanitizer may see the bug, or only the kernel's scheduler bring it about.
    if finding.origin.variant != "fast" or not finding.schedule or replayed.others:
        return None
    settings = Settings(
        target=pool.target,
        exhaustive=True,
        detect=DEFAULT_KINDS - {"race"} | {finding.kind},
        inject=tuple(sorted({each.kind for each in finding.schedule.decisions} & {*INJECTED})),
    )
    proofs = Proofs([Progress(data=finding.input)], asked=True)
    [proof] = proofs.proofs
    with Fuzzer(pool.program, settings) as fuzzer:
        fuzzer.start_from(finding.input)
        while proofs and fuzzer.totals.cost < _MOST_COST and proof.estimate < _HOPELESS:
            for event in fuzzer.advance_among(proofs, 1 << 62):
                if isinstance(event, Found) and (schedule := finding_of(event.finding).schedule):
                    again = replay(pool, replace(finding, schedule=schedule), work=0)
                    replayed.case, replayed.others = again.case, again.others
                if isinstance(event, Found | Doubt):
                    return None
        replayed.runs += fuzzer.totals.runs
    claim = proofs.claim(pool.target)
    return claim if claim.is_complete and not proof.met & RANDOM else None
