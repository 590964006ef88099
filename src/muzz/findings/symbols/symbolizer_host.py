"""Access to llvm-symbolizer and to source files, which exist only on the user's own machine.

They are behind one class so that a cluster's worker can forward these requests to that machine.
"""

import contextlib
import os
import subprocess
from pathlib import Path

from muzz.build.program import Program
from muzz.errors import MuzzError
from muzz.executor.observation import Address

# A source file is read whole. This leaves room for amalgamations such as SQLite's.
MAX_SOURCE_BYTES = 64 << 20


def read_source(file: str) -> str:
    """The text of a source file on this machine, or nothing if it cannot be read."""
    path = Path(file)
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size <= MAX_SOURCE_BYTES:
            return path.read_text("utf-8-sig", errors="replace")
    return ""


class SymbolizerHost:
    """Asks one long-lived llvm-symbolizer, which starts on first use."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._process: subprocess.Popen[bytes] | None = None

    def symbolize(self, kind: str, address: Address) -> bytes:
        """The answer, in JSON, to a question of the kind `CODE` or `DATA`."""
        quote = "'" if '"' in address.module else '"'
        if quote in address.module or "\n" in address.module:
            return b"{}"
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        question = f"{kind} {quote}{address.module}{quote} {address.offset:#x}\n"
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(os.fsencode(question))
            process.stdin.flush()
        answer: bytes = process.stdout.readline()
        if not answer:
            self.close()
            raise MuzzError(f"llvm-symbolizer failed on {address.module}. Run `muzz doctor`.")
        return answer

    def source(self, file: str) -> str:
        """The text of a source file, or nothing if it cannot be read."""
        return read_source(file)

    def repository(self, file: str) -> str:
        """The top of the git checkout that holds a source file, or nothing."""
        with contextlib.suppress(OSError):
            return next((str(top) for top in Path(file).parents if (top / ".git").exists()), "")
        return ""

    def close(self) -> None:
        """Ends the symbolizer."""
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        # Separate debug files describe system libraries, whose frames are folded anyway. They
        # take long to read, or to download, and make one machine's stacks differ from another's.
        tool = self._program.toolchain.tool("llvm-symbolizer")
        unwanted = ("DEBUGINFOD_URLS", "LLVM_SYMBOLIZER_OPTS")
        return subprocess.Popen(
            [tool, "--output-style=JSON", f"--debug-file-directory={os.devnull}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name not in unwanted},
            start_new_session=True,
        )


remote: SymbolizerHost | None = None
"""Set on a cluster's worker, which has neither clang nor the sources."""


def host_of(program: Program) -> SymbolizerHost:
    """The host to use in this process: the remote one on a cluster, and otherwise a local one."""
    return remote or SymbolizerHost(program)
