"""What becomes of the findings that an earlier `muzz test` left in the folder."""

from msgspec.structs import replace

from muzz.campaign.earlier import recheck
from muzz.campaign.folder.writer import Folder
from muzz.campaign.suite.listing.cases import SuiteTest, Tell
from muzz.campaign.suite.results import Listener, Results
from muzz.campaign.verdict import not_rechecked
from muzz.errors import MuzzError
from muzz.executor.target import Target
from muzz.findings.model import Finding

Outdated = dict[SuiteTest, list[Finding]]
"""For each test, the findings that it showed before its program or its command changed."""


def take_over_findings(tests: list[SuiteTest], folder: Folder, results: Results) -> Outdated:
    """Gives each finding back to its test. If that has changed, it is in doubt until rechecked."""
    by_name = {test.name: test for test in tests}
    outdated: Outdated = {test: [] for test in tests}
    for finding in folder.store.findings.values():
        origin = finding.origin
        test = by_name.get(origin.target.test.name) if origin.target.test else None
        if test is None or test.program is None or finding.kind in folder.state.turned_off:
            continue
        is_same = (origin.digest, origin.target) == (test.program.digest, _target(test, finding))
        if is_same or not folder.state.counts(finding):
            results.attribute(test, finding)
        else:
            results.doubt(test, not_rechecked(finding.id))
        if not is_same:
            outdated[test].append(finding)
    return outdated


def recheck_findings(
    outdated: Outdated, folder: Folder, results: Results, tell: Tell, listener: Listener
) -> None:
    """Tries each finding on its test as that is now."""
    store = folder.store
    for test, findings in outdated.items():
        for finding in findings:
            assert test.program
            tell(f"Rechecking {finding.id}", 0, 0)
            again = None
            try:
                again = recheck(
                    store, finding, test.program, _target(test, finding), listener.notice
                )
            except MuzzError as error:
                listener.notice(str(error))
            results.dispel(test, not_rechecked(finding.id))
            if again:
                results.attribute(test, again)
            elif finding.id in store.findings and folder.state.counts(finding):
                results.doubt(
                    test,
                    f"{finding.id} comes from an earlier build, and could not be checked in this "
                    f"one. If its code is gone, delete {store.path(finding)}",
                )


def _target(test: SuiteTest, finding: Finding) -> Target:
    """With what the search that made the finding had learned of the test."""
    then = finding.origin.target
    return replace(test.target, timeout_ms=then.timeout_ms, skips_sleeps=then.skips_sleeps)
