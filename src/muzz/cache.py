"""Where muzz keeps what it can make again, and how it tells that an entry is undamaged."""

import json
import os
import stat
import zlib
from pathlib import Path

import platformdirs

CHECKSUMS = "checksums.json"
_BLOCK_BYTES = 1 << 20


def cache_directory() -> Path:
    """The folder for derived files: `MUZZ_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("MUZZ_CACHE") or platformdirs.user_cache_path("muzz")).absolute()


def seal(folder: Path) -> None:
    """Notes the checksum of every file that is now in a folder or below it."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    sums = {str(file.relative_to(folder)): _checksum(file) for file in files}
    (folder / CHECKSUMS).write_text(json.dumps(sums))


def is_intact(folder: Path) -> bool:
    """Whether a folder was sealed, and every file that it had then is as it was.

    A power cut, a full disk or a CI system's own caching can each leave files missing or cut short.
    """
    try:
        sums = json.loads((folder / CHECKSUMS).read_bytes())
        return bool(sums) and all(_checksum(folder / name) == sums[name] for name in sums)
    except (OSError, ValueError, TypeError):
        return False


def _checksum(file: Path) -> int:
    """Covers whether the file can be executed, as some ways of copying a cache lose that."""
    checksum = file.stat().st_mode & stat.S_IXUSR
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
