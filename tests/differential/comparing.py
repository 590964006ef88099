"""Runs scripts on the kernel and under muzz, and shrinks those on which the two differ."""

import random
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from muzz.build.program import prepare
from muzz.executor.executor import Executor
from muzz.executor.target import Target
from tests.differential import files, streams, threads

FAMILIES = {"files": files, "streams": streams, "threads": threads}
SOURCES = sorted(Path(__file__).parent.glob("*.c"))
NO_NAMESPACE = 77
"""The interpreter's exit status where the kernel gives it no network of its own."""
KERNEL_TRIES = 8
"""The kernel has choices too, so muzz differs only if it matches none of this many runs."""


class NoNamespaceError(Exception):
    """Scripts that use the network cannot be run safely on this machine."""


@contextmanager
def _users_folder():
    with tempfile.TemporaryDirectory() as parent:
        yield str(files.furnish(Path(parent, "outer", "user")))


@contextmanager
def start(interpreter):
    """An executor for the interpreter, in a folder like that which the kernel's runs get."""
    with _users_folder() as folder:
        target = Target(directory=folder, timeout_ms=10_000)
        with Executor(prepare(interpreter), "fast", target) as executor:
            yield executor


@dataclass
class Comparer:
    executor: Executor
    family: str

    def difference(self, seed):
        """Describes how muzz differs from the kernel on this seed's script, if it does."""
        lines = list(FAMILIES[self.family].generate(random.Random(seed)))
        if not self._differs(lines):
            return None
        for index in reversed(range(len(lines))):
            if self._differs(fewer := lines[:index] + lines[index + 1 :]):
                lines = fewer
        return f"Seed {seed}. Linux:\n{self._on_kernel(lines)}muzz:\n{self._under_muzz(lines)}"

    def _differs(self, lines):
        """A script that kills the interpreter on the kernel, as a shrunk one may, shows nothing."""
        ours = self._under_muzz(lines)
        return all(self._on_kernel(lines) not in (ours, None) for _ in range(KERNEL_TRIES))

    def _under_muzz(self, lines):
        seen = self.executor.observe(_text(lines).encode())
        ending = f"{seen.outcome.name} {seen.code} {seen.message}\n" if seen.outcome else ""
        return seen.output.decode() + ending

    def _on_kernel(self, lines):
        network = ["--own-network"] if FAMILIES[self.family].NEEDS_NETWORK else []
        command = [self.executor.program.path, "--on-kernel", *network]
        with _users_folder() as folder:
            done = subprocess.run(
                command,
                input=_text(lines),
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=60,
                check=False,
            )
        if done.returncode == NO_NAMESPACE:
            raise NoNamespaceError
        return None if done.returncode < 0 else done.stdout


def _text(lines):
    return "".join(f"{line}\n" for line in lines)
