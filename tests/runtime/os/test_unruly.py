"""A target that misbehaves costs one run, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from cases import PROGRAMS, build_cases, furnish, snapshot
from support import build

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from muzz.runtime.protocol import News, Outcome, Threading
from muzz.schedule.machine import RANDOM
from muzz.schedule.plan import calm_plan

WAYS = [Threading.FIBERS, Threading.REAL, Threading.KERNEL]
MARK = "MUZZ_TEST_FAMILY"
KEEPER = os.path.realpath(sys.executable)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(MARK, str(tmp_path))
    user = furnish(tmp_path / "outer" / "user")
    before = snapshot(user.parent)
    yield user
    assert snapshot(user.parent) == before


def family():
    """The living processes that this test's programs have started."""
    return [
        process
        for process in psutil.process_iter(["environ", "name", "status", "exe"])
        if (process.info["environ"] or {}).get(MARK) == os.environ[MARK]
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


def run_case(name, folder, threading=Threading.FIBERS, timeout_ms=5000):
    """Runs a case twice, and checks that a good run after it goes as ever."""
    program, cases = build_cases("unruly.c")
    target = Target(directory=str(folder), memory_mb=100, timeout_ms=timeout_ms)
    with Executor(prepare(program), "fast", target, threading) as executor:
        for _ in range(2):
            seen, after = executor.observe(cases[name]), executor.observe(cases["behaves"])
            assert (after.outcome, after.output) == (Outcome.OK, b"well\n")
        names = [each.info["name"] for each in family() if each.info["exe"] != KEEPER]
        assert names in (["program"], ["program"] * 2)  # the server and a worker
    return seen


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("maps_memory", Outcome.OUT_OF_MEMORY, "100 MB"),
        ("maps_shared_memory", Outcome.LIMIT, "memory"),
        ("has_a_greedy_child", Outcome.LIMIT, "child"),
        ("fills_a_file", Outcome.LIMIT, "MB"),
        ("makes_many_files", Outcome.LIMIT, "10,000 files"),
        ("nests_folders", Outcome.OK, ""),
        ("opens_many_files", Outcome.LIMIT, "files open"),
        ("forks_and_forks", Outcome.LIMIT, "processes"),
        ("closes_every_descriptor", Outcome.OK, ""),
        ("kills_its_group_and_its_parent", Outcome.OK, ""),
        ("hides_a_crash", Outcome.CRASH, ""),
        ("hides_an_abort", Outcome.CRASH, ""),
        ("waits_for_a_client", Outcome.SERVING, "accept"),
        ("waits_for_a_file_to_change", Outcome.UNCONTROLLED, "read"),
    ],
)
def test_outcome(name, outcome, words, folder):
    seen = run_case(name, folder)
    assert seen.outcome == outcome, seen.output
    assert words in seen.message


@pytest.mark.parametrize("name", ["scribbles_over_the_runtime", "scribbles_garbage"])
def test_scribbling_costs_one_run(name, folder):
    assert run_case(name, folder, timeout_ms=300).outcome != Outcome.OK


@pytest.mark.parametrize("name", ["calls_a_null_pointer", "smashes_its_stack"])
def test_a_crash_that_baffles_the_unwinder_is_not_dropped(name):
    program, cases = build_cases("unruly.c")
    with Executor(prepare(program), "fast", Target()) as executor:
        seen = executor.observe(cases[name])
    assert seen.outcome == Outcome.CRASH
    assert seen.result["news"] & News.FAILURE
    assert seen.survivors[0].stack[0].module.endswith("program")


def test_output_is_capped(folder):
    seen = run_case("floods_its_output", folder)
    assert (seen.outcome, len(seen.output)) == (Outcome.OK, 1 << 20)


@pytest.mark.parametrize("threading", WAYS)
@pytest.mark.parametrize("name", ["leaves_daemons", "damages_the_folder"])
def test_nothing_is_left(name, threading, folder):
    seen = run_case(name, folder, threading)
    assert seen.outcome == Outcome.OK, seen.output


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_daemons_end_when_muzz_is_killed(folder, tmp_path):
    program, cases = build_cases("unruly.c")
    prepare(program).variant("fast")
    (tmp_path / "seeds").mkdir()
    (tmp_path / "seeds" / "seed").write_bytes(cases["waits_for_its_daemons"])
    command = ["muzz", "fuzz", "-i", "seeds", "-t", "60000", "--", program]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as fuzzer:
        try:
            wait_until(lambda: any(process.info["name"] == "sleep" for process in family()))
        finally:
            fuzzer.send_signal(signal.SIGKILL)
    wait_until(lambda: not family())


def test_chance_comes_only_from_the_plan(folder):
    program, cases = build_cases("unruly.c")

    def shown(threading, stream):
        plan = calm_plan()
        plan["machine"][RANDOM] = stream
        with Executor(prepare(program), "fast", Target(), threading) as executor:
            return executor.observe(cases["shows_what_varies"], plan=plan).output.split()

    first, other = shown(Threading.FIBERS, 1), shown(Threading.FIBERS, 2)
    assert first == shown(Threading.REAL, 1)
    assert first[:2] == [b"4", b"4"]
    assert first[:4] == other[:4]
    assert len({*first[4:], *other[4:]}) == 4


@pytest.mark.parametrize("threading", [Threading.FIBERS, Threading.REAL])
@pytest.mark.parametrize("state", ["offset", "pipe", "file", "folder", "mapping", "child"])
def test_each_run_finds_what_start_up_left(state, threading, folder):
    program = prepare(build(PROGRAMS / "start_up.c", "-fsanitize=fuzzer"))
    target = Target(directory=str(folder), arguments=(state,))
    with Executor(program, "fast", target, threading) as executor:
        for data in (b"", b"", b"close", b""):
            seen = executor.observe(data)
            assert seen.outcome == Outcome.OK, seen.output
        assert executor.setup["fork_early"] == (state not in ("offset", "folder"))


@pytest.mark.parametrize("threading", WAYS)
@pytest.mark.parametrize("arguments", [(), ("@@",), ("/dev/stdin",)])
def test_each_run_gets_exactly_its_input(arguments, threading):
    program = prepare(build(PROGRAMS / "consume.c"))
    with Executor(program, "fast", Target(arguments=arguments), threading) as executor:
        for data in (b"long input", b"short", b"short", b"x", b"x", b"", b"longer than ever"):
            seen = executor.observe(data)
            assert (seen.outcome, seen.output) == (Outcome.OK, data)


def test_a_run_survives_a_long_wait_for_a_processor():
    program, cases = build_cases("unruly.c")
    with Executor(prepare(program), "fast", Target(timeout_ms=20_000)) as executor:

        def starve():
            while not executor.control["running"]:
                time.sleep(0.001)
            worker = int(executor.control["worker"])
            os.kill(worker, signal.SIGSTOP)
            time.sleep(1.5)
            os.kill(worker, signal.SIGCONT)

        with ThreadPoolExecutor() as pool:
            pool.submit(starve)
            assert executor.observe(cases["computes"]).outcome == Outcome.OK
