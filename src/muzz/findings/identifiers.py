"""A finding's id, and the other ids that another search may have given to the same bug.

An id is the hash of the key of the symptom that was seen first. One race can show between many
pairs of lines, and which pair comes first is chance, so a list of ids has to cover them all.
"""

import hashlib
import re
from collections.abc import Collection
from functools import lru_cache
from itertools import combinations

from muzz.findings.model import Finding

# With 32 bits, a thousand findings of one kind have a chance of 1 in 8,600 that two ids collide.
_ID_DIGITS = 8
# The mark of one access ends with its column. That of a pair has two, with a bar between them.
_ACCESS = re.compile(r"(?!.*@\d+\|).*@\d+")


def id_of(key: str) -> str:
    """The id for an identity's key, which starts with the kind."""
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()
    return f"{key.partition('|')[0]}-{digest[:_ID_DIGITS]}"


def listed_as(finding: Finding, ids: Collection[str]) -> frozenset[str]:
    """Those of `ids` that stand for this finding's bug."""
    marks = finding.identity.marks + finding.identity.former
    others = _ids_of(finding.kind, marks) if ids else frozenset()
    return others.union([finding.id]).intersection(ids)


@lru_cache(maxsize=64)
def _ids_of(kind: str, marks: tuple[str, ...]) -> frozenset[str]:
    own = sorted(each.partition("|")[2] for each in marks if each.startswith(f"{kind}|"))
    accesses = [each for each in own if kind == "race" and _ACCESS.fullmatch(each)]
    keys = (*own, *map("|".join, combinations(accesses, 2)))
    return frozenset(id_of(f"{kind}|{key}") for key in keys)
