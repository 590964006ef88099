"""The race detector against a plain model of happens-before, on generated programs."""

import random
import struct
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import build

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Level, Outcome, PairKind, ResultFlag, RunFlag
from muzz.schedule.plan import random_plans

INTERPRETER = Path(__file__).parent / "programs" / "interpreter.c"
READ, WRITE, PEEK, POKE, LOAD, STORE, UPDATE, SWAP, FENCE, LOCK, UNLOCK, SPAWN, JOIN, YIELD = range(
    14
)
ACQUIRES, RELEASES = 1, 2
COPIES, PAGE = 16, 4096
TO_GRANULES, TO_BYTES = 4, 8  # as in detect/races/cells.h


class Operation(NamedTuple):
    thread: int
    kind: int
    copy: int = 0
    target: int = 0
    size: int = 0


class Access(NamedTuple):
    number: int
    copy: int
    place: set
    writes: bool
    atomic: bool


def plain_access(rng, ranges):
    if ranges and rng.random() < 0.3:
        target, size = rng.choice([0, 5, PAGE - 3, PAGE]), rng.choice([PAGE, 2 * PAGE + 9, 700])
    else:
        target = rng.choice([0, PAGE - 8]) * ranges + rng.randrange(12)
        size = rng.choice([1, 1, 2, 4, 4, 8, 8, 16, 32])
    return rng.choice([READ, WRITE]), target, size


def sweep(rng, first, extent):
    """One site's accesses to neighbouring places, which make the detector widen them."""
    size, start = rng.choice([1, 4, 8]), rng.randrange(extent)
    stride = rng.choice([0, size, size, 8, 40])
    return [first._replace(target=start + n * stride, size=size) for n in range(rng.randint(3, 15))]


def generate(rng, crowd, sweeps=False):
    """Threads form a tree. Each program has a style, or nearly all would race at once."""
    threads = rng.randint(70, 180) if crowd else rng.randint(2, 5)
    style = rng.choice(["memory", "atomics", "atomics", "locks", "all"])
    variables, ranges = rng.randint(1, 3), rng.random() < 0.3
    extent = rng.choice([16, 96, 700, PAGE]) if sweeps else 0
    bodies = [[] for _ in range(threads)]
    for number in range(rng.randint(4, COPIES)):
        thread, copy = rng.randrange(threads), number
        choice = style if style != "all" else rng.choice(["memory", "atomics", "locks"])
        access = Operation(thread, *(each := plain_access(rng, ranges))[:1], copy, *each[1:])
        accesses = sweep(rng, access, extent) if sweeps and rng.random() < 0.8 else [access]
        if choice == "locks" and rng.random() < 0.8:
            lock = rng.choice([0, 0, 0, 1])
            bodies[thread] += [Operation(thread, LOCK, 0, lock), *accesses]
            bodies[thread].append(Operation(thread, UNLOCK, 0, lock))
        elif choice == "atomics" and rng.random() < 0.7:
            kind = rng.choice(
                [LOAD, LOAD, STORE, STORE, UPDATE, SWAP, FENCE, FENCE] * 3 + [PEEK, POKE]
            )
            bodies[thread].append(
                Operation(thread, kind, copy, rng.randrange(variables), rng.randrange(4))
            )
        else:
            bodies[thread] += accesses
        if rng.random() < 0.4:
            bodies[thread].append(Operation(thread, YIELD))
    for child in range(1, threads):
        parent = rng.choice([0, rng.randrange(child), child - 1])
        body = bodies[parent]
        start = rng.choice([0, rng.randint(0, len(body))])
        body.insert(start, Operation(parent, SPAWN, 0, child))
        if rng.random() < 0.9:
            end = rng.choice([len(body), rng.randint(start + 1, len(body))])
            body.insert(end, Operation(parent, JOIN, 0, child))
    return [operation for body in bodies for operation in body]


def hand_over(rng):
    """Two threads sweep one place under a lock, and one may access it again after its unlock."""
    operations = [Operation(0, SPAWN, 0, 1)]
    for thread in (0, 1):
        access = Operation(thread, rng.choice([READ, WRITE, WRITE]), thread, rng.randrange(4), 1)
        operations.append(Operation(thread, LOCK))
        operations += (access._replace(target=target) for target in range(24))
        operations.append(Operation(thread, UNLOCK))
        operations += [access._replace(copy=2 + thread)] * rng.randrange(2)
    return [*operations, Operation(0, JOIN, 0, 1)]


def model_races(events):
    """Each racing pair of copies, earlier first. A clock is the set of all accesses before it."""
    before, fenced, pending, locks = (defaultdict(set) for _ in range(4))
    # For each variable, what each thread has put at the head of its release sequences.
    heads = defaultdict(lambda: defaultdict(set))
    accesses, races = [], set()
    for (thread, kind, copy, target, size), succeeded in events:
        reads = kind in (LOAD, UPDATE, SWAP)
        writes = kind in (WRITE, POKE, STORE, UPDATE) or (kind == SWAP and succeeded)
        order = 0 if kind == SWAP and not succeeded else size
        if reads:
            (before if order & ACQUIRES else pending)[thread].update(*heads[target].values())
        if kind <= SWAP:
            place = set(range(target, target + size)) if kind <= WRITE else {("variable", target)}
            access = Access(len(accesses), copy, place, writes, kind >= LOAD)
            races |= {
                (other.copy, copy)
                for other in accesses
                if other.number not in before[thread]
                and (other.writes or writes)
                and not (other.atomic and access.atomic)
                and other.place & place
            }
            accesses.append(access)
            before[thread].add(access.number)
        if kind == POKE:
            heads[target].clear()
        elif kind >= LOAD and writes:
            if kind == STORE:
                heads[target] = defaultdict(set, {thread: heads[target][thread]})
            heads[target][thread] |= (before if order & RELEASES else fenced)[thread]
        elif kind == FENCE:
            before[thread] |= pending[thread] if order & ACQUIRES else set()
            fenced[thread] |= before[thread] if order & RELEASES else set()
        elif kind == LOCK and succeeded:
            before[thread] |= locks[target]
        elif kind == UNLOCK and succeeded:
            locks[target] |= before[thread]
        elif kind == SPAWN:
            before[target] |= before[thread]
        elif kind == JOIN:
            before[thread] |= before[target]
    return races


@pytest.fixture(scope="module")
def program():
    return prepare(build(INTERPRETER, "-fno-inline-functions", "-Wno-atomic-memory-ordering"))


def encode(operations):
    return b"".join(struct.pack("5H", *each) for each in operations)


def events_of(operations, seen):
    assert seen.outcome == Outcome.OK
    return [(operations[int(n) // 2], int(n) % 2) for n in seen.output.split()]


@pytest.mark.parametrize(
    ("points", "crowd", "programs"), [(False, False, 2500), (True, False, 1000), (False, True, 40)]
)
def test_the_detector_agrees_with_the_model(program, points, crowd, programs):
    copy_at = copies_by_site(program)
    rng, outcomes = random.Random(points + 2 * crowd), []
    with Executor(program, "fast", Target()) as executor:
        executor.set_levels(list(copy_at), Level.POINT if points else Level.OFF)
        for plan in random_plans(np.random.default_rng(1), programs):
            operations = generate(rng, crowd)
            flags = RunFlag.CHECK | RunFlag.QUIET
            seen = executor.observe(encode(operations), plan=plan, flags=flags)
            events = events_of(operations, seen)
            expected = model_races(events)
            found = {
                (copy_at[each.sites[0]], copy_at[each.sites[1]])
                for each in seen.suspects
                if each.sites[1] in copy_at
            }
            # Of the earlier accesses that one races with, the detector need name only the latest.
            story = "\n".join(map(str, [found, *events]))
            assert {later for _, later in found} == {later for _, later in expected}, story
            assert not points or found <= expected, story
            outcomes.append(bool(expected))
    assert 0.1 < np.mean(outcomes) < 0.9


def test_wide_accesses_neither_hide_a_race_nor_make_one_up(program):
    """Only runs that are not recorded widen, so a recorded one tells the model what happened."""
    copy_at = copies_by_site(program)
    sites, rng, outcomes = list(copy_at), random.Random(4), Counter()
    with Executor(program, "fast", Target()) as executor:
        roles = executor.seen["roles"]
        for plan in random_plans(np.random.default_rng(1), 1200):
            is_general = rng.random() < 0.8
            operations = generate(rng, crowd=False, sweeps=True) if is_general else hand_over(rng)
            data = encode(operations)
            events = events_of(operations, executor.observe(data, plan=plan, flags=RunFlag.QUIET))
            # The search would keep both, and so report each pair and doubt each site only once.
            executor.seen["pair_tags"][:] = 0
            roles[sites] = rng.choice([0, 0, 0, TO_GRANULES, TO_GRANULES | TO_BYTES])
            before = roles[sites] // TO_GRANULES
            executor.inputs[: len(data)] = np.frombuffer(data, np.uint8)
            run = executor.runs[0]
            run["input_offset"], run["input_size"] = 0, len(data)
            run["plan"], run["flags"] = plan, RunFlag.CHECK
            executor.run_batch(1)
            assert executor.results[0]["flags"] & ResultFlag.RACE_CHECKED
            races = [pair for pair in executor.pairs().tolist() if pair[2] == PairKind.RACE]
            found = {copy_at[later] for _, later, *_ in races if later in copy_at}
            expected = {later for _, later in model_races(events)}
            assert found == expected, "\n".join(map(str, events))
            outcomes[bool(expected), bool((roles[sites] // TO_GRANULES > before).any())] += 1
    # With and without a race, and with and without a doubt.
    assert len(outcomes) == 4
    assert min(outcomes.values()) > 10


def copies_by_site(program):
    """The copies are alike, so each has an equal share of the sites of `perform`, in order."""
    sites = [n for n in range(1, len(program.sites)) if program.sites[n].function == "perform"]
    assert len(sites) % COPIES == 0
    return {site: index * COPIES // len(sites) for index, site in enumerate(sites)}
