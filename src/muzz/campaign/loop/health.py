"""Notices a program with which no search can get anywhere, and says what to do about it."""

import numpy as np

from muzz.errors import MuzzError
from muzz.executor.observation import Records
from muzz.runtime.protocol import Outcome

_ENOUGH_RUNS = 2000
_ENOUGH_TIMEOUTS = 24
"""Enough that a program which hangs under most schedules has had one that ends."""
_THREADLESS_RUNS = 200_000


class Health:
    """Watches until one run has ended well and one has started a thread."""

    def __init__(self, name: str, timeout_ms: int) -> None:
        self._name, self._timeout_ms = name, timeout_ms
        self._outcomes = np.zeros(len(Outcome), np.int64)
        self._threaded = False
        self._complaint = ""

    def note(self, results: Records) -> str | None:
        """Takes the results of some runs. Returns a notice, if one is due."""
        ends_well = self._outcomes[: Outcome.CRASH].any()
        if self._threaded and ends_well:
            return None
        self._outcomes += np.bincount(results["outcome"], minlength=len(Outcome))
        self._threaded |= bool(results["threads"].any())
        name, runs = self._name, self._outcomes.sum()
        if self._outcomes[: Outcome.CRASH].any():
            if self._threaded or runs < _THREADLESS_RUNS:
                return None
            return (
                f"No run of {name} has started a thread yet. Check its arguments, and give it a "
                "starting input that does (-i)."
            )
        if runs == self._outcomes[Outcome.TIMEOUT] >= _ENOUGH_TIMEOUTS:
            self._complaint = (
                f"{name} never ends: no run has finished within {self._timeout_ms} ms. Raise the "
                "limit with -t, or fuzz a harness that handles one input and returns."
            )
        elif self._outcomes[Outcome.LIMIT] == runs >= _ENOUGH_TIMEOUTS:
            self._complaint = (
                f"Every run of {name} goes past a limit. Raise -m, or give it less to do."
            )
        elif runs >= _ENOUGH_RUNS:
            text = (
                f"Every run of {name} has failed, whatever its input and schedule. Mend that "
                "failure first, or check the program's arguments and starting inputs (-i)."
            )
            if self._threaded:
                return text
            self._complaint = text
        return None

    def check(self) -> None:
        """Gives up on a hopeless program. Whatever was found should have been stored first."""
        if self._complaint:
            raise MuzzError(self._complaint)
