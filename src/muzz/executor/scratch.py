"""A folder for one program's files, which goes away however muzz ends."""

import os
import secrets
import subprocess
import tempfile
from pathlib import Path

# Reads its standard input, which ends when muzz does, even if muzz is killed. Then it kills the
# process group that the last line named, and removes the folder.
_JANITOR = """
while read -r line; do group=$line; done
[ -z "$group" ] || kill -9 "-$group"
rm -rf -- "$1" || { sleep 1; chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }
"""
IN_MEMORY = "/dev/shm"


class Scratch:
    """The folder, and a process that outlives us just long enough to remove it."""

    def __init__(self, *, in_memory: bool = True) -> None:
        parent = IN_MEMORY if in_memory and os.access(IN_MEMORY, os.W_OK) else tempfile.gettempdir()
        self.path = Path(parent, f"muzz-{secrets.token_urlsafe(6)}")
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "muzz-janitor", self.path],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        # Only now, or a kill in between would leave it behind.
        try:
            self.path.mkdir(0o700)
        except OSError:
            with self._janitor:
                self._janitor.kill()
            raise

    def watch(self, group: int | None) -> None:
        """Names the process group that must end with us."""
        assert self._janitor.stdin
        self._janitor.stdin.write(f"{group or ''}\n".encode())

    def close(self) -> None:
        """Removes the folder."""
        self._janitor.communicate()
