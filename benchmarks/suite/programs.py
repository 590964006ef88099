"""The small buggy programs, as their header comments describe them."""

import ast
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

SUITE = Path(__file__).parents[2] / "tests" / "programs"
HELD_OUT = Path(__file__).parents[1] / "held_out"


@dataclass(frozen=True)
class Program:
    """A source file with one bug. Built with -DFIXED it is its own correct twin."""

    source: Path
    preemptions: int
    flags: tuple[str, ...]
    #: An input that reaches the bug, if the bug needs a particular one.
    trigger: bytes | None
    #: The measured mean of the runs that muzz takes to find the bug. Held-out programs have none.
    runs: int | None

    @property
    def kind(self) -> str:
        return self.source.parent.name

    @property
    def name(self) -> str:
        return self.source.stem

    @property
    def is_harness(self) -> bool:
        return "-fsanitize=fuzzer" in self.flags


def read_program(source: Path) -> Program:
    header = dict(
        re.findall(r"^// (preemptions|runs|flags|input): (.*)$", source.read_text(), re.M)
    )
    return Program(
        source,
        int(header["preemptions"]),
        tuple(shlex.split(header.get("flags", ""))),
        ast.literal_eval(header.get("input", "None")),
        ast.literal_eval(header.get("runs", "None")),
    )


def programs_in(folder: Path) -> list[Program]:
    """The programs of the four kinds that the benchmark times."""
    kinds = ("crash", "memory", "deadlock", "race")
    return [read_program(path) for kind in kinds for path in sorted(folder.glob(f"{kind}/*.c*"))]
