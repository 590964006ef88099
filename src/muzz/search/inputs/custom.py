"""Has a harness mutate inputs by its `LLVMFuzzerCustomMutator` and `LLVMFuzzerCustomCrossOver`."""

from collections.abc import Callable

import numpy as np

from muzz.executor.observation import Records
from muzz.runtime.protocol import Outcome, RunFlag
from muzz.search.inputs.havoc import CACHED_BYTES, Arena, Havoc, packed

RunBatch = Callable[[int], Records]
"""Makes `runs[:count]`, and returns the results of those that were made."""

_TOKENS = 64


class CustomMutator:
    """The two hooks of one harness. A first try shows which of them it has."""

    def __init__(self, run_batch: RunBatch, havoc: Havoc, rng: np.random.Generator) -> None:
        self._run_batch = run_batch
        self._havoc = havoc
        self._rng = rng
        self.has = {RunFlag.MUTATE: True, RunFlag.CROSS: True}

    def mutants(
        self, hook: int, runs: Records, arena: Arena, parent: bytes, capacity: int, count: int
    ) -> list[bytes]:
        """Up to `count` mutants. This overwrites `arena`, and leaves `runs` as it was."""
        other = self._tokens() if hook == RunFlag.MUTATE else self._donor()
        count = max(1, min(count, 8 * CACHED_BYTES // capacity))
        end = count * capacity
        other = other[: len(arena) - end]
        arena[:end].reshape(count, capacity)[:, : len(parent)] = np.frombuffer(parent, np.uint8)
        arena[end : end + len(other)] = np.frombuffer(other, np.uint8)

        requests = runs[:count]
        saved = requests.copy()
        requests[:] = np.zeros((), runs.dtype)
        requests["flags"] = hook | RunFlag.QUIET
        requests["input_offset"] = np.arange(0, end, capacity)
        requests["input_size"] = len(parent)
        requests["capacity"] = capacity
        requests["other_offset"] = end
        requests["other_size"] = len(other)
        requests["plan"]["seed"] = self._rng.integers(1 << 32, size=count)
        results = self._run_batch(count)
        self.has[hook] = bool(requests["capacity"][0])
        # A hook gives up by returning 0.
        made = requests[: len(results)][results["outcome"] == Outcome.OK]
        places = made[["input_offset", "input_size"]].tolist() if self.has[hook] else []
        requests[:] = saved
        return [arena[offset : offset + size].tobytes() for offset, size in places if size]

    def _donor(self) -> bytes:
        donors = self._havoc.donors.items
        return donors[self._rng.integers(len(donors))] if donors else b""

    def _tokens(self) -> bytes:
        havoc = self._havoc
        return packed(
            [
                table.items[index]
                for table in (havoc.dictionary, havoc.constants, havoc.operands)
                for index in self._rng.permutation(len(table))[:_TOKENS]
            ]
        )
