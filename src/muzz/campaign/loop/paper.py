"""The paper's modes: the one loop, with another choice of seeds and with repeated runs."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from muzz.build.program import Program
from muzz.campaign.events import Event, Kept
from muzz.campaign.loop.fuzzer import Fuzzer
from muzz.campaign.settings import Settings
from muzz.runtime.protocol import News, Outcome
from muzz.schedule.plan import random_plans
from muzz.search.corpus import Entry
from muzz.search.exhaustive.proof import Task
from muzz.search.paper import (
    FavouredSelection,
    Novelty,
    ThreadAwareSelection,
    describe_intervention,
    repetitions,
)

# A run here is a new process, so a full batch would take seconds.
_BATCH = 64


@dataclass
class _Calibration:
    """The repeated runs of a seed that is being kept."""

    entry: Entry
    new_trace: bool
    paths: set[int]
    signatures: set[int]
    threaded: bool
    runs: int = 1


class PaperFuzzer(Fuzzer):
    """The kernel schedules every run. As in the paper, races are left to `muzz reveal`."""

    def __init__(self, program: Program, settings: Settings) -> None:
        assert settings.mode
        super().__init__(program, replace(settings, detect=settings.detect - {"race"}))
        self._mode = settings.mode
        self._thread_aware = ThreadAwareSelection(self._rng)
        self._calibrations: deque[_Calibration] = deque()
        self._signatures = {0}  # That of a run with no threading calls.
        if self._mode == "afl":
            self.corpus.selection = FavouredSelection(self._rng)
        else:
            self.corpus.selection = self._thread_aware
            self._runner.followup.tell(describe_intervention())

    def advance(self, max_runs: int, task: Task | None = None) -> list[Event]:
        """See `Fuzzer.advance`."""
        return super().advance(min(max_runs, _BATCH), task)

    def _run_mutants(self) -> None:
        if self._calibrations:
            self._calibrate(self._calibrations[0])
        else:
            super()._run_mutants()

    def _keep(self, data: bytes, plan: Any, result: Any, parent: Entry | None) -> bool:
        if not super()._keep(data, plan, result, parent):
            return False
        if result["outcome"] == Outcome.OK:
            entry, new_trace = self.corpus.entries[-1], result["news"] & (News.EDGE | News.COUNT)
            seen = {entry.path}, {int(result["context"])}
            self._calibrations.append(_Calibration(entry, bool(new_trace), *seen, entry.threaded))
        return True

    def _calibrate(self, seed: _Calibration) -> None:
        """Makes the runs that a seed is still owed. What they show can raise that number."""
        runner, data = self._runner, seed.entry.data
        runs = runner.executor.runs[: min(self._owed(seed), runner.runs_left)]
        runner.executor.inputs[: len(data)] = np.frombuffer(data, np.uint8)
        runs["input_offset"], runs["input_size"], runs["flags"] = 0, len(data), 0
        runs["plan"] = random_plans(self._rng, len(runs))
        results = runner.batch(len(runs))
        seed.runs += len(results)
        seed.paths.update(results["path"].tolist())
        seed.signatures.update(results["context"].tolist())
        seed.threaded |= bool(results["threads"].any())
        # A seed that hangs now and then would cost a time limit each time.
        if self._owed(seed) > 0 and results["outcome"][-1] != Outcome.TIMEOUT:
            return
        self._calibrations.popleft()
        new_context = not seed.signatures <= self._signatures
        self._signatures |= seed.signatures
        self._thread_aware.note(seed.entry, Novelty(new_context, seed.new_trace))
        if len(seed.paths) > 1 or len(seed.signatures) > 1:
            runner.followup.events.append(Kept(data, seed.threaded, variable=True))

    def _owed(self, seed: _Calibration) -> int:
        return repetitions(self._mode, len(seed.signatures), len(seed.paths) > 1) - seed.runs
