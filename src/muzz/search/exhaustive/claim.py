"""What the exhaustive search can say: how far it got, and what that rests on."""

from collections.abc import Iterator, Sequence

import msgspec

from muzz.executor.target import Target
from muzz.runtime.protocol import DecisionKind
from muzz.search.exhaustive.layout import Bound, Escape, Met
from muzz.search.exhaustive.proof import PROCESSORS, Proof

_ANY = int(Bound.NO_LIMIT)

# For each kind of decision that a run makes as it goes: how many values other than the calm one
# each thread may have, and the words for that.
ALLOWANCES: dict[int, tuple[int, str]] = {
    DecisionKind.WAITER: (_ANY, ""),
    DecisionKind.STALE: (_ANY, ""),
    DecisionKind.OVERTAKEN: (_ANY, ""),
    DecisionKind.SPURIOUS: (1, "Each thread wakes spuriously at most once."),
    DecisionKind.TIMEOUT: (3, "After a thread's third timeout, its next ones wait for all others."),
    DecisionKind.EXCHANGE: (1, "Each thread has at most one compare-exchange fail spuriously."),
    DecisionKind.THREADS: (1, "Each thread fails to start another at most once."),
    DecisionKind.MEMORY: (1, "Each thread fails to get memory at most once."),
    DecisionKind.IO: (1, "Each thread has at most one call of I/O fail or come up short."),
}

RANDOM = 1 << DecisionKind.RANDOM | 1 << DecisionKind.EARLY_RANDOM
"""Among the `Met` bits."""

_COUNTS = sorted(count or 4 for count in PROCESSORS)
_CONDITIONS = {
    **{1 << kind: words for kind, (_, words) in ALLOWANCES.items() if words},
    Met.SPIN: "A turn of a loop that changes nothing is not repeated.",
    Met.REUSE: "Freed memory is used again never or at once, in the order that each run met it.",
    1 << DecisionKind.PROCESSORS: (
        f"The machine has {', '.join(map(str, _COUNTS[:-1]))} or {_COUNTS[-1]} processors."
    ),
    1
    << DecisionKind.CLOCK: "The clock starts on a whole second or, if threads use it, just before.",
    RANDOM: "Random numbers come from one fixed stream.",
}

_ESCAPES = {
    Escape.FAILED: "a run failed",
    Escape.RACE: "there is a race with a call, at which threads cannot be switched",
    Escape.LENGTH: f"a run has over {Bound.MAX_MOVES:,} steps, or a wait that counts its turns",
    Escape.THREADS: f"a run starts more than {Bound.LANES - 2} threads",
    Escape.LIBRARY: "a prebuilt library is called while there are threads",
    Escape.SUSPECT: "two accesses look like a race, which no run has proved",
    Escape.UNTRIED_LOAD: (
        "a load that is volatile, in assembly, wider than 8 bytes or of mixed sizes could miss a "
        "store, which only other atomics are made to do"
    ),
    Escape.START_UP: "a thread is started during start-up, whose schedule is not varied",
    Escape.NAME: "a thread's name is read while another thread could change it",
    Escape.PRIORITY: "a thread reads or sets the priority of another, which may have ended",
    Escape.KEY: "a key is deleted while other threads could use it",
    Escape.MAIN_LEAVES: "main calls pthread_exit, so that any thread may run the exit handlers",
    Escape.SIGNAL: "the program uses signals or timers",
    Escape.PROCESS: "the program has child processes or shared mappings",
    Escape.CANCEL: "a thread is cancelled, or detached while it is being joined",
    Escape.ABANDONED: "a thread ends while it holds a lock",
    Escape.ANNOTATION: "annotations hide accesses from the race detector",
    Escape.STALL: "its timeouts take longer than --stall allows while threads could run",
    Escape.ENDING: "a run ends while other threads are still at work",
    Escape.STATUS: "the exit status depends on the schedule",
    Escape.DIVERGED: "two runs under one schedule went differently",
    Escape.UNFINISHED: "a run passed a limit, or left the scheduler's control",
    Escape.OUTPUT: "the order of its output matters, and printing is no scheduling point",
}


class Claim(msgspec.Struct, frozen=True, kw_only=True):
    """It is stored with the totals. Whether anything was found is for the verdict to say."""

    is_complete: bool
    """Every execution was run, and nothing escaped."""
    executions: int
    asked: bool = False
    """By --exhaustive. Otherwise only a complete claim is worth telling."""
    inputs: int = 1
    complete_inputs: int = 0
    preemptions: int | None = None
    """For every input, all schedules with up to so many have been run."""
    estimate: float = 0.0
    conditions: tuple[str, ...] = ()
    obstacles: tuple[str, ...] = ()
    """What keeps it from ever being complete."""


def obstacles_in(escapes: int) -> tuple[str, ...]:
    """Words for some `Escape`s."""
    return tuple(words for escape, words in _ESCAPES.items() if escapes & escape)


def claim_of(proofs: Sequence[Proof], target: Target, *, asked: bool) -> Claim:
    """For all the starting inputs together."""
    escapes = met = 0
    for proof in proofs:
        escapes, met = escapes | proof.escapes, met | proof.met
    complete = sum(not (each.is_open or each.escapes) for each in proofs)
    preemptions = min((each.preemptions for each in proofs if each.is_open), default=-1)
    return Claim(
        is_complete=complete == len(proofs) and (asked or not met & RANDOM),
        executions=sum(each.executions for each in proofs),
        asked=asked,
        inputs=len(proofs),
        complete_inputs=complete,
        preemptions=preemptions if preemptions >= 0 and not escapes else None,
        estimate=float(sum(each.estimate for each in proofs)),
        conditions=tuple(_conditions(met, target)),
        obstacles=obstacles_in(escapes),
    )


def _conditions(met: int, target: Target) -> Iterator[str]:
    yield f"The memory model is {target.memory_model}."
    if target.memory_model != "sc" and met & Met.WEAK:
        yield "A store is missed for at most 64 atomic operations, 1 ms, or 4 loads by a thread."
        yield (
            "System calls, streams, exceptions and other prebuilt code count as fences. Volatile "
            "accesses and assembly acquire and release. No load sees a store that runs after it."
        )
    if met & Met.TIME:
        yield (
            "Sleeps and timeouts end in the order of their deadlines, and those of over "
            f"{target.stall_ns / 1e9:g} s only when no thread can run. Work takes a fixed time, "
            "and a thread reads the clock right after its previous step."
        )
    yield from (words for bits, words in _CONDITIONS.items() if met & bits)
    yield (
        "Nothing depends on where memory lies, on the ids of threads and keys, on the order of "
        "printed output, on how soon a thread ends after its last step, or on a raw futex wait "
        "that returns for no reason."
    )
    yield (
        "Nothing depends on a switch inside the C or C++ library, or on state that lies in those, "
        "such as a C++ stream, the locale or what `gmtime` points to. Locks, C streams and the "
        "order of calls such as `strtok` and `getenv` are covered."
    )


def combined(claims: Sequence[Claim]) -> Claim | None:
    """For the tests of a suite together."""
    if not claims:
        return None
    bounds = [-1 if c.preemptions is None else c.preemptions for c in claims if not c.is_complete]
    return Claim(
        is_complete=not bounds,
        executions=sum(each.executions for each in claims),
        asked=claims[0].asked,
        preemptions=min(bounds) if min(bounds, default=-1) >= 0 else None,
        estimate=sum(each.estimate for each in claims),
        conditions=tuple(dict.fromkeys(words for each in claims for words in each.conditions)),
        obstacles=tuple(dict.fromkeys(words for each in claims for words in each.obstacles)),
    )
