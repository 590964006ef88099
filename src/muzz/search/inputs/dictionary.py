"""Reads dictionaries as AFL++ and libFuzzer do."""

import codecs
import re
from collections.abc import Callable
from pathlib import Path

from muzz.errors import MuzzError
from muzz.search.inputs.seeds import files_under

LONGEST_TOKEN = 4096
LARGEST_FILE = 16 << 20

_MOST_WARNINGS = 5
"""A file in another format would otherwise get a warning for each of its lines."""
_ESCAPE = re.compile(rb'\\(?:[xX]([0-9a-fA-F]{2})|([\\"nrt]))?')
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_FORM = r'Write one token a line, as name="text" or "text", with the escapes \\, \" and \xNN.'


def load_dictionary(path: Path, warn: Callable[[str], None] = lambda _: None) -> list[bytes]:
    """The distinct tokens of a file, or of a folder that holds one token a file.

    A faulty entry is skipped, and `warn` is told.

    As in AFL++, `FILE@N` leaves out the entries whose names end in a level above N. Without it
    every entry counts, as in libFuzzer.
    """
    level = None
    if not path.exists() and (leveled := re.fullmatch(r"(.+)@(\d{1,9})", str(path))):
        path, level = Path(leveled[1]), int(leveled[2])
    faults: list[str] = []
    try:
        tokens = _from_folder(path, faults) if path.is_dir() else _from_file(path, level, faults)
    except OSError as error:
        raise MuzzError(
            f"The dictionary {error.filename or path} cannot be read: {error.strerror}. "
            "Give -x a dictionary file, or a folder with one token a file."
        ) from error
    for fault in faults[:_MOST_WARNINGS]:
        warn(f"Skipped {fault}.")
    if len(faults) > _MOST_WARNINGS:
        warn(f"Skipped {len(faults) - _MOST_WARNINGS:,} more of the entries in {path}. {_FORM}")
    if faults and not tokens:
        warn(f"The dictionary {path} gives no token.")
    return list(dict.fromkeys(token for token in tokens if token))


def _from_folder(folder: Path, faults: list[str]) -> list[bytes]:
    tokens = []
    for path in files_under(folder, lambda path, reason: faults.append(f"{path}: {reason}")):
        if path.name.startswith("."):
            continue
        if (token := _read(path, LONGEST_TOKEN)) is None:
            faults.append(f"{path}: the token is longer than {LONGEST_TOKEN:,} bytes")
        else:
            tokens.append(token)
    return tokens


def _read(path: Path, most: int) -> bytes | None:
    """A file's content, or None if that is longer than `most` bytes."""
    with path.open("rb") as file:
        content = file.read(most + 1)
    return content if len(content) <= most else None


def _from_file(path: Path, level: int | None, faults: list[str]) -> list[bytes]:
    content = _read(path, LARGEST_FILE)
    if content is None:
        raise MuzzError(f"The dictionary {path} is too large. Cut it to {LARGEST_FILE >> 20} MB.")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise MuzzError(f"The dictionary {path} is in UTF-16 or UTF-32. Save it as UTF-8.")
    tokens = []
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        line = line.strip()
        if not line or line.startswith(b"#"):
            continue
        try:
            token, token_level = _parse(line)
        except ValueError as error:
            faults.append(f"{path}:{number}: {error}")
            continue
        if level is None or token_level <= level:
            tokens.append(token)
    return tokens


def _parse(line: bytes) -> tuple[bytes, int]:
    name, _, rest = line.partition(b'"')
    if not rest.endswith(b'"'):
        raise ValueError("the line does not end with a token in double quotes")
    token = _ESCAPE.sub(_unescape, rest[:-1])
    if len(token) > LONGEST_TOKEN:
        raise ValueError(f"the token is longer than {LONGEST_TOKEN:,} bytes")
    level = re.search(rb"@(\d{1,9})", name)
    return token, int(level[1]) if level else 0


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return bytes([int(match[1], 16)])
    if not match[2]:
        raise ValueError("a backslash begins no known escape")
    return _LETTERS.get(match[2], match[2])
