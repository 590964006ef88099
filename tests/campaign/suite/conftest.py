"""The programs of these tests. Test frameworks are slow to compile, so each is built once."""

from pathlib import Path

import pytest
from support import build

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def googletest():
    return build(PROGRAMS / "googletest.cpp", "-lgtest", "-lgtest_main")


@pytest.fixture
def plain():
    return build(PROGRAMS / "outputs.c")


@pytest.fixture
def fixed_plain():
    return build(PROGRAMS / "outputs.c", "-DFIXED")


@pytest.fixture
def line_of():
    """The number of the line in one of the programs that ends in a comment with this word."""

    def find(source, word):
        lines = (PROGRAMS / source).read_text().splitlines()
        ends = (f"// {word}", f"/* {word} */")
        return next(number for number, line in enumerate(lines, 1) if line.endswith(ends))

    return find
