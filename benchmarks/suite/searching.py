"""Drives muzz's search loop in this process, where starting a command for each of thousands of
short trials would take far longer than the trials."""

from collections.abc import Iterator

from muzz.build.program import Program
from muzz.campaign.events import Found
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.loop.paper import PaperFuzzer
from muzz.campaign.settings import Settings
from muzz.findings.model import Finding, Unconfirmed

_ANY_NUMBER_OF_RUNS = 1 << 40


def findings(
    program: Program,
    settings: Settings,
    seconds: float,
    runs: int = _ANY_NUMBER_OF_RUNS,
    start: bytes | None = None,
) -> Iterator[Finding | Unconfirmed]:
    """What a campaign finds, as it finds it. Close the iterator to stop."""
    with (PaperFuzzer if settings.mode else Fuzzer)(program, settings) as fuzzer:
        if start:
            fuzzer.offer(start, keep=True)
        while fuzzer.totals.seconds < seconds and fuzzer.totals.runs < runs:
            for event in fuzzer.advance(runs - fuzzer.totals.runs):
                if isinstance(event, Found):
                    yield event.finding
