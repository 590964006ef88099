"""Starts clang for the wrappers, without the cost of importing `subprocess` and `tempfile`."""

import os
import re
from pathlib import Path

from muzz.build.compiler.command import join_response

_DESCRIPTORS = "/proc/self/fd/"
# Linux always allows 128 KiB of arguments and environment. This leaves room for the latter.
_LONGEST_COMMAND = 100_000


def memory_file(content: bytes = b"") -> Path:
    """A file that child processes inherit, and that vanishes with this process."""
    path = Path(f"{_DESCRIPTORS}{os.memfd_create('muzz', flags=0)}")
    path.write_bytes(content)
    return path


def remove_memory_files(rules: Path) -> None:
    """Removes the paths of memory files from a dependency file that the linker wrote.

    They are gone once this process ends, so `make` would otherwise link again every time.
    """
    mention = rf"( \\\n)? *{_DESCRIPTORS}\d+:?".encode()
    if rules.is_file():
        rules.write_bytes(re.sub(mention, b"", rules.read_bytes()))


def shortened(words: list[str]) -> list[str]:
    """The command, with its arguments in a response file if they are too long for the kernel."""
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
        self._pid = os.posix_spawn(words[0], shortened(words), os.environ, file_actions=actions)
        self.output = self.errors = b""

    def wait(self) -> int:
        """The exit status, as a shell would give it."""
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        if 1 in self._files:
            self.output, self.errors = self._files[1].read_bytes(), self._files[2].read_bytes()
        for file in self._files.values():
            os.close(int(file.name))
        return status if status >= 0 else 128 - status
