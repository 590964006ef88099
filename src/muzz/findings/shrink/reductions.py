"""Proposes simpler inputs and schedules for the shrinker to try. Nothing here runs a program.

A *script* is the list of decisions of a schedule. A *turn* is what one thread does between two
switches.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from muzz.executor.observation import Observation
from muzz.schedule.decisions import SWITCHES
from muzz.schedule.machine import is_of_machine
from muzz.schedule.record import Decision

Script = tuple[Decision, ...]
_Items = TypeVar("_Items", bytes, Script)
# Each site costs several long runs, and the loop of a stress test seldom has more than these.
_TRANSPLANTED_SITES = 6

# As in runtime/strategies/long_runs.c.
_RARE_OCCURRENCES = 16


def delete_spans(
    current: Callable[[], _Items], attempt: Callable[[int, int], bool], go_on: Callable[[], bool]
) -> None:
    """Offers ever shorter spans of `current()` for deletion, from its end to its start."""
    size = len(current())
    while size and go_on():
        stop = len(current())
        while stop > 0 and go_on():
            start = max(stop - size, 0)
            # Short spans are tried at every offset, because decisions that must go together, such
            # as a switch and the switch back, are seldom aligned.
            stop = start if attempt(start, stop) or size > 4 else stop - 1
            stop = min(stop, len(current()))
        size = size // 2 if size > 4 else size - 1


def without(script: Script, start: int, stop: int) -> Iterator[Script]:
    """Deletes a span, first with the remaining turns relinked and then without relinking."""
    rest = script[:start] + script[stop:]
    switches = [each for each in script if each.kind in SWITCHES]
    if switches and (joined := relinked(rest, switches[-1].target)) != rest:
        yield joined
    yield rest


def merged_turns(script: Script) -> Iterator[Script]:
    """Scripts in which a thread that was preempted goes on with what it did in its later turns."""
    switches = [index for index, each in enumerate(script) if each.kind in SWITCHES]
    for index in reversed(switches):
        thread = script[index].thread
        if script[index].kind != "preempt":
            continue
        later = [i for i in switches if i > index and script[i].thread == thread]
        blocks = next((n for n, i in enumerate(later) if script[i].kind == "forced"), 0)
        for count in dict.fromkeys([blocks + 1, 1]) if later else ():
            gone = {index, *later[:count]}
            turns = [
                script[later[count - 1]] if i == index else each
                for i, each in enumerate(script)
                if i == index or i not in gone
            ]
            yield relinked(turns, script[switches[-1]].target)
        if later:
            # The other way round: its turn is put off until the next one.
            yield relinked(script[:index] + script[index + 1 :], script[switches[-1]].target)


def reordered_turns(script: Script) -> Iterator[Script]:
    """The same turns in other orders, in which a thread may block where it was preempted."""
    last = next((each.target for each in reversed(script) if each.kind in SWITCHES), "")
    start = 0
    for kind, group in groupby(script, lambda each: each.kind):
        turns = list(group)
        stop = start + len(turns)
        if kind == "preempt" and len({each.thread for each in turns}) == len(turns) > 1:
            # Natural order, so that "0.10" comes after "0.9".
            by_age = sorted(turns, key=lambda each: (len(each.thread), each.thread))
            for order in (turns[::-1], by_age[::-1], by_age):
                yield relinked((*script[:start], *order, *script[stop:]), last)
        start = stop


def without_threads(script: Script) -> Iterator[Script]:
    """Scripts in which one thread has no decisions, and so runs only by the default order."""
    switches = [each for each in script if each.kind in SWITCHES]
    for thread in dict.fromkeys(each.thread for each in switches if each.kind == "preempt"):
        yield relinked([each for each in script if each.thread != thread], switches[-1].target)


def lower_values(script: Script) -> Iterator[Script]:
    """Scripts in which one decision's value is nearer the calm one. Deleting it gives that, 0."""
    for index, decision in enumerate(script):
        old = decision.value
        # Going digit by digit takes few steps. A clock's reading may need only its last digits.
        powers = [10**digits for digits in range(len(str(old)))]
        lower = (value for power in powers for value in (old % power, old - power))
        for value in sorted({1, old // 2, *lower}):
            if 0 < value < old:
                yield (*script[:index], replace(decision, value=value), *script[index + 1 :])


def earlier(script: Script) -> Iterator[Script]:
    """Scripts with lower occurrence counts, for a shorter input that makes fewer iterations."""
    special = [each.occurrence for each in script if each.kind != "forced" and each.occurrence]
    for shift in dict.fromkeys([1, min(special), (min(special) + 1) // 2]) if special else ():
        yield tuple(
            replace(each, occurrence=each.occurrence - shift) if each.occurrence >= shift else each
            for each in script
        )


def beginnings(script: Script) -> Iterator[Script]:
    """The calm script on the same machine, and then those that end at preemption 1, 2, 4, 8..."""
    preemptions = [index for index, each in enumerate(script) if each.kind == "preempt"]
    ends = (preemptions[(1 << power) - 1] + 1 for power in range(len(preemptions).bit_length()))
    for end in (0, *ends):
        yield (*script[:end], *filter(is_of_machine, script[end:]))


def at_rare_sites(script: Script) -> Iterator[Script]:
    """Only the last one, two or four preemptions at sites that their threads had seldom passed.

    What a long run does in its loops seldom matters to a bug that comes after them.
    """
    rare = [each for each in script if each.occurrence < _RARE_OCCURRENCES]
    preemptions = [index for index, each in enumerate(rare) if each.kind == "preempt"]
    for count in (1, 2, 4):
        if count <= len(preemptions):
            yield tuple(rare[preemptions[-count] :])


def transplants(
    script: Script, calm: Observation, number_of: Callable[[str], int | None]
) -> Iterator[Script]:
    """Scripts that preempt a `calm` run once, at a site where `script` preempts, the latest first.

    Each site is tried where the calm run comes to it for the 1st, 2nd, 4th, 8th... time.
    """
    steps = calm.steps
    latest: dict[str, Decision] = {}
    for decision in reversed(script):
        if decision.kind == "preempt" and len(latest) < _TRANSPLANTED_SITES:
            latest.setdefault(decision.site, decision)
    visits = {site: np.flatnonzero(steps["site"] == number_of(site)) for site in latest}
    turns = np.flatnonzero(np.diff(steps["thread"].astype(np.int64))) + 1
    for power in range(len(steps).bit_length()):
        for site, decision in latest.items():
            for index in visits[site][(1 << power) - 1 :][:1]:
                thread = calm.threads[steps["thread"][index]].path
                following = steps["thread"][turns[turns > index][:1]]
                targets = [*(calm.threads[each].path for each in following), decision.target]
                moved = replace(decision, thread=thread, occurrence=int(steps["occurrence"][index]))
                yield from ((replace(moved, target=each),) for each in targets if each != thread)


def relinked(turns: Sequence[Decision], last: str) -> Script:
    """Makes each switch go to the thread of the next, and the final one to `last`.

    A switch ends a turn of its thread, so this keeps the order of the turns that are given.
    """
    script: list[Decision] = []
    for decision in reversed(turns):
        if decision.kind not in SWITCHES:
            script.append(decision)
        elif decision.thread != last:
            script.append(decision if decision.target == last else replace(decision, target=last))
            last = decision.thread
    return tuple(reversed(script))
