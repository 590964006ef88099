"""A test as its build system describes it."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from muzz.executor.target import Test

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One command. It may run a single case, or a whole program's."""

    test: Test
    command: tuple[str, ...]
    """Empty if the program has not been built."""
    directory: str
    environment: dict[str, str] = field(default_factory=dict)
    left_out: str = ""
    """Why it is not to be searched."""
    setups: tuple["Entry", ...] = ()
    """The tests that have to run before it, in order, for the files that they leave."""
    cleanups: tuple["Entry", ...] = ()

    @property
    def name(self) -> str:
        """As the build system has it."""
        return self.test.entry

    @property
    def hints(self) -> list[str]:
        """The words that may name a plugin of its program."""
        words = (*self.command[1:], *self.environment.values())
        return [*words, *(str(Path(self.directory, word)) for word in words if word)]

    def unwrapped(self) -> "Entry":
        """The same without `env`, `timeout`, `cmake -E env` or `cmake -E chdir` in front."""
        tool, *rest = self.command or [""]
        tool = Path(tool).name
        if tool == "cmake" and rest[:1] == ["-E"] and rest[1:2] in (["env"], ["chdir"]):
            tool, rest = f"cmake {rest[1]}", rest[2:]
        inner = self
        if tool in ("env", "cmake env"):
            while rest and (assignment := _ASSIGNMENT.fullmatch(rest[0])):
                inner = replace(
                    inner, environment=inner.environment | {assignment[1]: assignment[2]}
                )
                rest = rest[1:]
        elif tool == "cmake chdir" and rest:
            inner, rest = replace(self, directory=str(Path(self.directory, rest[0]))), rest[1:]
        elif tool == "timeout" and rest and rest[0][:1].isdigit():
            rest = rest[1:]
        else:
            return self
        rest = rest[rest[:1] == ["--"] :]
        if not rest or rest[0].startswith("-"):
            return self
        program = os.path.normpath(Path(inner.directory, rest[0])) if "/" in rest[0] else rest[0]
        return replace(inner, command=(program, *rest[1:])).unwrapped()
