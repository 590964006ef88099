"""`-muzz-conf llvm.toml`: the settings of the paper's instrumentation, and the files beside them.

The compiler wrapper imports this, so it needs only the standard library.
"""

import json
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from muzz.errors import MuzzError

SCOPE_FILE = "mtiscope.txt"
FORKED_FILE = "forked_funcs.txt"
_FORMAT = 1
_MAX_FILE_BYTES = 64 << 20
_KEYS = {"ins": ("proj_name",), "mt": ("dir", "Ps0", "Pm0")}


class Configuration(NamedTuple):
    """What the paper's instrumentation is built from. The defaults are the paper's."""

    scope: list[tuple[str, int]]
    forked: list[str]
    ps0: float = 0.5
    pm0: float = 0.33
    project: str = ""
    statistics: str = ""


def capture(path: Path) -> str:
    """Check `llvm.toml` and the two files beside it, and give all three as one string."""
    settings = _read_settings(path)
    if "statistics" in settings:
        settings["statistics"] = str(path.absolute().parent / settings["statistics"])
    scope = _read_scope(path.parent / SCOPE_FILE)
    forked = _entries(path.parent / FORKED_FILE, r"\S+", "a symbol")
    return json.dumps([_FORMAT, Configuration(scope, forked, **settings)._asdict()])


def restore(captured: str) -> Configuration:
    """The inverse of `capture`."""
    version, fields = json.loads(captured)
    if version != _FORMAT:
        raise MuzzError("another version of muzz read this program's -muzz-conf. Rebuild it.")
    return Configuration(**fields | {"scope": [tuple(entry) for entry in fields["scope"]]})


def write_lists(folder: Path, scope: list[tuple[str, int]], forked: list[str]) -> list[Path]:
    """Write the two files that go beside `llvm.toml`, and return their paths."""
    lists = {SCOPE_FILE: [f"{file}:{line}" for file, line in scope], FORKED_FILE: forked}
    folder.mkdir(parents=True, exist_ok=True)
    for name, entries in lists.items():
        text = "".join(f"{entry}\n" for entry in entries)
        (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")
    return [folder / name for name in lists]


def _read(path: Path, remedy: str) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise MuzzError(f"cannot read {path}: {error.strerror}. {remedy}") from error
    if len(text) > _MAX_FILE_BYTES:
        raise MuzzError(f"{path} is over the limit of {_MAX_FILE_BYTES >> 20} MB. {remedy}")
    if "\0" in text:
        raise MuzzError(f"{path}:1: this is not UTF-8 text. Save the file as UTF-8.")
    return text


def _entries(path: Path, pattern: str, expected: str) -> list[str]:
    """The lines of a file that are neither blank nor comments."""
    text = _read(path, "`muzz analyze PROGRAM -o DIR` writes it; keep it beside llvm.toml.")
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    entries = [(number, line) for number, line in lines if line and not line.startswith("#")]
    for number, line in entries:
        if not re.fullmatch(pattern, line):
            raise MuzzError(f"{path}:{number}: expected {expected}, found {line[:80]!r}.")
    return [line for _, line in entries]


def _read_scope(path: Path) -> list[tuple[str, int]]:
    entries = _entries(path, r".+:\s*[1-9][0-9]{0,9}", "FILE:LINE with a line from 1")
    parts = (entry.rpartition(":") for entry in entries)
    return [(file.rstrip(), int(line)) for file, _, line in parts]


def _read_settings(path: Path) -> dict[str, Any]:
    text = _read(path, "Give -muzz-conf the path of llvm.toml.")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = found[1] if found else text.rstrip("\n").count("\n") + 1
        raise MuzzError(f"{path}:{line}: not valid TOML: {error}.") from error

    def fault(key: str, problem: str) -> MuzzError:
        # tomllib keeps no positions, so look for the key where a key can stand.
        place = re.search(rf"^[^#\n]*?(?<!\w){re.escape(key)}[\"']?\s*[=\].]", text, re.MULTILINE)
        line = text.count("\n", 0, place.start() if place else 0) + 1
        return MuzzError(f"{path}:{line}: {problem}.")

    settings: dict[str, Any] = {}
    for table, values in document.items():
        known = _KEYS.get(table.lower())
        if known is None or not isinstance(values, dict):
            raise fault(table, f"expected the table [ins] or [mt], found {table!r}")
        for key, value in values.items():
            name = key.lower()
            if name not in map(str.lower, known):
                raise fault(key, f"[{table}] has no key {key!r}; it has {', '.join(known)}")
            if name in ("ps0", "pm0"):
                if not (isinstance(value, float) and 0 < value < 1):
                    raise fault(key, f"{key} must be a number above 0 and below 1, not {value!r}")
                settings[name] = value
            elif isinstance(value, str) and value and "\0" not in value:
                settings["statistics" if name == "dir" else "project"] = value
            else:
                raise fault(key, f"{key} must be a name in quotes, not {value!r}")
    return settings
