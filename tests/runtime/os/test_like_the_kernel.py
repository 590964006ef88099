"""What passes on the real kernel passes under muzz, in each variant, and repeats step for step."""

import re
from contextlib import ExitStack

import numpy as np
import pytest
from cases import build_cases, furnish, names_in, snapshot
from repeating import set_points, story
from support import build_text, run

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome, RunFlag, Threading
from muzz.schedule.plan import random_plans

TOPICS = ("time", "streams", "network", "signals", "stacks", "files", "processes", "sharing")
SOURCES = [f"like_{topic}.c" for topic in TOPICS]
# The kernel schedules child processes, so their parents' steps need not repeat.
WITH_CHILDREN = names_in("like_processes.c", "like_sharing.c")
# AddressSanitizer prints one of these when a program first changes stacks.
STACK_WARNING = re.compile(r"==\d+==WARNING: ASan (doesn't fully|is ignoring.*\n.*\n).*\n")
WAYS = [("fast", Threading.FIBERS), *((name, Threading.REAL) for name in ("fast", "asan", "tsan"))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return furnish(tmp_path_factory.mktemp("user"))


@pytest.fixture(scope="module")
def executors(folder):
    """All cases share these, so each also shows that the ones before it left nothing behind."""
    program = prepare(build_cases(*SOURCES)[0])
    target = Target(directory=str(folder), timeout_ms=10_000)
    with ExitStack() as stack:
        yield [stack.enter_context(Executor(program, name, target, way)) for name, way in WAYS]


@pytest.fixture(scope="module")
def cases():
    return build_cases(*SOURCES)


@pytest.mark.parametrize("name", names_in(*SOURCES))
def test_case(name, cases, executors, folder, tmp_path):
    program, data = cases[0], cases[1][name]
    run(program, input=data.decode(), cwd=furnish(tmp_path))

    before = snapshot(folder)
    for index, plan in enumerate(random_plans(np.random.default_rng(1), 24)):
        set_points(executors[0], index % 2)
        first = executors[0].observe(data, plan=plan, flags=RunFlag.TRACE)
        replays = executors if index < 2 else []
        for seen in (
            first,
            *(e.observe(data, first.schedule, flags=RunFlag.TRACE) for e in replays),
        ):
            way = (seen.variant, seen.threading, index, seen.message, seen.output)
            errors = STACK_WARNING.sub("", seen.report)
            assert (seen.outcome, seen.code, errors, seen.faults) == (Outcome.OK, 0, "", ()), way
            assert name in WITH_CHILDREN or story(seen) == story(first), way
    # The search's own runs keep their files in memory for as long as they can.
    search = executors[0]
    set_points(search, False)
    search.inputs[0], search.runs["input_size"][:3] = data[0], 1
    assert search.run_batch(3) == 3
    assert search.results[["outcome", "code"]][:3].tolist() == [(Outcome.OK, 0)] * 3
    assert snapshot(folder) == before


def test_a_client_that_keeps_trying_never_connects_to_itself():
    """Linux does that once in some thousands of tries. Under muzz it would be so in every run."""
    source = """
        #include <arpa/inet.h>
        #include <unistd.h>
        int main(void) {
          struct sockaddr_in nobody = {AF_INET, htons(40001), {htonl(INADDR_LOOPBACK)}};
          for (int tries = 0; tries < 30000; tries++) {
            int fd = socket(AF_INET, SOCK_STREAM, 0);
            if (!connect(fd, (void *)&nobody, sizeof nobody)) return 1;
            close(fd);
          }
        }
    """
    with Executor(prepare(build_text(source)), "fast", Target(timeout_ms=20_000)) as executor:
        seen = executor.observe(b"")
    assert (seen.outcome, seen.code) == (Outcome.OK, 0)
