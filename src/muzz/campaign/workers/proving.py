"""The coordinator's part in the exhaustive search: it hands work out, and stores what is left."""

import time
from collections.abc import Iterable

from muzz.build.program import Program
from muzz.campaign.events import Totals
from muzz.campaign.folder.proofs import ProofStore
from muzz.campaign.folder.writer import Folder
from muzz.campaign.settings import Settings
from muzz.campaign.workers.messages import Turn, TurnResult
from muzz.executor.target import INPUT_MARK
from muzz.search.exhaustive.proof import Proof
from muzz.search.exhaustive.proofs import Proofs, side_turn

SAVE_SECONDS = 5.0
"""How much of the search a kill can lose."""

# While a tree is too small to share out, turns are this short, so that the others get a part soon.
_SHORT_TURN_SECONDS = 0.01


def may_exhaust(program: Program, settings: Settings) -> bool:
    """Whether the search is asked for, or gets a share if the program proves to take no input."""
    has_input = program.harness or any(INPUT_MARK in each for each in settings.target.arguments)
    return settings.exhaustive or not (has_input or settings.mode or settings.strategy)


class Proving:
    """Without `in_place`, workers are other processes, and are lent parts of a task."""

    def __init__(
        self,
        program: Program,
        settings: Settings,
        folder: Folder,
        inputs: Iterable[bytes],
        *,
        in_place: bool,
    ) -> None:
        self._folder, self._settings, self._in_place = folder, settings, in_place
        self._program, self._store = program, ProofStore(folder, settings)
        wanted = inputs if settings.exhaustive else [b""] * may_exhaust(program, settings)
        self._proofs = Proofs(
            (self._store.get(program, settings.target, data) for data in wanted),
            asked=settings.exhaustive,
        )
        self._before = folder.state.totals.copy()
        self._in_hand: Proof | None = None
        self._is_wanted = False
        self._save_due = time.monotonic() + SAVE_SECONDS
        self._note_claim()

    def is_over(self, *, has_limit: bool) -> bool:
        """Whether the session has no more to do."""
        if not self._proofs.proofs or self._folder.state.doubts.unrun:
            return False
        return self._proofs.is_over(*self._effort(), has_limit=has_limit)

    def assign(self, turn: Turn, worker: int, workers: int, *, is_free: bool) -> bool:
        """Gives a turn a task if one is due. Returns False if the worker is to wait for one.

        A worker `is_free` once it has run the inputs that it was given.
        """
        if not self._proofs:
            return True
        if not is_free or turn.starting or turn.inputs:
            turn.seconds *= not self._settings.exhaustive
            return True
        if not (due := self._proofs.next_task(*self._effort())):
            if self._settings.exhaustive:
                turn.runs = min(turn.runs, side_turn(self._effort()[0]))
            return True
        proof, task, runs = due
        turn.task = task if self._in_place else self._proofs.lend(proof, task, worker, workers)
        if not turn.task:
            self._is_wanted = True
            return not self._settings.exhaustive
        self._in_hand, turn.runs = proof, min(turn.runs, runs)
        if self._is_wanted or len(turn.task.tree) < workers:
            turn.seconds, self._is_wanted = min(turn.seconds, _SHORT_TURN_SECONDS), False
        return True

    def take(self, worker: int, result: TurnResult | None) -> str | None:
        """Takes a turn's result, or None from a lost worker. Returns any news for the user."""
        if result and result.reads_input and not self._settings.exhaustive and self._proofs.proofs:
            self._proofs = Proofs((), asked=False)
            self._note_claim()
        if not self._proofs.proofs:
            return None
        if not self._in_place:
            self._proofs.take_back(worker, result.task if result else None)
        elif result and result.task and self._in_hand:
            self._proofs.review(self._in_hand, result.task)
        if time.monotonic() >= self._save_due:
            self.save()
        if self._settings.exhaustive and not self._proofs and not self.is_over(has_limit=True):
            obstacles = self._proofs.claim(self._settings.target).obstacles
            if obstacles:
                return f"Schedules are sampled instead of exhausted, since {obstacles[0]}."
        return None

    def save(self) -> None:
        """Stores what is left to do, and puts the claim in the folder's state."""
        self._save_due = time.monotonic() + SAVE_SECONDS
        self._note_claim()
        for proof in self._proofs.proofs:
            self._store.put(self._program, self._settings.target, proof.stored())
        self._store.save()

    def _note_claim(self) -> None:
        proofs = self._proofs
        self._folder.state.claim = proofs.claim(self._settings.target) if proofs.proofs else None

    def _effort(self) -> tuple[int, int]:
        totals: Totals = self._folder.state.totals
        return totals.runs - self._before.runs, totals.cost - self._before.cost
