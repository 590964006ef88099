"""What all commands share: help, version, completion and a quick start."""

import sys

import pytest
from support import muzz, run

from muzz.cli.main import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    _, _, examples = muzz(command, "--help").stdout.partition("Examples:")
    assert f"muzz {command}" in examples


def test_version_also_as_a_module():
    assert run(sys.executable, "-m", "muzz", "--version").stdout.startswith("muzz 0.")


@pytest.mark.parametrize("words", [[], ["fuz"], ["report", "--format", "pdf"], ["--colour"]])
def test_bad_usage_exits_with_2(words):
    assert "Usage: muzz" in muzz(*words, status=2).stderr


def test_the_shell_completes_commands():
    asking = {"_MUZZ_COMPLETE": "complete_bash", "COMP_WORDS": "muzz rep", "COMP_CWORD": 1}
    assert sorted(muzz(env=asking).stdout.split()) == ["replay", "report"]


def test_help_loads_no_heavy_library():
    imports = run(sys.executable, "-X", "importtime", "-m", "muzz", "--help").stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint({"numpy", "numba", "cffi", "jinja2", "rich", "distributed"})
