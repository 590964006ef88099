"""Programs, and campaigns that run in the background, for the tests of whole campaigns."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from support import build

MAZE = Path(__file__).with_name("maze.c")


@pytest.fixture
def clean():
    return build(MAZE)


@pytest.fixture
def buggy():
    """Has one crash and one deadlock."""
    return build(MAZE, "-DCRASH", "-DDEADLOCK")


def _wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


@pytest.fixture
def wait_for():
    return _wait_for


class Background:
    """A command in a process group of its own, with its own folder for temporary files."""

    def __init__(self, folder, command, env):
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"TMPDIR": str(self.temporary)} | env,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, condition):
        def check():
            running = self.process.poll() is None
            value = condition()
            assert value or running, self.output
            return value

        return _wait_for(check)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def workers(self):
        found = []
        for each in self.descendants():
            with contextlib.suppress(psutil.Error):
                # Between fork and exec a worker's child has the same command line.
                if _is_worker(each) and not _is_worker(each.parent()):
                    found.append(each)
        return found

    def stop(self, number):
        """Signals the group, as a terminal does. Checks that nothing is left."""
        descendants = self.descendants()
        os.killpg(self.process.pid, number)
        status = self.process.wait(90)
        self.check_nothing_left(descendants)
        return status

    def check_nothing_left(self, descendants):
        _wait_for(lambda: not any(map(_is_alive, descendants)), 20)
        _wait_for(lambda: not list(self.temporary.glob("muzz*")), 20)
        assert "Traceback" not in self.output, self.output


def _is_worker(process):
    return process and "muzz.campaign.workers.worker" in process.cmdline()


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def background(tmp_path_factory):
    """Starts commands, and kills at the end of the test those that still run."""
    started = []

    def start(*command, env=None):
        started.append(Background(tmp_path_factory.mktemp("background"), command, env or {}))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()


@pytest.fixture
def queue():
    """The names and contents of a fuzzer's queue."""

    def read(out, name="default"):
        return {file.name: file.read_bytes() for file in sorted(out.glob(f"{name}/queue/id:*"))}

    return read


@pytest.fixture
def snapshot():
    """Everything in a folder, to show that it was left untouched."""

    def take(folder):
        paths = [folder, *folder.rglob("*")]
        return {p: (p.lstat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}

    return take


@pytest.fixture
def inputs(tmp_path_factory):
    """Makes a folder of starting inputs."""

    def make(*contents):
        folder = tmp_path_factory.mktemp("inputs")
        for number, content in enumerate(contents):
            (folder / str(number)).write_bytes(content)
        return folder

    return make
