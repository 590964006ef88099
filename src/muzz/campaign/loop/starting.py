"""Follows each starting input until a run of it has reached its end."""

from typing import Any

import numpy as np

from muzz.campaign.events import ENDINGS, FINISHED, Started, fingerprint
from muzz.campaign.loop.health import endings_of
from muzz.executor.executor import Executor
from muzz.executor.observation import Records
from muzz.runtime.protocol import Outcome, RunFlag

_MOST_OUTPUTS = 10
"""How many failing inputs are run again for what they print. No more than these are shown."""
_OUTPUT_BYTES = 1000
_NO_SECOND_RUN = ("timed_out", "out_of_memory", "stopped")
"""After these endings the output is not worth another run, which would take as long."""


class StartingInputs:
    """Gives a `Started` for an input's first run, and another when one first reaches its end."""

    def __init__(self) -> None:
        self._has_run: dict[bytes, bool] = {}
        self._outputs = 0

    def __contains__(self, data: bytes) -> bool:
        return data in self._has_run

    def expect(self, data: bytes) -> None:
        """Adds a starting input."""
        self._has_run.setdefault(data, False)

    def note_batch(
        self, executor: Executor, results: Records, seconds: float, *, offered: bool
    ) -> list[Started]:
        """Takes a batch that took `seconds`. Only one of `offered` inputs has several to follow."""
        if not self._has_run:
            return []
        ended_well = np.flatnonzero(results["outcome"] <= Outcome.REJECTED)[:1]
        seconds_a_cost = seconds / max(int(results["cost"].sum()), 1)
        events = []
        for index in range(len(results)) if offered else ended_well.tolist():
            run, result = executor.runs[index], results[index]
            start = int(run["input_offset"])
            data = bytes(executor.inputs[start : start + int(run["input_size"])])
            share = seconds if len(results) == 1 else seconds_a_cost * int(result["cost"])
            if started := self.note(data, result, share):
                if self._deserves_output(started):
                    seen = executor.observe(data, plan=run["plan"], flags=RunFlag.QUIET)
                    started.output = seen.output[-_OUTPUT_BYTES:].decode(errors="replace")
                events.append(started)
        return events

    def note(self, data: bytes, result: Any, seconds: float) -> Started | None:
        """Takes one run of any input."""
        # A run that left the scheduler's control is made again under the kernel's.
        if data not in self._has_run or result["outcome"] == Outcome.UNCONTROLLED:
            return None
        ending = ENDINGS[endings_of(np.array([result]))[0]]
        if ending in FINISHED:
            del self._has_run[data]
        elif self._has_run[data]:
            return None
        else:
            self._has_run[data] = True
        return Started(
            fingerprint=fingerprint(data),
            name="the empty input" if not data else "a starting input",
            ending=ending,
            outcome=Outcome(result["outcome"]).name.lower(),
            code=int(result["code"]),
            seconds=seconds,
            threads=int(result["threads"]),
        )

    def _deserves_output(self, started: Started) -> bool:
        if started.ending in ("finished", *_NO_SECOND_RUN):
            return False
        self._outputs += 1
        return self._outputs <= _MOST_OUTPUTS
