"""Tells a forked child's crash from a death that the program planned, as a death test does.

No list of frameworks is needed for that. The run is made again with each dying child exiting with 0
instead. A program that planned the death then fails, and any other does at least as well as before.
"""

from typing import Any

from muzz.runtime.protocol import Deaths, Outcome, ResultFlag


def judge_deaths(outcome: int, code: int, spared: Any) -> int:
    """How to treat the deaths in a run, as one of `Deaths`.

    `outcome` and `code` are the parent's own, and `spared` is the result without the deaths.
    """
    if _has_passed(spared["outcome"], spared["code"]):
        return int(Deaths.FATAL)
    if _has_passed(outcome, code):
        return int(Deaths.PLANNED)
    # The parent fails either way, and that is reported instead, unless it only rejects its input.
    is_test = spared["flags"] & ResultFlag.FAILED_TEST
    rejects = outcome == spared["outcome"] == Outcome.OK and not is_test
    return int(Deaths.FATAL if rejects else Deaths.IGNORED)


def _has_passed(outcome: int, code: int) -> bool:
    return bool(outcome <= Outcome.REJECTED and not code)
