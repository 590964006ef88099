"""Scripts of threading calls and signals. Worker 1 makes the calls that may block."""

import signal

NEEDS_NETWORK = False
TRY, WAIT, PAST, FAR, INVALID = range(5)
QUICK_CALLS = 23
SA_ONSTACK, SA_RESTART, SA_NODEFER = 0x8000000, 0x10000000, 0x40000000
SIGNALS = [signal.SIGUSR1.value, signal.SIGUSR2.value, 40]


def generate(random):
    for index in range(3):
        kind, robust, shared = random.randrange(4), random.randrange(2), random.randrange(2)
        yield f"0 mutex_init {index} {kind} {robust} {shared}"
    yield f"0 rwlock_init 0 {random.choice([0, 2])}"
    for number in SIGNALS:
        yield _action(random, number)
    yield "1 sigmask 2 0"
    topics = random.sample([_mutexes, _others, _signals, _cancelling], 2)
    # A signal may end a condition wait, as it does under muzz. And versions of glibc differ on
    # whether a thread that is cancelled in a wait gets its old mask back.
    unspecified = ["cond_wait"] * (_signals in topics)
    unspecified += ["sigsuspend", "ppoll"] * (_cancelling in topics)
    for _ in range(random.randrange(20, 60)):
        line = random.choice(random.choice(topics)(random))
        if line.split()[1] not in unspecified:
            yield line


def _way(random, worker):
    return random.choice([WAIT, WAIT, FAR, PAST] if worker else [TRY, TRY, PAST, INVALID])


def _mutexes(random):
    worker, mutex = random.randrange(2), random.choice([0, 0, 0, 1, 2])
    return [
        *[f"{worker} lock {mutex} {_way(random, worker)}", f"{worker} unlock {mutex}"] * 4,
        *[f"1 cond_wait {_way(random, 1)}", f"0 cond_signal {random.randrange(2)}"] * 2,
        f"{worker} consistent {mutex}",
        f"{worker} exit",
    ]


def _others(random):
    worker = random.randrange(2)
    return [
        f"{worker} rwlock 0 {_way(random, worker)} {random.randrange(2)}",
        f"{worker} rwunlock 0",
        f"{worker} sem_wait {_way(random, worker)}",
        random.choice(["0 sem_post", "0 sem_value"]),
    ]


def _set(random):
    return sum(1 << number - 1 for number in SIGNALS if random.random() < 0.4)


def _action(random, number):
    flags = sum(flag for flag in (SA_ONSTACK, SA_RESTART, SA_NODEFER) if random.random() < 0.4)
    return f"0 sigaction {number} {random.choice([1, 1, 1, 0])} {flags} {_set(random)}"


def _signals(random):
    number, waits = random.choice(SIGNALS), random.randrange(2)
    stack = random.choice(["0 65536", "0 65536", "2 0", "0 100", "77 65536"])
    return [
        *[f"0 kill {number}", f"0 pthread_kill {number} 1"] * 2,
        f"0 sigqueue {number} {random.randrange(9)}",
        _action(random, number),
        f"1 sigmask {random.randrange(3)} {_set(random)}",
        f"1 sigaltstack {stack}",
        f"{random.randrange(2)} sigpending",
        f"1 sigsuspend {_set(random)}",
        f"{waits} sigwait {_set(random)} {waits}",
        f"1 ppoll {_set(random)} {waits}",
        random.choice(["1 pause", "1 sleep 1000", f"1 futex_wait 0 {waits}"]),
    ]


def _cancelling(random):
    return ["0 cancel 1", *[f"1 quick {random.randrange(QUICK_CALLS)}"] * 2]
