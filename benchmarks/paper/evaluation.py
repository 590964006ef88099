"""The MUZZ paper's evaluation: its three fuzzers, and the default mode beside them."""

import dataclasses
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.fuzzers import Trial, run_muzz, scratch_folder
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build
from benchmarks.targets.catalogue import Target
from muzz.build.program import prepare
from muzz.campaign.folder.finding_store import Filed
from muzz.campaign.folder.reader import read_campaign
from muzz.campaign.reveal import Method, Revealer
from muzz.findings.model import Finding, Unconfirmed
from muzz.findings.triage import Triage
from muzz.search.paper import describe_intervention

#: Two releases with known concurrency bugs, and two with none known.
DEFAULT_TARGETS = ["blosc-1.7.0", "xz", "zstd", "bgzf-write-0.15.4"]

_MODES = {"AFL": "afl", "MAFL": "mafl", "MUZZ": "muzz", "default": None}
_FUZZING = "Runs/s,Seeds,Threaded,Share,Crashes m,Crashes s,Vm,Vs,Other bugs"
_REVEALING = "P1 replays,P1 exposing,P1 bugs,P2 replays,P2 exposing,P2 bugs"


def measure(targets: list[Target], seconds: int, trials: int, replay: float) -> list[Result]:
    fuzzing = Result("paper", "Fuzzing", ["Target", "Mode", *_FUZZING.split(",")])
    fuzzing.axis = "Seeds kept that start a thread"
    revealing = Result("paper-reveal", "Revealing", ["Target", "Mode", *_REVEALING.split(",")])
    for target in targets:
        program = prepare(build(target, compilers.muzz())[0])
        for variant in ("fast", "compare", "asan", "tsan", *filter(None, _MODES.values())):
            program.variant(variant)
        known: dict[str, Filed[Finding]] = {}
        cells: dict[str, list[list[float]]] = {name: [] for name in _MODES}
        # Modes take turns, so that a change in the machine's load meets all of them.
        for seed in range(1, trials + 1):
            for name, mode in _MODES.items():
                with scratch_folder() as folder:
                    trial = run_muzz(target, folder, seconds, seed, ["--mode", mode] * bool(mode))
                    replays = [
                        figure
                        for pattern in ("p1", "p2")
                        for figure in _reveal(
                            folder / "out", Method("tsan", pattern, bool(mode), seed), replay, known
                        )
                    ]
                cells[name].append([*_figures(trial), *replays])
        for name, rows in cells.items():
            speed, seeds, threaded, *rest = (
                round(median(each)) for each in zip(*rows, strict=True)
            )
            counts = [int(row[2]) for row in rows]
            spread = f"{threaded:,} ({min(counts):,}-{max(counts):,})"
            fuzzing.add(
                target.name, name, speed, seeds, spread, f"{threaded / seeds:.0%}", *rest[:5]
            )
            fuzzing.plot(name, target.name, threaded)
            revealing.add(target.name, name, *rest[5:])
    fuzzing.notes += [
        f"Medians of {trials} trials of {seconds} s on one core.",
        describe_intervention(),
    ]
    revealing.notes.append(f"Medians of {trials} trials of {replay:g} s a pattern on one core.")
    return [fuzzing, revealing]


def _figures(trial: Trial) -> list[float]:
    report = trial.report
    crashing = [each for each in report["findings"] if each["kind"] in ("crash", "memory")]
    with_threads = sum(each["threaded"] for each in crashing)
    return [
        *(trial.runs / trial.seconds, report["corpus"], report["threaded_corpus"]),
        *(report["threaded_crashes"], report["crashes"] - report["threaded_crashes"]),
        *(with_threads, len(crashing) - with_threads, len(report["findings"]) - len(crashing)),
    ]


def _reveal(
    out: Path, method: Method, seconds: float, known: dict[str, Filed[Finding]]
) -> list[int]:
    """As `muzz reveal`. What earlier trials have confirmed and shrunk is only counted."""
    campaign = read_campaign(out)
    for filed in campaign.findings:
        known.setdefault(filed.item.id, filed)
    campaign = dataclasses.replace(campaign, findings=list(known.values()))
    program = prepare(campaign.state.program)

    def record(item: Finding | Unconfirmed) -> None:
        if isinstance(item, Finding):
            known[item.id] = Filed(item, out)

    with Triage(program, campaign.state.target) as triage:
        revealer = Revealer(triage, campaign, method, record)
        with _one_core():
            for _ in revealer.run():
                if revealer.seconds >= seconds:
                    break
    return [revealer.replays, revealer.exposing, len(revealer.bugs)]


@contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
