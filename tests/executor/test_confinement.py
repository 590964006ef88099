"""However a program is started, it changes no file of the user's and reaches nothing outside."""

import os
import resource
import select
import socket
import subprocess
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest
from cases import furnish, snapshot
from support import build, build_text, muzz, needs_namespaces, report, require, run

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.helgrind import HelgrindExecutor
from muzz.executor.isolation.command import obstacle
from muzz.executor.target import Target
from muzz.runtime.protocol import Outcome, Threading

CARELESS = Path(__file__).with_name("careless.c")
CONTAINER = Path(__file__).with_name("container.c")
TRAPPED = ["libc", "assembly", "assembly-at-start", "fork"]


@pytest.fixture
def outside(tmp_path):
    """A folder, servers and a process, which must notice nothing. Gives a target for each way."""
    folder = furnish(tmp_path / "user")
    with ExitStack() as stack:
        bystander = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE))

        def serve(family, kind, address):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server

        def standing():
            limit = resource.prlimit(bystander.pid, resource.RLIMIT_NOFILE)
            return bystander.poll(), limit, os.getpriority(os.PRIO_PROCESS, bystander.pid)

        servers = [serve(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))]
        address = servers[0].getsockname()
        with chdir(folder):
            os.mkfifo("pipe")
            servers += [
                serve(socket.AF_INET, socket.SOCK_DGRAM, address),
                serve(socket.AF_UNIX, socket.SOCK_STREAM, "stream"),
                serve(socket.AF_UNIX, socket.SOCK_DGRAM, "packets"),
                serve(socket.AF_UNIX, socket.SOCK_STREAM, f"\0muzz{bystander.pid}"),
                stack.enter_context(open("pipe", "r+b", buffering=0)),  # noqa: PTH123
            ]
        before = snapshot(folder), standing()
        names = (str(folder), str(address[1]), str(bystander.pid))
        yield lambda way: Target(arguments=(way, *names), directory=str(folder), timeout_ms=20_000)
        assert (snapshot(folder), standing()) == before
        assert select.select(servers, [], [], 0)[0] == []


def assert_runs_well(executor):
    """Each run checks that it finds nothing of the one before."""
    with executor:
        for _ in range(2):
            seen = executor.observe(b"")
            assert (seen.outcome, seen.code) == (Outcome.OK, 0), seen.output
            assert seen.output.endswith(b"done\n")
        assert executor.run_batch(3) == 3
        assert executor.results[["outcome", "code"]][:3].tolist() == [(Outcome.OK, 0)] * 3


@needs_namespaces
@pytest.mark.parametrize("threading", list(Threading), ids=lambda each: each.name)
@pytest.mark.parametrize("way", [*TRAPPED, "exec"])
def test_each_way_of_running(way, threading, outside):
    assert_runs_well(Executor(prepare(build(CARELESS)), "fast", outside(way), threading))


@needs_namespaces
def test_helgrind(outside):
    require("valgrind")
    assert_runs_well(HelgrindExecutor(prepare(build(CARELESS)), outside("libc")))


@needs_namespaces
@pytest.mark.parametrize("threading", [Threading.REAL, Threading.KERNEL], ids=["real", "kernel"])
def test_a_debugger_can_start_the_program_twice(threading, outside):
    gdb = [require("gdb"), "-batch", "-ex", "handle SIGSYS nostop noprint", *["-ex", "run"] * 2]
    with (
        Executor(prepare(build(CARELESS)), "fast", outside("libc"), threading) as executor,
        executor.direct(b"", None, [*gdb, "--args"]) as launch,
    ):
        printed = launch.start(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).communicate()[0]
    assert printed.count(b"done\n") == 2, printed


def fuzz_under(wrapper, target, out, *options, status):
    command = ["muzz", "fuzz", "-o", out, "-E", 20, "-t", 20_000, *options, "--", build(CARELESS)]
    return run(*wrapper, *command, *target.arguments, cwd=target.directory, status=status)


@needs_namespaces
def test_without_the_right_to_mount(outside, tmp_path):
    """Root then takes the way that an ordinary user always takes."""
    wrapper = [] if os.geteuid() else [require("setpriv"), "--bounding-set=-sys_admin"]
    fuzz_under(wrapper, outside("exec"), tmp_path / "out", status=0)


@pytest.mark.parametrize("way", ["assembly", "fork"])
def test_scheduled_runs_need_no_namespaces(way, outside, tmp_path):
    fuzz_under([build(CONTAINER)], outside(way), tmp_path / "out", status=0)


def test_without_namespaces_other_runs_are_refused(outside, tmp_path):
    container, out = [build(CONTAINER)], tmp_path / "out"
    fuzz_under(container, outside("exec"), out, status=3)
    assert report(out)["findings"] == []
    assert any("execve" in each and "Docker" in each for each in report(out)["reasons"])
    refused = fuzz_under(container, outside("libc"), tmp_path / "afl", "--mode", "afl", status=2)
    assert "namespaces" in refused.stderr
    assert "absent   namespaces" in run(*container, "muzz", "doctor").stdout
    assert ("ok       namespaces" in muzz("doctor").stdout) == (not obstacle())


@needs_namespaces
def test_a_run_that_the_kernel_schedules_starts_afresh(tmp_path):
    source = r"""
    #include "%s"
    #include <sys/shm.h>
    int main(void) {
      struct sockaddr_in address = {AF_INET, htons(7001), {htonl(INADDR_LOOPBACK)}};
      int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
      assert(!bind(server, (void *)&address, sizeof address) && !listen(server, 1));
      assert(!connect(client, (void *)&address, sizeof address));
      assert(!close(accept(server, NULL, NULL)) && !close(client));
      assert(shmget(1, 1, IPC_CREAT | IPC_EXCL | 0600) >= 0);
      assert(shm_open("/muzz-test", O_CREAT | O_EXCL | O_RDWR, 0600) >= 0);
      put(strcat(strcpy((char[4096]){0}, getenv("TMPDIR")), "/file"), "kept apart");
      puts("done");
    }
    """ % (CARELESS.parent.parent / "runtime/os/programs/cases.h")
    program = prepare(build_text(source))
    assert_runs_well(Executor(program, "fast", Target(directory=str(tmp_path)), Threading.KERNEL))
