"""Helpers that drive the real commands. `conftest.py` sets up the environment that they need."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from muzz.campaign.folder.reader import read_campaign
from muzz.executor.isolation.command import obstacle
from muzz.report.formats import json_report

ROOT = Path(__file__).parent.parent
PROGRAMS = ROOT / "tests" / "programs"
CXX_SUFFIXES = {".cc", ".cpp", ".cxx"}
needs_namespaces = pytest.mark.skipif(
    not os.environ.get("CI") and bool(obstacle()), reason="this machine refuses namespaces"
)


def run(*command, status=0, timeout=120, env=None, **options):
    """Run a command and return it completed, with its output as text.

    `status` is the exit status that it must have, a tuple of them, or None for any. `env` adds
    to the environment. Other options go to `subprocess.run`.
    """
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        timeout=timeout,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        check=False,
        **options,
    )
    account = f"{' '.join(done.args)} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
    assert "Traceback (most recent call last)" not in done.stderr, account
    if status is not None:
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), account
    return done


def muzz(*arguments, **options):
    """Run `muzz`, with the options of `run`."""
    return run("muzz", *arguments, **options)


def require(tool):
    """The path of a system program. Without it the test is skipped, but in CI it fails."""
    path = shutil.which(tool)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")
    return path


def session_folder():
    """A folder that lasts for the session, and that parallel test workers share."""
    return Path(os.environ["MUZZ_TEST_FOLDER"])


def build(source, *flags):
    """Compile a file with muzz-cc or muzz-c++, once a session. Do not change the result."""
    source = Path(source).absolute()
    identity = repr((source, source.read_bytes(), flags, os.environ.get("MUZZ_CLANG")))
    program = session_folder() / "programs" / _digest(identity) / source.stem
    program.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(program.parent / ".lock"):
        if not program.exists():
            compiler = ["muzz-c++", "-std=c++20"] if source.suffix in CXX_SUFFIXES else ["muzz-cc"]
            run(*compiler, "-O1", "-pthread", source, *flags, "-o", program)
    return program


def build_text(text, *flags, name="program.c"):
    """As `build`, from the text of a source file. The suffix of `name` picks the language."""
    source = session_folder() / "sources" / _digest(text) / name
    source.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(source.parent / ".lock"):
        if not source.exists():
            source.write_text(text)
    return build(source, *flags)


def report(out):
    """The JSON report of a campaign. Starting `muzz report` would cost more than many a search."""
    return json.loads(json_report.render(read_campaign(Path(out))))


def fuzz(program, out, *options, arguments=(), runs=20_000, seed=1, **run_options):
    """Fuzz for a number of runs (None: until `options` stop it) and return the JSON report."""
    limit = [] if runs is None else ["-E", runs]
    command = ["fuzz", "-o", out, "-s", seed, *limit, *options, "--", program, *arguments]
    muzz(*command, **{"status": (0, 1, 3)} | run_options)
    return report(out)


def kinds(result):
    """The kinds of a report's findings, sorted."""
    return sorted(finding["kind"] for finding in result["findings"])


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]
