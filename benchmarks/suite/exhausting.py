"""How fast the exhaustive search is, how little it repeats, and how much of the suite it proves."""

import math
import subprocess
from collections.abc import Iterable
from pathlib import Path

from benchmarks.fuzzers import scratch_folder, usage_of
from benchmarks.results import Result
from benchmarks.suite.bug_finding import prepared
from benchmarks.suite.programs import Program
from benchmarks.targets.compilers import tool
from muzz.campaign.folder.reader import read_campaign
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.settings import Settings
from muzz.search.exhaustive.proof import Progress
from muzz.search.exhaustive.proofs import Proofs

SOURCE = Path(__file__).parents[1] / "harnesses" / "families.c"
FAMILIES = {
    "readers": ((12, 17), lambda size: 2**size),
    "lock": ((7, 9), math.factorial),
    "increments": ((8, 11), lambda size: math.comb(2 * size, size)),
}
"""Two sizes of each, and the number of its distinct executions."""


def measure_families(jobs: Iterable[int]) -> Result:
    columns = ["Family", "Workers", "Distinct", "Runs", "A second", "A CPU second", "MB"]
    result = Result("exhaustive", "--exhaustive on programs whose executions are known", columns)
    with scratch_folder() as folder:
        program = folder / "families"
        subprocess.run(
            [tool("muzz-cc", "muzz"), "-O1", "-pthread", SOURCE, "-o", program], check=True
        )

        def search(family: str, size: int, workers: int, name: str) -> tuple[float, int]:
            options = ["--exhaustive", "-o", folder / name, "-j", str(workers)]
            return usage_of(
                [tool("muzz", "muzz"), "fuzz", *options, "--", program, family, str(size)]
            )

        search("lock", 1, 1, "prepared")
        for workers in jobs:
            start_up, _ = search("lock", 2, workers, f"start-up-{workers}")
            for family, (sizes, count) in FAMILIES.items():
                for size in sizes[workers > 1 :]:
                    name = f"{family}-{size}-{workers}"
                    seconds, most_bytes = search(family, size, workers, name)
                    campaign, distinct = read_campaign(folder / name), count(size)
                    assert campaign.state.claim
                    assert campaign.state.claim.executions == distinct, campaign.state.claim
                    rates = [distinct / campaign.state.elapsed, distinct / (seconds - start_up)]
                    rates = rates if size == sizes[-1] else [None, None]
                    runs = campaign.totals.runs
                    result.add(
                        f"{family} {size}", workers, distinct, runs, *rates, most_bytes // 10**6
                    )
    result.notes.append(
        "Rates are of distinct executions, without the command's start-up. Memory is that of the "
        "largest process."
    )
    return result


def measure_twins(programs: Iterable[Program], seconds: float) -> Result:
    columns = ["Twin", "Exhausted", "Executions", "Runs", "Seconds"]
    result = Result("exhausted", "--exhaustive on the correct twins that take no input", columns)
    for program in (each for each in programs if not (each.trigger or each.is_harness)):
        settings, proofs = Settings(exhaustive=True), Proofs([Progress(data=b"")], asked=True)
        with Fuzzer(prepared(program, "-DFIXED"), settings) as fuzzer:
            totals = fuzzer.totals
            while proofs and totals.seconds < seconds:
                fuzzer.advance_among(proofs, 1 << 40)
        claim = proofs.claim(settings.target)
        verdict = "yes" if claim.is_complete and totals.seconds < seconds else "no"
        result.add(program.name, verdict, claim.executions, totals.runs, totals.seconds)
    exhausted = sum(row[1] == "yes" for row in result.rows)
    result.notes.append(f"{exhausted} of {len(result.rows)} within {seconds:g} s of search each.")
    return result
