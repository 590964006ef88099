"""Runs a program for what it produces: its standard output, and the files that it leaves."""

import os
import shutil
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from muzz.build.program import Program
from muzz.executor.executor import Executor
from muzz.executor.observation import Observation
from muzz.executor.process import Streams
from muzz.executor.scratch import Scratch
from muzz.executor.target import Target
from muzz.runtime.protocol import RunFlag
from muzz.schedule.record import Schedule

STANDARD_OUTPUT = ""
"""Its name among the files."""
# Where the runtime keeps its copies of the user's files, within the scratch folder.
_OVERLAY = ".o"


class Products(NamedTuple):
    """One run, and the content of each file that it made or changed, by the file's path."""

    seen: Observation
    files: dict[str, bytes]


class ProductExecutor(Executor):
    """Its observations hold the standard output alone."""

    def __init__(self, program: Program, target: Target) -> None:
        super().__init__(program, "fast", target)
        self.keep_output(Streams(apart=True))
        self._kept = Scratch()
        self.setup["kept_files"] = os.fsencode(self._kept.path)

    def close(self) -> None:
        """Ends the program and removes its files."""
        with closing(self._kept):
            super().close()

    def products(self, data: bytes, schedule: Schedule) -> Products:
        """Makes one run."""
        seen = self.observe(data, schedule, flags=RunFlag.QUIET)
        files = {STANDARD_OUTPUT: seen.output}
        for folder, folders, names in os.walk(self._kept.path):
            # The run may have left anything unreadable, and links that lead anywhere.
            for path in (Path(folder, name) for name in (*folders, *names)):
                if not path.is_symlink():
                    path.chmod(0o700)
                    if path.is_file():
                        files[self._name(path)] = path.read_bytes()
        # The folder itself stays, since the program's leave to write there is tied to it.
        for path in self._kept.path.iterdir():
            (shutil.rmtree if path.is_dir() and not path.is_symlink() else os.unlink)(path)
        files.pop(f"$TMPDIR/input{self.target.extension}", None)
        return Products(seen, files)

    def _name(self, path: Path) -> str:
        top, *rest = path.relative_to(self._kept.path).parts
        return f"/{'/'.join(rest)}" if top == _OVERLAY else "/".join(("$TMPDIR", top, *rest))
