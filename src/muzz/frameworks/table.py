"""The table of frameworks, and how a program's own is recognised."""

import re
from collections.abc import Iterable

from muzz.frameworks.boost import BoostTest
from muzz.frameworks.catch2 import Catch2, Catch2Version3
from muzz.frameworks.doctest import Doctest
from muzz.frameworks.framework import Framework
from muzz.frameworks.googletest import GoogleTest

# GoogleTest comes last, since a program that uses another framework may link it for its mocks.
FRAMEWORKS: dict[str, Framework] = {
    each.name: each for each in (Catch2(), Catch2Version3(), Doctest(), BoostTest(), GoogleTest())
}


def recognise(files: Iterable[memoryview]) -> Framework | None:
    """The framework in a program's executable or in one of its libraries."""
    for file in files:
        for framework in FRAMEWORKS.values():
            if re.search(re.escape(framework.mark), file):
                return framework
    return None
