"""What becomes of the findings that an earlier `muzz test` left in the folder."""

from msgspec.structs import replace

from muzz.campaign.earlier import recheck
from muzz.campaign.folder.writer import Folder
from muzz.campaign.suite.listing.cases import SuiteTest, Tell
from muzz.campaign.suite.results import Listener, Results
from muzz.errors import MuzzError


def take_over_findings(
    tests: list[SuiteTest], folder: Folder, results: Results, tell: Tell, listener: Listener
) -> None:
    """Gives each finding back to its test, unless that has changed and no longer shows it."""
    by_name = {test.name: test for test in tests}
    for finding in list(folder.store.findings.values()):
        origin = finding.origin
        test = by_name.get(origin.target.test.name) if origin.target.test else None
        if test is None or test.program is None or finding.kind in folder.state.turned_off:
            continue
        # It counts until it is shown to be gone, in case time runs out meanwhile.
        results.attribute(test, finding)
        target = replace(test.target, timeout_ms=origin.target.timeout_ms)  # Slow runs raise it.
        if (origin.digest, origin.target) == (test.program.digest, target):
            continue
        tell(f"Rechecking {finding.id}", 0, 0)
        try:
            recheck(folder.store, finding, test.program, target, listener.notice)
        except MuzzError as error:
            listener.notice(str(error))
