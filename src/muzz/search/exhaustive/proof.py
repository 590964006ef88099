"""The exhaustive search of one input: what has been covered, and what comes next.

Some choices hold for a whole run, so the tree is searched once for each *setting* of them. Only
those that some run has depended on are varied.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from muzz.runtime.protocol import DecisionKind
from muzz.search.exhaustive.layout import GOES_ON, UNBOUNDED, Escape, Met
from muzz.search.exhaustive.tree import Branches, Tree

PROCESSORS = (0, 1, 2, 3, 8)
"""As in a plan, where 0 stands for 4."""

CLOCK_STARTS = (0, 999_999)
"""In microseconds. Any time that is added to the second one carries into the seconds."""


class Setting(NamedTuple):
    """The choices that hold for a whole run."""

    processors: int = 0
    clock: int = 0
    reuses_memory: bool = False


@dataclass
class Task:
    """One tree, and all that it takes to run its paths. It can be sent to a worker and back."""

    data: bytes
    points: tuple[int, ...]
    """The plain accesses that are scheduling points. A worker that adds any sets `is_void`."""
    setting: Setting
    tree: Tree
    serial: int
    """Tells it from the input's other tasks, and from those that were given up."""
    keeps_history: bool
    """Of stores. Until a run has met a weak atomic or a race, no load could miss one."""
    runs: int = 0
    cost: int = 0
    orders: float = 0.0
    """The highest guess at log2 of the number of executions."""
    timeouts: int = 0
    is_void: bool = False

    @property
    def has_work(self) -> bool:
        """Whether it has paths that can be run here, to any purpose."""
        if self.tree.tally("met") & Met.WEAK and not self.keeps_history:
            return False
        return not (self.is_void or self.tree.tally("escapes") & ~GOES_ON) and self.tree.ready > 0


class Progress(msgspec.Struct, kw_only=True):
    """A proof in the form that is stored."""

    data: bytes
    points: tuple[int, ...] = ()
    finished: list[Setting] = []
    executions: int = 0
    """In the finished settings."""
    escapes: int = 0
    met: int = 0
    orders: float = 0.0
    preemptions: int = UNBOUNDED
    """Every schedule with at most so many has been run, in the first setting."""
    current: tuple[Setting, Branches] | None = None
    bounded: Branches | None = None


class Proof:
    """Trees are made when they are first needed, and dropped when they are empty."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._serials = itertools.count()
        self._main = self._bounded = None
        if progress.current:
            self._main = self._task(*progress.current)
        if progress.bounded:
            self._bounded = self._task(Setting(), progress.bounded)
        self.runs = self.cost = self.bounded_cost = 0
        """In this session."""

    @property
    def is_open(self) -> bool:
        """Whether there is more to run."""
        return not self.escapes & ~GOES_ON and not self.is_finished

    @property
    def is_finished(self) -> bool:
        """Whether every tree has been searched to its end."""
        return not self.escapes & ~GOES_ON and self._next_setting() is None

    @property
    def escapes(self) -> int:
        """The `Escape`s of all runs so far."""
        return self._progress.escapes

    @property
    def met(self) -> int:
        """Likewise their `Met` bits, and one for each kind of decision."""
        return self._progress.met

    @property
    def preemptions(self) -> int:
        """See `Progress`."""
        return self._progress.preemptions

    @property
    def executions(self) -> int:
        """A run that only has other addresses or another time of day is no further execution."""
        main = self._main
        is_counted = main and main.setting == Setting(main.setting.processors)
        return self._progress.executions + (
            main.tree.tally("executions") if main and is_counted else 0
        )

    @property
    def estimate(self) -> float:
        """Of the executions in all. It can be out by a factor of thousands."""
        waiting = len(self._main.tree) if self._main else 0
        guess = 2 ** min(self._progress.orders, 1000)
        return max(guess, self.executions + waiting) if self.is_open else self.executions

    def task(self, *, bounded: bool) -> Task:
        """The task in hand, while the proof is open. Call `review` after each of its batches."""
        if not self._main:
            self._main = self._task(self._next_setting() or Setting(), Branches())
        if bounded and not self._bounded:
            self._bounded = self._task(Setting(), Branches(bound=self.preemptions + 1))
        return self._bounded if bounded and self._bounded else self._main

    def lend(self, task: Task, holder: int, share: int) -> Task | None:
        """A part of a task for another process, unless all of it is lent."""
        tree = task.tree.lend(holder, share)
        return replace(task, tree=tree) if tree is not None else None

    def take_back(self, holder: int, lent: Task | None) -> None:
        """Takes what has become of a part, or None if its holder was lost."""
        for task in filter(None, (self._main, self._bounded)):
            if lent is None or (lent.serial, lent.points) == (task.serial, task.points):
                task.tree.take_back(holder, lent.tree if lent else None)
        if lent:
            self.review(lent)

    def review(self, task: Task) -> None:
        """Takes what a task has shown, and moves on if that has finished it."""
        progress = self._progress
        progress.escapes |= task.tree.tally("escapes")
        progress.met |= task.tree.tally("met")
        if progress.met & Met.SUCCESS and progress.met & Met.ERROR:
            progress.escapes |= Escape.STATUS
        progress.orders = max(progress.orders, task.orders)
        self.runs, self.cost = self.runs + task.runs, self.cost + task.cost
        self.bounded_cost += task.cost * (task.tree.tally("bound") != UNBOUNDED)
        task.runs = task.cost = 0
        is_outdated = progress.met & Met.WEAK and self._main and not self._main.keeps_history
        if is_outdated or not set(task.points) <= set(progress.points):
            self._main = self._bounded = None
            points = tuple(sorted({*task.points, *progress.points}))
            self._progress = Progress(
                data=progress.data, points=points, escapes=progress.escapes, met=progress.met
            )
        if (bounded := self._bounded) and not len(bounded.tree):
            progress.preemptions, self._bounded = bounded.tree.tally("bound"), None
        if (main := self._main) and not len(main.tree):
            progress.executions, self._main = self.executions, None
            progress.finished.append(main.setting)
        if not self.is_open:
            self._progress.executions = self.executions
            self._main = self._bounded = None

    def stored(self) -> Progress:
        """From which a later session can go on."""
        main, bounded = self._main, self._bounded
        return msgspec.structs.replace(
            self._progress,
            current=(main.setting, main.tree.stored()) if main else None,
            bounded=bounded.tree.stored() if bounded else None,
        )

    def _task(self, setting: Setting, branches: Branches) -> Task:
        progress = self._progress
        keeps_history = bool(progress.met & Met.WEAK or progress.points)
        tree, serial = Tree(branches), next(self._serials)
        return Task(progress.data, progress.points, setting, tree, serial, keeps_history)

    def _next_setting(self) -> Setting | None:
        met = self.met
        settings = itertools.product(
            PROCESSORS[: None if met >> DecisionKind.PROCESSORS & 1 else 1],
            CLOCK_STARTS[: None if met >> DecisionKind.CLOCK & 1 and met & Met.TIME else 1],
            (False, True)[: None if met & Met.REUSE else 1],
        )
        return next(
            (Setting(*each) for each in settings if each not in self._progress.finished), None
        )
