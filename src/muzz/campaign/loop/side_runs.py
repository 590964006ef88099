"""Single runs beside the search, in variants that are built when they are first needed."""

from typing import Any

import numpy as np

from muzz.campaign.loop.followup import Followup
from muzz.campaign.settings import Settings
from muzz.executor.executor import Executor
from muzz.executor.observation import Observation
from muzz.runtime.protocol import RunFlag, Threading


class SideRuns:
    """Makes a run of the search again in another variant, with the same scheduling points."""

    def __init__(self, settings: Settings, followup: Followup) -> None:
        self._settings, self._followup = settings, followup
        self._pool = followup.triage.pool

    def ready(self, variant: str) -> bool:
        """Has the variant built, and says whether it is there.

        With a seed this waits, since when a build ends must not decide what the search does.
        """
        program = self._pool.program
        if not program.ready(variant):
            program.start(variant)
            if not self._settings.reproducible:
                return False
            self.wait_for(variant)
        return True

    def run(
        self, variant: str, data: bytes, plan: Any, like: Executor, flags: int = 0, *, kernel: bool
    ) -> Observation:
        """One recorded run. `like` is the search's executor, to which the plan refers."""
        executor = self._pool.search_executor(variant, Threading.KERNEL if kernel else None)
        if not kernel:
            if not np.array_equal(executor.levels, like.levels):
                executor.set_levels(slice(None), like.levels)
            executor.control["patience"] = like.control["patience"]
            executor.borrow_for(plan, like)
        return executor.observe(data, plan=plan, flags=flags | RunFlag.QUIET)

    def wait_for(self, variant: str) -> None:
        """Builds the variant if need be. That time is no part of the search."""
        if not self._pool.program.ready(variant):
            with self._followup.aside():
                self._pool.program.variant(variant)
