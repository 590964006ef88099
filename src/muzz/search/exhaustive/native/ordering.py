"""Works out which steps of a trace have to come before which, and where that could be otherwise.

A *race* here is a pair of conflicting steps with nothing else to order them. A step's vector clock
has, for each lane, the latest step that comes before it, or -1.
"""

import math

from muzz.search.compiled.machine import SHORTS, compiled, inlined, lowest_bit, signed, store_maxima
from muzz.search.exhaustive.layout import MOST_RACES, TREE, Kind, Object
from muzz.search.exhaustive.native.state import (
    GLOBAL,
    LOCKS,
    PENDING,
    ROOT_KEY,
    TIMED,
    TOO_LONG,
    UNFORESEEN,
    UNLOCKS,
    WAITS,
    WRITES,
    Tree,
    events_of,
    mix,
)

STEP, VALUE, TOUCH, WAKE, JOIN = sorted(map(int, Kind))
_CLOCK = int(Object.CLOCK)
_TIME_BYTES = TREE["clocks"].base.itemsize
_LOOK_BACK = 256
"""Over so many touches of an object, for the estimate."""


@compiled
def read_trace(tree: Tree, count: int) -> None:
    """Lists the moves and the steps, and links each touch to the earlier ones of its object."""
    events, mask = events_of(tree), 63
    while mask < count:
        mask = 2 * mask + 1
    for slot in range(mask + 1):
        tree.objects[slot] = -1
    key, check, length, step, taken, width = ROOT_KEY, 0, 0, -1, 0, 2
    for index in range(count):
        event = events[index]
        if event.kind != VALUE and event.kind != TOUCH:
            width = max(width, event.move + 1)
        if event.kind == STEP:
            step += 1
            tree.first_event[step], tree.first_move[step] = index, length
            tree.lane[step], tree.flags[step] = event.move, event.flags
        tree.step_of[index] = step
        if event.kind <= VALUE and not event.flags & PENDING:
            tree.key[length], tree.check[length] = key, check
            tree.move[length], tree.event_of_move[length] = event.move, index
            key, check = mix(key, event.move), (check * 31 + event.site) & 0xFFFFFFFF
            length, taken = length + 1, step + 1
        elif event.kind == TOUCH and step >= 0:
            word = signed(event.word)
            tree.flags[step] |= event.flags | (TIMED if word == _CLOCK else 0)
            slot = (word >> 3 ^ word >> 9) & mask
            while tree.objects[slot] >= 0 and events[tree.objects[slot]].word != event.word:
                slot = (slot + 1) & mask
            earlier = tree.earlier[index] = tree.objects[slot]
            is_read = earlier >= 0 and not events[earlier].flags & WRITES
            tree.earlier_write[index] = tree.earlier_write[earlier] if is_read else earlier
            tree.objects[slot] = index
    tree.first_event[step + 1], tree.first_move[step + 1] = count, length
    tree.length, tree.steps, tree.taken_steps = length, step + 1, taken
    tree.width = (width + SHORTS - 1) & -SHORTS


@compiled
def is_before(tree: Tree, first: int, second: int) -> bool:
    """Whether one step has to come before another, or is it."""
    return bool(tree.clocks[(second + 1) * tree.width + tree.lane[first]] >= first)


@inlined
def _clock_of(tree: Tree, step: int) -> int:
    """Its address. That of step -1 follows nothing."""
    return signed(signed(tree.clocks.ctypes.data) + (step + 1) * tree.width * _TIME_BYTES)


@inlined
def _merge_clocks(tree: Tree, step: int, one: int, other: int) -> None:
    own, left, right = _clock_of(tree, step), _clock_of(tree, one), _clock_of(tree, other)
    for offset in range(0, tree.width * _TIME_BYTES, SHORTS * _TIME_BYTES):
        store_maxima(own + offset, left + offset, right + offset)


@inlined
def _follow(tree: Tree, step: int, earlier: int) -> None:
    tree.cause[step] = max(tree.cause[step], earlier)
    _merge_clocks(tree, step, step, earlier)


@inlined
def _add_rival(tree: Tree, rivals: int, step: int) -> int:
    """`rivals` are the lanes for which `tree.rival` is set. Returns them with that of `step`."""
    lane = signed(tree.lane[step])
    tree.rival[lane] = max(tree.rival[lane], step) if rivals >> lane & 1 else step
    return rivals | 1 << lane


@compiled
def _add_rivals_of(tree: Tree, rivals: int, touch: int) -> int:
    """Goes back until a write has come for each byte, as that write follows all earlier touches."""
    events = events_of(tree)
    chain = tree.earlier if events[touch].flags & WRITES else tree.earlier_write
    left, other = signed(events[touch].bytes), chain[touch]
    while other >= 0 and left:
        if events[other].bytes & left:
            if tree.step_of[other] != tree.step_of[touch]:
                rivals = _add_rival(tree, rivals, signed(tree.step_of[other]))
            if events[other].flags & WRITES:
                left &= ~signed(events[other].bytes)
        other = chain[other]
    return rivals


@compiled
def _count_orders(tree: Tree, touch: int) -> None:
    """Makes two guesses at how many executions there are. Each is too low where the other is not.

    A step could come before any rival that its thread has not yet met. And the threads' touches of
    one object could be shuffled in any way, back to where a thread last waited for another.
    """
    events, step = events_of(tree), tree.step_of[touch]
    own, waited, other = events[touch], tree.waited[tree.lane[step]], tree.earlier[touch]
    tree.shuffles[touch] = tree.shuffles[other] if other >= 0 else 0
    unmet, rivals, mine = 0, 0, 1
    for _ in range(0 if own.flags & (LOCKS | UNLOCKS | UNFORESEEN) else _LOOK_BACK):
        if other < 0:
            break
        event, rival = events[other], tree.step_of[other]
        counts = event.flags & LOCKS if own.flags & WAITS else (event.flags | own.flags) & WRITES
        if event.bytes & own.bytes and not (waited >= 0 and is_before(tree, rival, waited)):
            if tree.lane[rival] == tree.lane[step]:
                mine += event.flags & LOCKS != 0 or not own.flags & WAITS
            elif counts:
                rivals += 1
                unmet += not is_before(tree, rival, step)
        other = tree.earlier[other]
    is_unlock = own.flags == WRITES and events[touch + 1].flags & UNLOCKS
    if not is_unlock:
        tree.orders += math.log2(1 + unmet)
        tree.shuffles[touch] += math.log2(1 + rivals / mine)
        tree.most_shuffles = max(tree.most_shuffles, tree.shuffles[touch])


@compiled
def _add_race(tree: Tree, first: int, second: int) -> None:
    if tree.race_count == MOST_RACES:
        tree.escapes |= TOO_LONG
        return
    tree.races[2 * tree.race_count], tree.races[2 * tree.race_count + 1] = first, second
    tree.race_count += 1


@compiled
def _comes_before_another(tree: Tree, rival: int, rivals: int) -> bool:
    while rivals:
        other = tree.rival[lowest_bit(rivals)]
        if other > rival and is_before(tree, rival, other):
            return True
        rivals &= rivals - 1
    return False


@compiled
def _find_races(tree: Tree, step: int, rivals: int) -> None:
    """While the step's clock has only what enables it."""
    unlocking, rest = -1, rivals
    if tree.flags[step] & WAITS:  # Its race is with the step that took the mutex instead.
        other = tree.earlier_write[tree.first_event[step] + 1]
        if other >= 0 and events_of(tree)[other].flags & UNLOCKS:
            unlocking = tree.step_of[other]
    while rest:
        rival, rest = tree.rival[lowest_bit(rest)], rest & (rest - 1)
        is_direct = not (is_before(tree, rival, step) or _comes_before_another(tree, rival, rivals))
        if is_direct and rival != unlocking:
            _add_race(tree, rival, step)


@compiled
def order_steps(tree: Tree, first_new: int) -> None:
    """Sets the clocks, and lists the races whose second step is `first_new` or later."""
    events, last_global, begun = events_of(tree), -1, 0
    for lane in range(tree.width):
        tree.latest[lane] = tree.waker[lane] = tree.waited[lane] = tree.clocks[lane] = -1
    tree.race_count = 0
    for step in range(tree.steps):
        lane, rivals = signed(tree.lane[step]), 0
        previous, enabler = tree.latest[lane], tree.waker[lane]
        tree.previous[step], tree.enabler[step] = previous, enabler
        tree.cause[step], tree.waker[lane] = max(previous, enabler), -1
        tree.waited[lane] = max(tree.waited[lane], enabler)
        _merge_clocks(tree, step, previous, enabler)
        if last_global >= 0:
            rivals = _add_rival(tree, rivals, last_global)
        if tree.flags[step] & GLOBAL:
            rivals, last_global = begun, step
            for each in range(tree.width):
                tree.rival[each] = tree.latest[each]
        for index in range(tree.first_event[step] + 1, tree.first_event[step + 1]):
            if events[index].kind == TOUCH:
                rivals = _add_rivals_of(tree, rivals, index)
                if tree.is_estimating:
                    _count_orders(tree, index)
            elif events[index].kind == JOIN:
                _follow(tree, step, tree.latest[events[index].move])
                tree.waited[lane] = step
            elif events[index].kind == WAKE:
                tree.waker[events[index].move] = step
            elif tree.is_estimating:
                tree.orders += math.log2(events[index].word)
        if rivals and step >= first_new and not tree.flags[step] & PENDING:
            _find_races(tree, step, rivals)
        while rivals:
            rival, rivals = tree.rival[lowest_bit(rivals)], rivals & (rivals - 1)
            if not is_before(tree, rival, step):
                _follow(tree, step, rival)
        tree.clocks[(step + 1) * tree.width + lane] = tree.latest[lane] = step
        begun |= 1 << lane
