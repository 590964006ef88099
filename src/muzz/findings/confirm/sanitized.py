"""Tells what only a sanitizer can see from what may be a quirk of its own.

A sanitizer changes the allocator, the stacks and some of libc, and a correct program can crash or
block for that. So whatever the fast variant could show too has to show there.
"""

from functools import cache
from itertools import takewhile
from pathlib import Path

from muzz.build.binary.dynamic import exports
from muzz.build.program import Program
from muzz.findings.detect.symptom import Symptom

_PREFIXES = ("___interceptor_", "__interceptor_")


def needs_sanitizer(symptom: Symptom, program: Program) -> bool:
    """Whether it is a race, or an invalid access in a libc function that we do not check."""
    if symptom.kind != "memory":
        return symptom.kind == "race"
    access = symptom.traces[0]
    names = [frame.name for frame in takewhile(lambda frame: frame.folded, access.frames)]
    called = [name.removeprefix(p) for name in names for p in _PREFIXES if name.startswith(p)]
    checked = _defined_in(program.variant("fast").executable)
    return bool(access.access and names) and checked.isdisjoint([*names, *called])


@cache
def _defined_in(executable: Path) -> set[str]:
    return exports(executable)
