"""Has a harness mutate inputs by its `LLVMFuzzerCustomMutator` and `LLVMFuzzerCustomCrossOver`."""

from collections.abc import Callable

import numpy as np

from muzz.errors import MuzzError
from muzz.executor.observation import Records
from muzz.runtime.protocol import Outcome, RunFlag
from muzz.search.inputs.havoc import CACHED_BYTES, Arena, Havoc, packed

RunBatch = Callable[[int], Records]
"""Makes `runs[:count]`, and returns the results of those that were made."""

_NAMES = {RunFlag.MUTATE: "LLVMFuzzerCustomMutator", RunFlag.CROSS: "LLVMFuzzerCustomCrossOver"}
_TOKENS = 64
"""From each table, for `LLVMFuzzerMutate`. They are copied into the target for every batch."""
_MOST_FAILURES = 16
"""A hook that has failed so often, and never once returned, is broken."""


class CustomMutator:
    """The two hooks of one harness. A first try shows which of them it has."""

    def __init__(self, run_batch: RunBatch, havoc: Havoc, rng: np.random.Generator) -> None:
        self._run_batch = run_batch
        self._havoc = havoc
        self._rng = rng
        self.has = dict.fromkeys(_NAMES, True)
        self._early_failures = dict.fromkeys(_NAMES, 0)

    def mutants(
        self, hook: int, runs: Records, arena: Arena, parent: bytes, capacity: int, count: int
    ) -> list[bytes]:
        """Up to `count` mutants. This overwrites `arena`, and leaves `runs` as it was."""
        count = max(1, min(count, 8 * CACHED_BYTES // capacity))
        end = count * capacity
        others = [self._tokens()] if hook == RunFlag.MUTATE else self._donors(capacity, count)
        joined = np.frombuffer(b"".join(others), np.uint8)
        sizes = np.array([len(other) for other in others])
        arena[:end].reshape(count, capacity)[:, : len(parent)] = np.frombuffer(parent, np.uint8)
        arena[end : end + len(joined)] = joined

        requests = runs[:count]
        saved = requests.copy()
        requests[:] = np.zeros((), runs.dtype)
        requests["flags"] = hook | RunFlag.QUIET
        requests["input_offset"] = np.arange(0, end, capacity)
        requests["input_size"] = len(parent)
        requests["capacity"] = capacity
        requests["other_offset"] = end + np.cumsum(sizes) - sizes
        requests["other_size"] = sizes
        requests["plan"]["seed"] = self._rng.integers(1 << 32, size=count)
        results = self._run_batch(count)
        self.has[hook] = bool(requests["capacity"][0])
        returned = results["outcome"] <= Outcome.REJECTED
        self._note_failures(hook, returned)
        made = requests[: len(results)][returned]
        places = made[["input_offset", "input_size"]].tolist() if self.has[hook] else []
        requests[:] = saved
        # A hook gives up by returning 0.
        return [arena[offset : offset + size].tobytes() for offset, size in places if size]

    def _note_failures(self, hook: int, returned: Records) -> None:
        """A hook that fails now and then only loses those mutants."""
        if returned.any():
            self._early_failures.pop(hook, None)
        elif hook in self._early_failures:
            self._early_failures[hook] += len(returned)
            if self._early_failures[hook] >= _MOST_FAILURES:
                raise MuzzError(
                    f"The harness's {_NAMES[hook]} crashes or hangs at every call. "
                    "Fix it, or build the harness without it."
                )

    def _donors(self, longest: int, count: int) -> list[bytes]:
        donors = self._havoc.donors.items or [b""]
        return [donors[index][:longest] for index in self._rng.integers(len(donors), size=count)]

    def _tokens(self) -> bytes:
        havoc = self._havoc
        return packed(
            [
                table.items[index]
                for table in (havoc.dictionary, havoc.constants, havoc.operands)
                for index in self._rng.permutation(len(table))[:_TOKENS]
            ]
        )
