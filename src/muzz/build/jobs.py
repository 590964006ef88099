"""Starts clang for the wrappers, without the cost of importing `subprocess` and `tempfile`."""

import os
from pathlib import Path

from muzz.build.command import join_response

_LONGEST_COMMAND = 100_000


def memory_file(content: bytes = b"") -> Path:
    """A file that child processes can open, and that vanishes with this process."""
    path = Path(f"/proc/{os.getpid()}/fd/{os.memfd_create('muzz')}")
    path.write_bytes(content)
    return path


def fitted(words: list[str]) -> list[str]:
    """A command that is short enough for the kernel."""
    if sum(map(len, words)) <= _LONGEST_COMMAND:
        return words
    return [words[0], f"@{memory_file(os.fsencode(join_response(words[1:])))}"]


class Job:
    """A running clang. With `capture`, what it prints is kept in `output` and `errors`."""

    def __init__(self, words: list[str], stdin: bytes | None = None, capture: bool = False) -> None:
        self._files = {0: memory_file(stdin)} if stdin is not None else {}
        if capture:
            self._files |= {1: memory_file(), 2: memory_file()}
        actions = [(os.POSIX_SPAWN_DUP2, int(file.name), to) for to, file in self._files.items()]
        self._pid = os.posix_spawn(words[0], fitted(words), os.environ, file_actions=actions)
        self.output = self.errors = b""

    def wait(self) -> int:
        """The exit status, as a shell would give it."""
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        if 1 in self._files:
            self.output, self.errors = self._files[1].read_bytes(), self._files[2].read_bytes()
        for file in self._files.values():
            os.close(int(file.name))
        return status if status >= 0 else 128 - status
