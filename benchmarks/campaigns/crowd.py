"""What a crowd of workers costs the coordinator.

The coordinator, its folder and Dask are real. In place of each search, a recording of a real worker
is played back at its own pace. Every copy of a recorded input is made different, as it would be.
"""

import itertools
import pickle
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec

from benchmarks.campaigns.scaling import dask_cluster, warm_up
from benchmarks.fuzzers import scratch_folder
from benchmarks.results import Result
from benchmarks.targets import compilers
from benchmarks.targets.building import build
from benchmarks.targets.catalogue import Target
from muzz.build.program import prepare
from muzz.campaign import session
from muzz.campaign.cluster import pool
from muzz.campaign.events import Kept
from muzz.campaign.folder.reader import read_campaign
from muzz.campaign.interrupts import Interrupts
from muzz.campaign.settings import Settings
from muzz.campaign.workers.coordinator import Limits
from muzz.campaign.workers.messages import Turn, TurnResult
from muzz.campaign.workers.worker import Worker
from muzz.executor.target import Target as Running
from muzz.report.live.progress import progress
from muzz.report.live.status import Status
from muzz.search.inputs.seeds import load_seeds

RECORDINGS = 3
RECORDED_TURN_SECONDS = 0.5


class Playback:
    """Stands in for a `pool.ProcessHandle`."""

    _numbers = itertools.count()

    def __init__(self, recordings: list[list[TurnResult]]) -> None:
        self._number = next(self._numbers)
        self._reports = recordings[self._number % len(recordings)]
        self._played = 0
        self._clock = 0.0

    def exchange(self, number: int, message: bytes) -> bytes:
        turn = pickle.loads(message)
        seconds = 0 if turn.finish else max(turn.seconds, RECORDED_TURN_SECONDS)
        time.sleep(seconds)
        self._clock += seconds
        unplayed = self._reports[self._played :]
        reports = [each for each in unplayed if each.totals.seconds <= self._clock]
        self._played += len(reports)
        totals = self._reports[max(self._played - 1, 0)].totals
        whole = TurnResult(events=[], totals=msgspec.structs.replace(totals, seconds=self._clock))
        whole.last = turn.finish
        for report in reports:
            whole.events += map(self._own, report.events)
            whole.edges |= report.edges
            whole.shared_sites += report.shared_sites
        return pickle.dumps(whole)

    def _own(self, event: Any) -> Any:
        if isinstance(event, Kept) and not event.offered:
            return msgspec.structs.replace(event, data=event.data + self._number.to_bytes(2))
        return event


class _Meter(Status):
    """Takes the process's CPU time, all threads together, for as long as the search lasts."""

    def __enter__(self) -> "_Meter":
        self._started = time.process_time(), time.monotonic()
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        cpu, clock = self._started
        self.cores = (time.process_time() - cpu) / (time.monotonic() - clock)


def record(path: str, settings: Settings, seeds: Path, seconds: float) -> list[TurnResult]:
    with closing(Worker(prepare(path))) as worker:
        inputs = [(data, True) for data in load_seeds(seeds).inputs]
        reports = [worker.run_turn(Turn(settings=settings, inputs=inputs))]
        while reports[-1].totals.seconds < seconds:
            reports.append(worker.run_turn(Turn(runs=1 << 60, seconds=RECORDED_TURN_SECONDS)))
    return reports


def measure_crowd(target: Target, workers: int, seconds: int) -> Result:
    columns = ["Workers", "Runs reported", "Inputs kept", "Coordinator's cores"]
    result = Result("crowd", f"Simulated workers on {target.name}", columns)
    warm_up(target)
    path, *arguments = build(target, compilers.muzz())
    running = Running(arguments=tuple(arguments))
    recordings = [
        record(path, Settings(target=running, seed=seed), target.seed_folder(), seconds)
        for seed in range(RECORDINGS)
    ]
    meter = _Meter(target.name)
    with (
        scratch_folder() as out,
        dask_cluster([workers]) as address,
        mock.patch.object(pool, "pack", return_value=(recordings, {})),
        mock.patch.object(pool.Cluster, "handle_type", Playback),
    ):
        request = session.Request(
            program=path,
            out=out,
            settings=Settings(target=running),
            limits=Limits(seconds),
            cluster=address,
        )
        session.run(request, Interrupts(), progress, meter)
        totals = read_campaign(out).totals
    result.add(workers, totals.runs, totals.corpus, meter.cores)
    result.notes.append(f"The first {seconds} s of a campaign, in which traffic is heaviest.")
    return result
