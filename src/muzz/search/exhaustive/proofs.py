"""Shares a session's work between the exhaustive search and sampling, and among workers.

All of it is counted and none is timed, so a seed repeats it.
"""

from collections.abc import Iterable

from muzz.executor.target import Target
from muzz.search.exhaustive.claim import RANDOM, Claim, claim_of
from muzz.search.exhaustive.proof import Progress, Proof, Task

# Sampling finds most bugs sooner, and some that lie outside the claim. So by default it goes first,
# for so many runs, or for fewer if they cost this many nanoseconds.
_FIRST_RUNS, _FEWEST_FIRST_RUNS, _FIRST_COST = 500, 50, 100_000_000
# By default a proof that seems this small gets this many times as much as sampling.
_SMALL, _LARGE_SHARE = 50_000, 2
# A larger one gets as much as sampling, once it has at most this many times as many executions as
# there have been runs. Until then it gets a small share, or beyond all hope none.
_WITHIN_REACH, _SMALL_SHARE, _HOPELESS = 4, 1 / 32, 1e9
# The estimate may be far too high, so up to this one a proof gets as many runs as went first.
_WORTH_A_TRY = 1e6
# Under --exhaustive, a proof that is far from its end gives shares to the search by preemptions,
# which completes something, and to sampling, which goes deeper. One that is not gives a little to
# the first, once it has had some time.
_FAR, _SIDE_SHARE, _LITTLE_SHARE, _QUICK_RUNS = 64, 1 / 6, 1 / 100, 5000
# What sampling gets in place of a proof that is impossible, if the user has set no limit.
_FALLBACK_RUNS, _FALLBACK_COST = 100_000, 10_000_000_000
_MOST_BEGUN = 16
"""So many inputs take turns. Each has a tree in memory."""


class Proofs:
    """One for each starting input. `runs` and `cost` are the session's, sampling included."""

    def __init__(self, stored: Iterable[Progress], *, asked: bool) -> None:
        self.proofs = [Proof(each) for each in stored]
        self._open = list(self.proofs)
        self._asked = asked
        self._closed_runs = self._closed_cost = 0
        self._lent: dict[int, Proof] = {}
        self._drop_closed()

    def __bool__(self) -> bool:
        """Whether any is open."""
        return bool(self._open)

    def claim(self, target: Target) -> Claim:
        """As things stand."""
        return claim_of(self.proofs, target, asked=self._asked)

    def is_over(self, runs: int, cost: int, *, has_limit: bool) -> bool:
        """Whether there is no point in searching on."""
        if self._open or not runs:
            return False
        if not any(each.escapes for each in self.proofs):
            return self._asked or not any(each.met & RANDOM for each in self.proofs)
        if not self._asked:
            return False
        if all(each.is_finished for each in self.proofs):
            return True
        runs, cost = self._sampled(runs, cost)
        return not has_limit and (runs >= _FALLBACK_RUNS or cost >= _FALLBACK_COST)

    def next_task(self, runs: int, cost: int) -> tuple[Proof, Task, int] | None:
        """The task whose turn it is, and the most runs that it may make. None is for sampling."""
        if not self._open:
            return None
        proof = min(self._open[:_MOST_BEGUN], key=lambda each: each.cost)
        sampled_runs, sampled_cost = self._sampled(runs, cost)
        if not self._asked:
            allowed = _default_share(proof, sampled_runs, sampled_cost)
            return (proof, proof.task(bounded=False), allowed) if allowed > 0 else None
        is_far = proof.estimate > _FAR * (proof.runs + _QUICK_RUNS)
        if is_far and sampled_cost < _SIDE_SHARE * cost:
            return None
        share = _SIDE_SHARE if is_far else _LITTLE_SHARE * (proof.runs > _QUICK_RUNS)
        bounded = proof.bounded_cost < share * proof.cost and not proof.escapes
        most = side_turn(proof.runs, share) if bounded else 1 << 62
        return proof, proof.task(bounded=bounded), most

    def review(self, proof: Proof, task: Task) -> None:
        """After a task was worked on in place."""
        proof.review(task)
        self._drop_closed()

    def lend(self, proof: Proof, task: Task, worker: int, workers: int) -> Task | None:
        """A worker's part of a task. There is none if the others have it all."""
        part = proof.lend(task, _holder(worker), max(workers - len(self._lent), 1))
        if part:
            self._lent[worker] = proof
        return part

    def take_back(self, worker: int, part: Task | None) -> None:
        """Takes what has become of a worker's part, if it had one. None means that it was lost."""
        if proof := self._lent.pop(worker, None):
            proof.take_back(_holder(worker), part)
            self._drop_closed()

    def _sampled(self, runs: int, cost: int) -> tuple[int, int]:
        begun = self._open[:_MOST_BEGUN]
        runs -= self._closed_runs + sum(each.runs for each in begun)
        return runs, cost - self._closed_cost - sum(each.cost for each in begun)

    def _drop_closed(self) -> None:
        for proof in self._open[: _MOST_BEGUN if self._closed_runs else None]:
            # Without --exhaustive, a search that can lead to no claim is left to sampling.
            is_vain = not self._asked and (proof.escapes or proof.met & RANDOM)
            if is_vain or not proof.is_open:
                self._open.remove(proof)
                self._closed_runs += proof.runs
                self._closed_cost += proof.cost


def side_turn(runs: int, share: float = _SIDE_SHARE) -> int:
    """The most runs of one turn at a side task. A worker's whole turn would be beyond its share."""
    return int(share * (runs + _QUICK_RUNS))


def _holder(worker: int) -> int:
    return worker % 0xFFFE + 1


def _default_share(proof: Proof, runs: int, cost: int) -> int:
    """How many runs a proof may make now, after sampling has had these runs and this cost."""
    if runs < (_FIRST_RUNS if cost < _FIRST_COST else _FEWEST_FIRST_RUNS):
        return 0
    estimate = proof.estimate
    # The estimate is never below what has been done, so only an overrun shows that it was too low.
    is_trusted = proof.runs < _SMALL or estimate > 1.1 * proof.executions
    share: float = _SMALL_SHARE * (estimate < _HOPELESS)
    if estimate <= _SMALL or (estimate <= _WORTH_A_TRY and proof.runs < _FIRST_RUNS):
        share = _LARGE_SHARE
    elif estimate <= _WITHIN_REACH * runs and is_trusted:
        share = 1
    return int(share * runs - proof.runs) if proof.cost < share * cost else 0
