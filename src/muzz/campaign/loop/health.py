"""Tells how runs have ended, and notices a program with which no search can get anywhere."""

import numpy as np

from muzz.campaign.events import ENDINGS, Doubt, Ending, Notice, Totals
from muzz.executor.observation import Records
from muzz.runtime.protocol import Outcome, ResultFlag

_ENOUGH_RUNS = 2000
_ENOUGH_TIMEOUTS = 24
"""Enough that a program which hangs under most schedules has had one that ends."""
_THREADLESS_RUNS = 200_000

_ENDINGS: dict[int, Ending] = {
    Outcome.OK: "finished",
    Outcome.REJECTED: "finished",
    Outcome.CRASH: "failed",
    Outcome.MEMORY: "failed",
    Outcome.DEADLOCK: "failed",
    Outcome.LIVELOCK: "timed_out",
    Outcome.TIMEOUT: "timed_out",
    Outcome.OUT_OF_MEMORY: "out_of_memory",
    Outcome.SERVING: "serving",
}
_NUMBERS = np.array([ENDINGS.index(_ENDINGS.get(each, "stopped")) for each in sorted(Outcome)])


def endings_of(results: Records) -> Records:
    """How each of these runs ended, as an index into `ENDINGS`."""
    outcomes = results["outcome"]
    endings: Records = _NUMBERS[outcomes]
    endings[(outcomes == Outcome.OK) & (results["code"] != 0)] = ENDINGS.index("nonzero_exit")
    # Threads that only poll were given up on, and might have got somewhere in the end.
    polling = (outcomes == Outcome.DEADLOCK) & (results["flags"] & ResultFlag.POLLING != 0)
    endings[polling] = ENDINGS.index("timed_out")
    return endings


def count_endings(totals: Totals, results: Records) -> None:
    """Adds these runs to `totals.outcomes`."""
    if not results["outcome"].any() and not results["code"].any():
        totals.outcomes["finished"] += len(results)
        return
    for ending, count in zip(ENDINGS, np.bincount(endings_of(results)).tolist(), strict=False):
        totals.outcomes[ending] += count


class Health:
    """Watches until one run has ended well and one has started a thread."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._outcomes = np.zeros(len(Outcome), np.int64)
        self._threaded = False
        self._endless = 0

    def note(self, results: Records) -> Notice | Doubt | None:
        """Takes the results of some runs. Returns a notice or a doubt, if one is due."""
        ends_well = self._outcomes[: Outcome.CRASH].any()
        if self._threaded and ends_well:
            return None
        self._outcomes += np.bincount(results["outcome"], minlength=len(Outcome))
        self._threaded |= bool(results["threads"].any())
        repeats = results["flags"] & ResultFlag.REPEATS != 0
        self._endless += int(np.count_nonzero(repeats | (results["outcome"] == Outcome.TIMEOUT)))
        name, runs = self._name, self._outcomes.sum()
        if self._outcomes[: Outcome.CRASH].any():
            if self._threaded or runs < _THREADLESS_RUNS:
                return None
            return Notice(
                f"No run of {name} has started a thread yet. Check its arguments, and give it a "
                "starting input that does (-i)."
            )
        if runs == self._endless >= _ENOUGH_TIMEOUTS:
            return Doubt(
                f"{name} never ends: no run has finished. If it is only slow, raise the limit "
                "with -t. Otherwise fuzz a harness that handles one input and returns.",
                final=True,
            )
        if runs == self._outcomes[Outcome.SERVING] >= _ENOUGH_TIMEOUTS:
            return Doubt(
                f"{name} is a server with no client, so there is nothing to search.", final=True
            )
        if self._outcomes[[Outcome.LIMIT, Outcome.OUT_OF_MEMORY]].sum() == runs >= _ENOUGH_TIMEOUTS:
            text = f"Every run of {name} goes past a limit. Raise -m, or give it less to do."
            return Doubt(text, final=True)
        if runs >= _ENOUGH_RUNS:
            text = (
                f"Every run of {name} has failed, whatever its input and schedule. Look into that "
                "failure first, and check the arguments and inputs that the program is given."
            )
            return Notice(text) if self._threaded else Doubt(text, final=True)
        return None
