"""muzz gives the kernel's results on generated scripts. The `fidelity` benchmark runs many more."""

import pytest
from support import build

from tests.differential.comparing import FAMILIES, SOURCES, Comparer, NoNamespaceError, start

SCRIPTS = 150


@pytest.fixture(scope="module")
def executor():
    with start(build(*SOURCES)) as executor:
        yield executor


@pytest.mark.parametrize("family", FAMILIES)
def test_muzz_agrees_with_the_kernel(executor, family):
    comparer = Comparer(executor, family)
    try:
        for seed in range(SCRIPTS):
            difference = comparer.difference(seed)
            assert not difference, difference
    except NoNamespaceError:
        pytest.skip("this kernel gives an ordinary user no network namespace")
