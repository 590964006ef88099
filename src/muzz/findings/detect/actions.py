"""What threads do and wait for, in words. Each phrase follows a thread's name."""

from muzz.findings.model import thread_label
from muzz.runtime.protocol import Op

READS = frozenset({Op.READ, Op.ATOMIC_READ})
ACCESSES = READS | {Op.WRITE, Op.ATOMIC_WRITE, Op.ATOMIC_UPDATE}
LOCKINGS = frozenset({Op.LOCK, Op.READ_LOCK, Op.WRITE_LOCK})
CALLS = frozenset({Op.CALL, Op.RESULT, Op.REENTER})
ON_THREADS = frozenset({Op.CREATE, Op.START, Op.JOIN, Op.END, Op.CANCEL})

# Each row has the phrase for a step, the phrase for a thread that is stuck at that step, and what
# the object is called if it has no name.
_PHRASES = {
    Op.READ: ("reads {}", "keeps reading {}", "memory"),
    Op.ATOMIC_READ: ("atomically reads {}", "keeps reading {}", "memory"),
    Op.WRITE: ("writes {}", "keeps writing {}", "memory"),
    Op.ATOMIC_WRITE: ("atomically writes {}", "keeps writing {}", "memory"),
    Op.ATOMIC_UPDATE: ("atomically updates {}", "keeps updating {}", "memory"),
    Op.FREE: ("frees {}", "runs on", "memory"),
    Op.LOCK: ("locks {}", "waits to lock {}", "a mutex"),
    Op.TRY_LOCK: ("tries to lock {}", "keeps trying to lock {}", "a mutex"),
    Op.READ_LOCK: ("locks {} for reading", "waits to lock {} for reading", "a lock"),
    Op.WRITE_LOCK: ("locks {} for writing", "waits to lock {} for writing", "a lock"),
    Op.UNLOCK: ("unlocks {}", "runs on", "a mutex"),
    Op.WAIT: ("waits on {}", "waits for a signal on {}", "a condition variable"),
    Op.SIGNAL: ("signals {}", "keeps signalling {}", "a condition variable"),
    Op.BROADCAST: ("broadcasts on {}", "keeps signalling {}", "a condition variable"),
    Op.BARRIER: ("comes to {}", "waits for the others at {}", "a barrier"),
    Op.SEMAPHORE_WAIT: ("waits on {}", "waits for a post on {}", "a semaphore"),
    Op.SEMAPHORE_POST: ("posts {}", "runs on", "a semaphore"),
    Op.ONCE: ("comes to a one-time initialisation", "waits for a one-time initialisation", ""),
    Op.DESTROY: ("destroys {}", "waits to destroy {}", "a synchronisation object"),
    Op.FUTEX_WAIT: ("waits on {}", "waits for a wake-up on {}", "a futex"),
    Op.FUTEX_WAKE: ("wakes the waiters on {}", "runs on", "a futex"),
    Op.IO: ("calls {}", "waits in {}", "the kernel"),
    Op.POLL: ("polls descriptors", "waits for a descriptor to be ready", ""),
    Op.CALL: ("calls {}", "keeps calling {}", "a library"),
    Op.RESULT: ("uses the result of {}", "runs on", "a call"),
    Op.REENTER: ("calls {} in a signal handler", "calls {} in a signal handler", "libc"),
    Op.KILL: ("sends a signal", "runs on", ""),
    Op.SIGNAL_WAIT: ("waits for a signal", "waits for a signal", ""),
    Op.CHILD_WAIT: ("waits for a child process", "waits for a child process", ""),
    Op.CANCEL: ("cancels {}", "runs on", ""),
    Op.CREATE: ("starts {}", "runs on", ""),
    Op.START: ("begins", "has not begun", ""),
    Op.JOIN: ("joins {}", "waits to join {}", ""),
    Op.END: ("ends", "runs on", ""),
    Op.LINGER: ("finishes", "runs on", ""),
    Op.SLEEP: ("sleeps", "keeps sleeping and trying again", ""),
    Op.YIELD: ("yields", "keeps yielding", ""),
    Op.WORK: ("goes on with a loop", "runs on", ""),
    Op.EXIT: ("calls exit", "waits to exit", ""),
    Op.DRAIN: ("returns from the harness", "has returned from the harness", ""),
}


def doing(op: int, target: int, name: str) -> str:
    """The phrase for a step, such as "locks queue_lock"."""
    return _phrase(0, op, target, name)


def awaiting(op: int, target: int, name: str) -> str:
    """The phrase for a step that never ends, such as "waits to lock queue_lock"."""
    return _phrase(1, op, target, name)


def not_yet(op: int, name: str) -> str:
    """The phrase for a change that a thread was kept from making."""
    return f"has yet to {'free' if op == Op.FREE else 'write'} {name or 'memory'}"


def _phrase(form: int, op: int, target: int, name: str) -> str:
    phrases = _PHRASES[op]
    return phrases[form].format(thread_label(target) if op in ON_THREADS else name or phrases[2])
