"""Generated programs for interpreter.c, and their outcomes by brute force over a model."""

import re
from pathlib import Path
from typing import NamedTuple

from exhaustive.exhausting import STUCK

SOURCE = Path(__file__).with_name("interpreter.c")

_KINDS = re.findall(r"\w+", re.search(r"enum kind \{(.*?)\}", SOURCE.read_text(), re.S)[1].lower())
_THREADS, _STEPS, _MODULUS = 4, 16, 1000003

# Each family lists pieces of a thread. `p` stands for a place, and `v` for a value of its own.
_ATOMICS = ["load p", "store p v", "add p", "swap p v", "load p, unless 0 1, store p v"]
_LOCKED = "lock p, get p, set p v, unlock p"
FAMILIES = {
    "atomics": _ATOMICS,
    "locks": [
        _LOCKED,
        "lock 0, lock 1, get 1, set 0 v, unlock 0, unlock 1",
        "lock 1, add 0, lock 0, get 0, unlock 0, unlock 1",
        "try p, unless 0 3, get p, set p v, unlock p",
        "lock p, add 0, unlock p",
        *_ATOMICS[:3],
    ],
    "conditions": [
        "lock 0, wait, set 0 0, unlock 0",
        "lock 0, set 0 v, signal, unlock 0",
        "lock 0, set 0 v, unlock 0, broadcast",
        "lock 0, timed, get 0, unlock 0",
        "signal",
        "add 0",
    ],
    "spins": [
        *("spin p", "doze p", "poll p", "grab 1, add 0, store 1 0", "store p v", "store p 0"),
        *("sleep, add p", _LOCKED),
    ],
    "counting": [
        *("read_lock, load 0, load 0, release", "write_lock, add 0, add 0, release"),
        *("post", "post, add 0", "take, load 0", "try_take", "meet, add 0", "once 0 v"),
    ],
    "kernel": ["send 0 v", "add 0, send 0 v", "receive", "park p", "store p v, unpark p", "load p"],
}


class Step(NamedTuple):
    kind: str
    place: int = 0
    value: int = 0


def generate(rng, family):
    """A program of two or three threads, from a `random.Random`."""
    count, values = rng.randint(2, 3), iter(range(1, 16))
    # Most pieces use one place, or few programs would have any conflict.
    places = rng.choice(["0", "001", "01"])

    def steps(piece):
        place, value = rng.choice(places), str(next(values))
        words = (each.split() for each in piece.split(", "))
        fill = {"p": place, "v": value}
        return [Step(kind, *(int(fill.get(w, w)) for w in rest)) for kind, *rest in words]

    def thread():
        pieces = rng.choices(FAMILIES[family], k=rng.randint(1, 2 + (family == "atomics")))
        return [step for piece in pieces for step in steps(piece)]

    while True:
        values = iter(range(1, 16))
        program = [thread() for _ in range(count)]
        # With a third, one's deadline can pass while another reads the clock.
        if sum(step.kind == "timed" for each in program for step in each) <= 2:
            return program


def encode(program):
    threads = (
        b"".join(bytes([_KINDS.index(kind), *rest]) for kind, *rest in each) for each in program
    )
    return b"".join(each.ljust(3 * _STEPS, b"\0") for each in threads)


class _Thread(NamedTuple):
    at: int = 0
    stage: int = 0
    """Within a step that is several."""
    held: int = 0
    """A result that it has yet to note."""
    latest: int = 0
    hash: int = 0
    has_woken: bool = False


class _World(NamedTuple):
    cells: tuple = (0, 0)
    guarded: tuple = (0, 0)
    locks: tuple = (False, False)
    waiting: tuple = ()
    """Of (queue, thread, is timed), the oldest first."""
    woken: frozenset = frozenset()
    readers: int = 0
    """-1 for a writer."""
    semaphore: int = 0
    once: int = -2
    """-2 before it has begun, -1 while it runs, and then its result."""
    pipe: tuple = ()


def outcomes(program):
    """Every status that the interpreter can end with, by trying each thread at each state."""
    start = _World(), tuple(_Thread() for _ in program)
    seen, stack, found = {start}, [start], set()
    while stack:
        world, threads = state = stack.pop()
        following = {
            (new, _with(threads, number, thread))
            for number, steps in enumerate(program)
            if threads[number].at < len(steps)
            for new, thread in _moves(world, number, threads[number], steps[threads[number].at])
        } - {state}
        if not following:
            is_done = all(each.at >= len(s) for each, s in zip(threads, program, strict=True))
            found.add(_status(world, threads) if is_done else STUCK)
        stack += following - seen
        seen |= following
    return found


def _status(world, threads):
    total = 0
    for thread in threads:
        total = (total * 1009 + thread.hash) % _MODULUS
    for cell, guarded in zip(world.cells, world.guarded, strict=True):
        total = (total * 1013 + cell * 16 + guarded) % _MODULUS
    return 1 + total


def _with(items, index, item):
    return (*items[:index], item, *items[index + 1 :])


def _moves(world, number, thread, step):
    """Yields each world and thread that one move of a thread can lead to."""
    kind, place, value = step
    cell, is_locked, stage = world.cells[place], world.locks[place], thread.stage

    def done(seen=None, skip=0, **changes):
        after = thread._replace(at=thread.at + 1 + skip, stage=0, held=0)
        if seen is not None:
            after = after._replace(latest=seen, hash=(thread.hash * 37 + seen + 1) % _MODULUS)
        return world._replace(**changes), after

    def go_on(to, held=0, has_woken=thread.has_woken, **changes):
        return world._replace(**changes), thread._replace(stage=to, held=held, has_woken=has_woken)

    def cells(new):
        return _with(world.cells, place, new)

    def locks(new):
        return _with(world.locks, place, new)

    def queued(queue, is_timed=False):
        return (*world.waiting, (queue, number, is_timed))

    def waking(chosen):
        rest = tuple(each for each in world.waiting if each not in chosen)
        return {"waiting": rest, "woken": world.woken | {each[1] for each in chosen}}

    def waiters(queue):
        return [each for each in world.waiting if each[0] == queue]

    is_woken, awake = number in world.woken, world.woken - {number}
    match kind, stage:
        case "load", _:
            yield done(cell)
        case "store", _:
            yield done(cells=cells(value))
        case "add", _:
            yield done(cell, cells=cells(cell + 1))
        case "swap", _:
            yield done(cell, cells=cells(cell or value))
        case "unless", _:
            yield done(skip=0 if thread.latest else value)
        case "spin" | "doze", _ if cell:
            yield done(cell)
        case "grab", _:
            yield go_on(0, cells=cells(1)) if cell else done(cells=cells(1))
        case "poll", _ if not is_locked and world.guarded[place]:
            yield done(world.guarded[place])
        case "lock", _ if not is_locked:
            yield done(locks=locks(True))
        case "try", _:
            yield done(int(not is_locked), locks=locks(True))
        case "unlock", _:
            yield done(locks=locks(False))
        case "get", _:
            yield done(world.guarded[place])
        case "set", _:
            yield done(guarded=_with(world.guarded, place, value))
        case "wait", 0 if world.guarded[0]:
            yield done(world.guarded[0])
        case "wait" | "timed", 0:
            yield go_on(1, locks=locks(False), waiting=queued("changed", kind == "timed"))
            if not thread.has_woken:
                yield go_on(2, has_woken=True, locks=locks(False))
        case "wait" | "timed", 1 if is_woken:
            yield go_on(2, woken=awake)
        case "timed", 1 if next(each for each in world.waiting if each[2])[1] == number:
            yield go_on(2, 1, waiting=tuple(each for each in world.waiting if each[1] != number))
        case "wait" | "timed", 2 if not is_locked:
            yield done(thread.held if kind == "timed" else world.guarded[0], locks=locks(True))
        case "signal", _:
            yield from [done(**waking([each])) for each in waiters("changed")] or [done()]
        case "broadcast", _:
            yield done(**waking(waiters("changed")))
        case "read_lock", _ if world.readers >= 0:
            yield done(readers=world.readers + 1)
        case "write_lock", _ if not world.readers:
            yield done(readers=-1)
        case "release", _:
            yield done(readers=max(world.readers - 1, 0))
        case "post", _:
            yield done(semaphore=world.semaphore + 1)
        case "take", _ if world.semaphore:
            yield done(semaphore=world.semaphore - 1)
        case "try_take", _:
            yield done(min(world.semaphore, 1), semaphore=max(world.semaphore - 1, 0))
        case "once", 0 if world.once != -1:
            yield done(world.once) if world.once >= 0 else go_on(1, once=-1)
        case "once", 1:
            yield done(value + cell, once=value + cell, cells=cells(cell + 1))
        case "send", _:
            yield done(pipe=(*world.pipe, value))
        case "receive", _ if world.pipe:
            yield done(world.pipe[0], pipe=world.pipe[1:])
        case "park", 0:
            yield done(0) if cell else go_on(1, waiting=queued(place))
        case "park", 1 if is_woken:
            yield done(1, woken=awake)
        case "unpark", _:
            yield from [done(1, **waking([each])) for each in waiters(place)] or [done(0)]
        case "meet", 0:
            others = waiters("barrier")
            yield done(1, **waking(others)) if others else go_on(1, waiting=queued("barrier"))
        case "meet", 1 if is_woken:
            yield done(0, woken=awake)
        case "sleep", _:
            yield done()
