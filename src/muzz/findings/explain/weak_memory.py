"""Puts into words what a finding needs of weak memory: which load saw which store, and the cure."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from muzz.executor.observation import Observation
from muzz.findings.executor_pool import ExecutorPool, Trial
from muzz.findings.explain.phrases import Act, Phrases, shown_value
from muzz.findings.explain.remedy import Remedy, Trials
from muzz.findings.model import Finding, Step, WeakMemory, thread_label
from muzz.findings.symbols.code import Code
from muzz.runtime.hooks import AtomicFlag
from muzz.runtime.protocol import Op
from muzz.schedule.decisions import KINDS, REORDERINGS

# Each gets a sentence. A finding that has been shrunk seldom has more than two.
_MOST_TOLD = 3
_NO_STEP = 0xFFFFFFFF
_NOUNS = {Op.ATOMIC_READ: "load of", Op.ATOMIC_WRITE: "store to", Op.ATOMIC_UPDATE: "update of"}


def with_weak_memory(pool: ExecutorPool, finding: Finding, run: Trial, thorough: bool) -> Finding:
    """Adds to a finding what its run needs of weak memory. With `thorough`, that takes runs."""
    seen = run.seen
    if not len(seen.reorderings) or not seen.schedule:
        return finding
    words, told = _Words(seen, pool.code), seen.reorderings[-_MOST_TOLD:]
    on_x86: bool | None = seen.schedule.memory_model == "x86" or None
    remedy = None
    if thorough:
        trials = Trials(pool, run, lambda trial: bool(trial.showing(finding.identity)))
        on_x86, remedy = on_x86 or trials.shows_on_x86(), trials.remedy()
    weak_memory = WeakMemory(
        reorderings=tuple(dict.fromkeys(map(words.sentence, told))),
        changes=tuple(_changes(remedy, words, pool.code)) if remedy else (),
        clean_runs=remedy.clean_runs if remedy else 0,
        on_x86=on_x86,
    )
    key: set[int | None] = {
        int(each["step"]) for row in told for each in (row, row["seen"], row["missed"])
    }
    key |= {words.step_at(each.site) for each in remedy.changes} if remedy else set()
    notes = {int(row["step"]): words.note(row) for row in seen.reorderings}
    return replace(finding, weak_memory=weak_memory, steps=tuple(_steps(finding, key, notes)))


def _steps(finding: Finding, key: set[int | None], notes: dict[int, str]) -> Iterator[Step]:
    """A reordering is told on its operation's own line, and not on one for the decision."""
    decisions = {KINDS[kind].step for kind in REORDERINGS}
    noted = {step.index for step in finding.steps if step.role == "step"} & notes.keys()
    for step in finding.steps:
        if step.role == "step" and step.index in noted:
            action = f"{step.action}, {notes[step.index]}"
            yield replace(step, action=action, role="switch", key=step.index in key or step.key)
        elif step.role == "step":
            yield replace(step, key=step.key or step.index in key)
        elif step.action not in decisions or step.index - 1 not in noted:
            yield step


class _Words:
    """Words for the `muzz_reordering`s of one run."""

    def __init__(self, seen: Observation, code: Code) -> None:
        self._seen, self._code, self._phrases = seen, code, Phrases(seen, code)

    def step_at(self, site: int) -> int | None:
        """The last step at a site, up to the run's last reordering."""
        steps = self._seen.steps[: int(self._seen.reorderings["step"][-1]) + 1]
        return max(np.flatnonzero(steps["site"] == site).tolist(), default=None)

    def operation_at(self, site: int) -> str:
        """Words for that step, or nothing if there is none."""
        step = self.step_at(site)
        return "" if step is None else self._operation(self._phrases.act(step))

    def sentence(self, row: Any) -> str:
        """Which operation saw which store, and which one it missed."""
        flags = int(row["flags"])
        reads, writes = flags & AtomicFlag.READS, flags & AtomicFlag.WRITES
        op = Op.ATOMIC_WRITE if not reads else Op.ATOMIC_UPDATE if writes else Op.ATOMIC_READ
        subject = f"{thread_label(row['thread'])}'s {self._operation(self._act(row, op, row))}"
        missed, value = self._store(row["missed"], row), shown_value(int(row["seen"]["value"]))
        if not reads:
            return f"{subject} is overwritten by {missed}, though that ran earlier."
        if row["seen"]["step"] != _NO_STEP:
            return f"{subject} sees {self._store(row['seen'], row)}, and misses {missed}."
        return f"{subject} sees its old value{f', {value},' if value else ''} and misses {missed}."

    def note(self, row: Any) -> str:
        """What follows the operation's own words in the timeline."""
        other = thread_label(row["missed"]["thread"])
        if not row["flags"] & AtomicFlag.READS:
            return f"but {other}'s earlier store overwrites that"
        value = shown_value(int(row["missed"]["value"]))
        return f"though {other} has already stored {value or 'another value'}"

    def _operation(self, act: Act) -> str:
        """Such as "load of head at queue.c:12"."""
        return f"{_NOUNS[act.op]} {self._phrases.name(act) or 'memory'} at {self._cite(act)}"

    def _store(self, store: Any, row: Any) -> str:
        value, act = shown_value(int(store["value"])), self._act(store, Op.ATOMIC_WRITE, row)
        return f"{thread_label(act.thread)}'s store{value and f' of {value}'} at {self._cite(act)}"

    def _act(self, made: Any, op: int, row: Any) -> Act:
        stack = self._seen.step_stacks.get(int(made["step"]), ())
        return Act(op, int(row["address"]), int(made["site"]), int(made["thread"]), stack)

    def _cite(self, act: Act) -> str:
        return self._code.cite(self._phrases.place(act))


def _changes(remedy: Remedy, words: _Words, code: Code) -> Iterator[str]:
    """A phrase for each change. The optimiser may have made several sites of one line."""
    runs = [words, *(_Words(each.seen, code) for each in remedy.witnesses[1:])]
    by_operation: defaultdict[str, int] = defaultdict(int)
    for site, flags in remedy.changes:
        by_operation[next(filter(None, (run.operation_at(site) for run in runs)))] |= flags
    for operation, flags in by_operation.items():
        if flags & AtomicFlag.FENCE_BEFORE:
            yield f"a seq_cst fence before the {operation}"
        if order := _order_in(flags):
            yield f"{order} order on the {operation}"


def _order_in(flags: int) -> str:
    if flags & AtomicFlag.SEQUENTIAL:
        return "seq_cst"
    acquires, releases = flags & AtomicFlag.ACQUIRES, flags & AtomicFlag.RELEASES
    return (
        "acq_rel"
        if acquires and releases
        else "acquire"
        if acquires
        else "release" * bool(releases)
    )
