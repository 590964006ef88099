"""`--ignore FILE`, for the commands that give a verdict."""

import re
from pathlib import Path
from typing import Annotated

import typer

from muzz.errors import MuzzError

MAX_BYTES = 1 << 20
"""Room for tens of thousands of ids. A larger file was named by mistake."""
_ID = re.compile(r"[a-z][a-z-]*-[0-9a-f]+")

Ignore = Annotated[
    Path | None,
    typer.Option(
        "--ignore", metavar="FILE", help="Ids of findings to list as ignored, one a line."
    ),
]


def read_ids(file: Path | None) -> tuple[str, ...]:
    """The ids in a file that has one a line, and comments after `#`."""
    if file is None:
        return ()
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise MuzzError(f"--ignore: {file} cannot be read: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise MuzzError(f"--ignore: {file} is over {MAX_BYTES >> 20} MB. Name a list of ids.")
    ids = []
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        word = line.partition("#")[0].strip().lower()
        if word and not _ID.fullmatch(word):
            raise MuzzError(
                f"{file}, line {number}: {word[:80]!r} is no id of a finding. Write one id a line, "
                "such as race-3fa1c2d0, in UTF-8, and start comments with #."
            )
        ids.append(word)
    return tuple(dict.fromkeys(filter(None, ids)))
