"""Third-party sources: fetched by package name and version, checked by hash, cached outside git."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock

from muzz.cache import cache_directory
from muzz.errors import MuzzError


def workspace(*parts: str) -> Path:
    """A folder in the benchmarks' cache, created on demand."""
    folder = cache_directory().joinpath("benchmarks", *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@dataclass(frozen=True)
class Package:
    """One release in a public registry."""

    registry: Literal["pypi", "npm"]
    name: str
    version: str

    @property
    def archive_name(self) -> str:
        suffix = "tar.gz" if self.registry == "pypi" else "tgz"
        return f"{self.name}-{self.version}.{suffix}"

    def archive(self) -> Path:
        """The release's archive, downloaded if it is not cached."""
        path = workspace("downloads") / self.archive_name
        with FileLock(f"{path}.lock"):
            if not path.exists():
                self._download(path)
        return path

    def unpack(self, folder: Path) -> None:
        """Put a pristine copy of the release in `folder`."""
        folder.mkdir(parents=True)
        subprocess.run(
            ["tar", "-xf", self.archive(), "-C", folder, "--strip-components=1", "--no-same-owner"],
            check=True,
        )

    def _download(self, path: Path) -> None:
        if self.registry == "npm":
            command = ["npm", "pack", "--ignore-scripts", f"{self.name}@{self.version}"]
        else:
            # `pip download` would run the package's setup.py; unearth only fetches it.
            command = [sys.executable, "-m", "unearth", "--no-binary", "--download", "."]
            command += [f"{self.name}=={self.version}"]
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            result = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
            fetched = Path(scratch, path.name)
            if not fetched.exists():
                raise MuzzError(f"Could not fetch {path.name}:\n{result.stderr.strip()}")
            digest = hashlib.sha256(fetched.read_bytes()).hexdigest()
            if digest != _expected_digests()[path.name]:
                raise MuzzError(f"{path.name} has sha256 {digest}, not the one in SHA256SUMS.")
            shutil.move(fetched, path)


def _expected_digests() -> dict[str, str]:
    lines = Path(__file__).with_name("SHA256SUMS").read_text().splitlines()
    return {name: digest for digest, name in map(str.split, lines)}
