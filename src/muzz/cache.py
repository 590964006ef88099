"""Where muzz keeps what it can make again, and how it tells that an entry is undamaged."""

import hashlib
import json
import os
import stat
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from threading import get_native_id

CHECKSUMS = "checksums.json"
PIECES = "pieces"
"""The folder of the files that `keep` writes."""
_BLOCK_BYTES = 1 << 20


def cache_directory() -> Path:
    """The folder for derived files: `MUZZ_CACHE`, or the user's cache folder."""
    if chosen := os.environ.get("MUZZ_CACHE"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("muzz").absolute()


def digest_of(parts: Iterable[bytes | memoryview]) -> str:
    """A name for whatever is made from these parts."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return digest.hexdigest()[:24]


def cached(kind: str, key: Iterable[bytes | memoryview], make: Callable[[], bytes]) -> bytes:
    """What `make` returns, now or earlier. `key` must hold all that the result depends on."""
    name = digest_of(key)
    if (content := recall(kind, name)) is None:
        keep(kind, name, content := make())
    return content


def recall(kind: str, name: str) -> bytes | None:
    """What `keep` was given, if that is there and undamaged."""
    file = cache_directory() / PIECES / f"{kind}-{name}"
    with suppress(OSError):
        checksum, _, content = file.read_bytes().partition(b"\n")
        if checksum == b"%d" % zlib.crc32(content):
            with suppress(OSError):  # A cache may be read-only.
                os.utime(file)
            return content
    return None


def keep(kind: str, name: str, content: bytes) -> None:
    """Puts a file in the cache, if that can be written to."""
    file = cache_directory() / PIECES / f"{kind}-{name}"
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{get_native_id()}")
        draft.write_bytes(b"%d\n%b" % (zlib.crc32(content), content))
        draft.replace(file)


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
