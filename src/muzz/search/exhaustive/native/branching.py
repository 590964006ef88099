"""Adds the branches that a trace calls for."""

from muzz.search.compiled.machine import compiled, signed
from muzz.search.exhaustive.native.ordering import TOUCH, VALUE, is_before
from muzz.search.exhaustive.native.state import (
    GLOBAL,
    LANES,
    LOCKS,
    MIGHT_WRITE,
    TIMED,
    TIMER,
    UNFORESEEN,
    VALUE_MOVE,
    WAITS,
    WRITES,
    Tree,
    add_path,
    branch,
    branch_to_each,
    cover,
    covered_before,
    enabled_before,
    events_of,
)


@compiled
def _first_conflict(tree: Tree, step: int, start: int) -> int:
    """The first step from `start` on that may conflict with a later one, or else that one."""
    events, first = events_of(tree), start if tree.flags[step] & GLOBAL else step
    for index in range(tree.first_event[step], tree.first_event[step + 1]):
        own = events[index]
        other = tree.earlier[index] if own.kind == TOUCH else -1
        while other >= 0 and tree.step_of[other] >= start:
            writes = own.flags & (WRITES | MIGHT_WRITE) or events[other].flags & WRITES
            if writes and events[other].bytes & own.bytes:
                first = min(first, tree.step_of[other])
            other = tree.earlier[other]
    # Once a step has had a rival, it may touch less than it would have without it.
    waking = GLOBAL | (UNFORESEEN if tree.cause[step] >= start else 0)
    for earlier in range(start, first):
        if tree.flags[earlier] & waking:
            return earlier
    return first


@compiled
def follow_sleepers(tree: Tree, start: int, asleep: int) -> int:
    """Sets which lanes are asleep before each step from `start` on.

    Returns the first step that a lane took in its sleep, or else the number of steps. From there
    on, the trace is one that another path covers.
    """
    horizon = tree.taken_steps
    for step in range(start, tree.steps + 1):
        tree.asleep[step] = 0
    tree.asleep[start] = asleep
    for step in range(start + 1, tree.steps):
        lane = signed(tree.lane[step])
        if asleep >> lane & 1 and tree.previous[step] < start:
            last = _first_conflict(tree, step, start)
            horizon = min(horizon, step) if last == step else horizon
            for earlier in range(start, last + 1):
                tree.asleep[earlier] |= 1 << lane
    return signed(horizon)


@compiled
def reverse(tree: Tree, first: int, second: int, end: int) -> None:
    """Sees to it that some path takes `second` before `first`.

    That path would go on from `first` with the steps before `end` that do not depend on it, and
    then with `second`. It is enough that any step which could begin these is covered there.
    """
    covered, initials, guided, is_free = covered_before(tree, first), 0, 0, True
    # Without `first`, the second step may touch more than it did.
    exchanged = (
        _first_conflict(tree, second, first + 1) if tree.flags[second] & MIGHT_WRITE else end
    )
    for step in range(first + 1, end):
        if is_before(tree, first, step):
            continue
        if tree.cause[step] < first:
            initials |= 1 << signed(tree.lane[step])
            if initials & covered:
                return
        if is_before(tree, step, second) or tree.flags[step] & UNFORESEEN or step >= exchanged:
            is_free = False
        for position in range(tree.first_move[step], tree.first_move[step + 1]):
            tree.guide[guided] = tree.move[position]
            guided += 1
    tree.guide[guided] = tree.lane[second]
    initials |= signed(is_free) << signed(tree.lane[second])
    if initials & covered:
        return
    if enabled_before(tree, first) >> signed(tree.guide[0]) & 1:
        branch(tree, first, guided + 1, covered)
    else:
        branch_to_each(tree, first, initials, 1)


@compiled
def reverse_locking(tree: Tree, step: int, horizon: int) -> None:
    """Puts a step that takes a mutex, or waits to, before the latest other one that did."""
    events, end = events_of(tree), min(step, horizon)
    previous, enabler = tree.previous[step], tree.enabler[step]
    other = tree.earlier_write[tree.first_event[step] + 1]
    while other >= 0 and not (events[other].flags & LOCKS and tree.step_of[other] < end):
        other = tree.earlier_write[other]
    if other < 0 or max(previous, enabler) >= end:
        return
    first = tree.step_of[other]
    if not (previous >= 0 and is_before(tree, first, previous)) and not (
        enabler >= 0 and is_before(tree, first, enabler)
    ):
        reverse(tree, first, step, end)


@compiled
def try_values(tree: Tree, position: int, asleep: int) -> None:
    """Adds a path for each value that a decision did not have."""
    for value in range(signed(events_of(tree)[tree.event_of_move[position]].word)):
        tree.guide[0] = VALUE_MOVE + value
        if tree.guide[0] != tree.move[position]:
            add_path(tree, position, 1, asleep)


@compiled
def branch_on_races(tree: Tree, forced: int, start: int, horizon: int) -> None:
    """For a trace whose `forced` moves end in the step `start`."""
    for position in range(forced, tree.first_move[horizon]):
        step = tree.step_of[tree.event_of_move[position]]
        asleep = tree.asleep[step] if step >= 0 else 0
        if tree.move[position] >= VALUE_MOVE:
            try_values(tree, position, asleep)
        elif asleep:
            cover(tree, tree.key[position], asleep | 1 << signed(tree.move[position]))
    if horizon < tree.taken_steps:
        cover(tree, tree.key[tree.first_move[horizon]], tree.asleep[horizon])
        branch_to_each(tree, horizon, -1, 1)
    for race in range(tree.race_count):
        first, second = tree.races[2 * race], tree.races[2 * race + 1]
        if second < horizon:
            reverse(tree, first, second, second)
    for step in range(start, tree.steps):
        if tree.flags[step] & WAITS:
            reverse_locking(tree, step, horizon)
        # A signal that ends a timed wait leaves no step of the timer's to race with.
        if tree.flags[step] & TIMED and step < horizon:
            branch_to_each(tree, step, 1 << TIMER, 1)


@compiled
def branch_within_bound(tree: Tree, forced: int) -> None:
    """With no reduction, adds every branch that has no more preemptions than `tree.bound`."""
    events, spent = events_of(tree), 0
    for position in range(tree.length):
        event = events[tree.event_of_move[position]]
        if event.kind == VALUE:
            if position >= forced:
                try_values(tree, position, 0)
            continue
        enabled = signed(event.word)
        free = (
            1 << signed(event.bytes) if event.bytes < LANES else enabled & ~(1 << TIMER) or enabled
        )
        allowed = enabled if spent < tree.bound else free
        for lane in range(LANES if position >= forced else 0):
            if allowed >> lane & 1 and lane != event.move:
                tree.guide[0] = lane
                add_path(tree, position, 1, 0)
        spent += not free >> signed(event.move) & 1
