"""ThreadSanitizer's suppression files, matched on symbolized frames."""

import re
from collections.abc import Iterable, Sequence

from muzz.errors import MuzzError
from muzz.findings.kinds import KINDS, Kind
from muzz.findings.symbols.symbolizer import Location

# ThreadSanitizer's `signal` is accepted, and applies to no kind of ours.
_TYPES = (*(name for traits in KINDS.values() for name in traits.suppressed_by), "signal")


class Suppressions:
    """The rules of one file: `type:pattern` lines, with `*`, `^` and `$` in patterns."""

    def __init__(self, text: str, name: str = "The suppression file") -> None:
        self._rules: list[tuple[str, str]] = []
        for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
            line = line.strip()
            if not line or line.startswith("#"):
                continue
            rule, _, pattern = line.partition(":")
            rule, pattern = rule.strip().lower(), pattern.strip()
            if rule not in _TYPES or not pattern:
                raise MuzzError(
                    f"{name}, line {number}: `{line[:80]}` is no suppression. Write TYPE:PATTERN, "
                    f"where TYPE is one of {', '.join(_TYPES)}."
                )
            self._rules.append((rule, pattern))

    def match(self, kind: Kind, stacks: Sequence[Sequence[Location]], variable: str = "") -> bool:
        """Whether a rule covers a finding with these stacks, on this global variable."""
        return any(
            _matches(pattern, name)
            for rule, pattern in self._rules
            if rule in KINDS[kind].suppressed_by
            for name in _names(rule, stacks, variable)
            if name
        )


def _names(rule: str, stacks: Sequence[Sequence[Location]], variable: str) -> Iterable[str]:
    if rule == "called_from_lib":
        for stack in stacks:
            yield next((frame.module for frame in stack if frame.module or frame.own), "")
        return
    yield variable
    for stack in stacks:
        # The user's innermost frame counts as the top too, so that nobody has to name the frames
        # of an interceptor or of our runtime.
        top = [*stack[:1], *[frame for frame in stack if frame.own][:1]]
        for frame in top if rule == "race_top" else stack:
            yield from (frame.function, frame.function.partition("(")[0], frame.file, frame.module)


def _matches(pattern: str, name: str) -> bool:
    """Whether a pattern matches part of a name, or its start or end with `^` or `$`.

    Each piece between stars is matched at its first occurrence. That needs no backtracking, so
    unlike with a regular expression no pattern can take long.
    """
    pattern = pattern[1:] if pattern.startswith("^") else "*" + pattern
    pattern = pattern[:-1] if pattern.endswith("$") else pattern + "*"
    first, *rest = re.split(r"\*+", pattern)
    if not rest:
        return name == first
    position = len(first) if name.startswith(first) else -1
    for piece in rest[:-1]:
        found = name.find(piece, position) if position >= 0 else -1
        position = found + len(piece) if found >= 0 else -1
    return position >= 0 and name[position:].endswith(rest[-1])
