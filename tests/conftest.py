"""Gives every test the commands of the installation under test, and one cache."""

import os
import sysconfig

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support")

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """Set the variables that `support` and the commands read.

    The cache is new in each session, unless MUZZ_CACHE is set already.
    """
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "session"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
        patch.setenv("MUZZ_TEST_FOLDER", str(folder))
        patch.setenv("MUZZ_CACHE", os.environ.get("MUZZ_CACHE") or str(folder / "cache"))
        patch.setenv("MUZZ_TRACEBACK", "1")
        yield
