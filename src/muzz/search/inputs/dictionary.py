"""Reads dictionaries as AFL++ and libFuzzer do."""

import codecs
import re
from pathlib import Path

from muzz.errors import MuzzError
from muzz.search.inputs.seeds import files_under

LONGEST_TOKEN = 4096
LARGEST_FILE = 16 << 20

_ESCAPE = re.compile(rb'\\(?:[xX]([0-9a-fA-F]{2})|([\\"nrt]))?')
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_FORM = r'Write one token a line, as name="text" or "text", with the escapes \\, \" and \xNN.'


def load_dictionary(path: Path) -> list[bytes]:
    """The distinct tokens of a file, or of a folder that holds one token a file.

    As in AFL++, `FILE@N` leaves out the entries whose names end in a level above N. Without it
    every entry counts, as in libFuzzer.
    """
    level = None
    if not path.exists() and (leveled := re.fullmatch(r"(.+)@(\d{1,9})", str(path))):
        path, level = Path(leveled[1]), int(leveled[2])
    try:
        tokens = _from_folder(path) if path.is_dir() else _from_file(path, level)
    except OSError as error:
        raise MuzzError(
            f"The dictionary {error.filename or path} cannot be read: {error.strerror}. "
            "Give -x a dictionary file, or a folder with one token a file."
        ) from error
    return list(dict.fromkeys(token for token in tokens if token))


def _from_folder(folder: Path) -> list[bytes]:
    def refuse(path: Path, reason: str) -> None:
        raise MuzzError(f"The dictionary's entry {path} is no token: {reason}. Remove it.")

    paths = files_under(folder, refuse)
    return [_read(path, LONGEST_TOKEN, "a token") for path in paths if path.name[0] != "."]


def _read(path: Path, most: int, what: str) -> bytes:
    with path.open("rb") as file:
        content = file.read(most + 1)
    if len(content) > most:
        raise MuzzError(f"{path} is too large for {what}. Cut it to {most:,} bytes or fewer.")
    return content


def _from_file(path: Path, level: int | None) -> list[bytes]:
    content = _read(path, LARGEST_FILE, "a dictionary")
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
            raise MuzzError(f"{path}:{number}: {error}. {_FORM}") from error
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
