"""Builds the programs that are made of cases, and the folder that they work in."""

import re
import stat
from pathlib import Path

from support import build, run

PROGRAMS = Path(__file__).parent / "runtime" / "os" / "programs"


def names_in(*sources):
    return [
        name
        for source in sources
        for name in re.findall(r"^CASE\((\w+)\)", (PROGRAMS / source).read_text(), re.MULTILINE)
    ]


def build_cases(*sources, flags=()):
    """The program, and for each of its cases the input that picks it."""
    program = build(PROGRAMS / "cases.c", *(PROGRAMS / source for source in sources), *flags)
    names = run(program, "--list").stdout.split()
    return program, {name: bytes([index]) for index, name in enumerate(names)}


def furnish(folder):
    """Fills a folder with what stands for a user's files."""
    (folder / "folder").mkdir(parents=True)
    (folder / "empty").mkdir()
    (folder / "data").write_text("user's")
    (folder / "folder" / "inner").write_text("inner")
    (folder / "link").symlink_to("data")
    return folder


def snapshot(folder):
    """All that could show a change to a folder."""
    return {
        path: (
            status.st_mode,
            status.st_ctime_ns,
            stat.S_ISREG(status.st_mode) and path.read_bytes(),
        )
        for path in (folder, *folder.rglob("*"))
        for status in [path.lstat()]
    }
