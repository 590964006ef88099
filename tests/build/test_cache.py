"""Prepared programs are found again by content, and bad programs are refused clearly."""

import os
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from support import build_text, require, run

from muzz.build import store
from muzz.build.program import Program, prepare
from muzz.cache import CHECKSUMS, is_intact
from muzz.errors import MuzzError
from muzz.llvm.toolchain import find_toolchain

MAIN = "int rand(void);\nint main(void) { return rand(); }\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.c").write_text(MAIN)
    return tmp_path


def called(program):
    return {site.name for site in program.sites}


def test_a_rebuilt_program_is_never_stale_and_a_moved_one_is_found(folder, monkeypatch):
    run("muzz-cc", "main.c", "-o", "tool")
    first, stamp = prepare("tool"), (folder / "tool").stat()
    (folder / "main.c").write_text(MAIN.replace("rand", "fork"))
    run("muzz-cc", "main.c", "-o", "tool")
    os.utime("tool", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    second = prepare("tool")
    assert "rand" in called(first) - called(second)

    (folder / "bin").mkdir()
    moved = (folder / "tool").rename(folder / "bin" / "moved")
    monkeypatch.setenv("PATH", str(moved.parent))  # No clang is needed any more.
    again = prepare("moved", progress=pytest.fail)
    assert (again.digest, again.path) == (second.digest, moved)
    assert Program.cached(again.digest).folder == again.folder
    assert Program.cached("0" * 24) is None


def test_a_rebuilt_or_missing_shared_library_is_noticed(folder):
    (folder / "user.c").write_text("int work(void);\nint main(void) { return work(); }")
    for callee in ("rand", "fork"):
        (folder / "work.c").write_text(f"int {callee}(void); int work(void) {{return {callee}();}}")
        run("muzz-cc", "-shared", "-fPIC", "work.c", "-o", "libwork.so")
        if callee == "rand":
            run("muzz-cc", "user.c", "-L.", "-lwork", "-Wl,-rpath,$ORIGIN")
        assert called(prepare("a.out")) == {"", callee}
    (folder / "libwork.so").unlink()
    with pytest.raises(MuzzError, match=r"needs libwork\.so.*LD_LIBRARY_PATH"):
        prepare("a.out")


def test_a_prepared_folder_works_elsewhere_without_clang(folder, monkeypatch):
    program = prepare(build_text(MAIN))
    program.variant("fast")
    shutil.copytree(program.folder, folder / "copy")
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("MUZZ_CLANG", raising=False)
    copy = Program.open(folder / "copy")
    assert copy.variant("fast").executable.is_relative_to(folder)
    assert (copy.edges, copy.functions, called(copy)) == (1, 1, {"", "rand"})


def test_two_builders_of_one_variant_agree():
    run("muzz-cc", "main.c")
    first, second = prepare("a.out"), prepare("a.out")
    first.start("fast")
    assert second.variant("fast") == first.variant("fast")
    assert first.ready("fast")
    assert not first.ready("asan")


def test_a_background_build_ends_with_its_owner():
    run("muzz-cc", "main.c")
    program = prepare("a.out")
    owner = """
import os, psutil
from muzz.build.program import prepare
program = prepare("a.out")
program.start("fast")
print(psutil.Process().children()[0].pid, flush=True)
os.kill(os.getpid(), 9)
"""
    (program.folder / "fast").mkdir()
    with FileLock(program.folder / "fast" / "code.lock"):  # The build cannot end by finishing.
        builder = int(run(sys.executable, "-c", owner, status=-9).stdout)
        deadline = time.monotonic() + 60
        while is_running(builder):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_damaged_program_or_variant_is_built_again(folder):
    (folder / "main.c").write_text(MAIN.replace("rand()", "rand() < 0"))
    run("muzz-cc", "main.c")
    program = prepare("a.out")
    executable = program.variant("fast").executable
    for file, damage in (
        (executable, lambda file: os.truncate(file, 5000)),
        (program.folder / "fast" / "code" / "coverage.msgpack", Path.unlink),
        (program.folder / "sites.msgpack", lambda file: file.write_bytes(file.read_bytes()[::-1])),
    ):
        whole = file.read_bytes()
        damage(file)
        prepare("a.out").variant("fast")
        assert len(file.read_bytes()) == len(whole)
        assert is_intact(program.folder)
        assert is_intact(executable.parent)


@pytest.mark.parametrize("name", ["runtime.o", CHECKSUMS])
@pytest.mark.parametrize("content", [None, b"", b"[1]", b"machine mode"])
def test_any_damaged_entry_is_made_again(folder, name, content):
    """The runtimes and the mutators enter the cache in this same way."""

    def make():
        with store.making(folder / "entry") as new:
            if new:
                (new / "runtime.o").write_bytes(b"machine code")
            return bool(new)

    assert (make(), make()) == (True, False)
    file = folder / "entry" / name
    file.unlink() if content is None else file.write_bytes(content)
    assert (make(), make()) == (True, False)


def test_another_linker_driver_is_refused_only_if_code_is_lost(folder):
    gcc = require("gcc")
    (folder / "main.c").write_text(MAIN.replace("rand", "helper"))
    (folder / "helper.c").write_text("int helper(void) { return 0; }")
    run("muzz-cc", "-c", "main.c", "helper.c")
    run(gcc, "main.o", "helper.o", "-o", "whole")
    assert prepare("whole").manifest.entry_file == "main.c"
    run(gcc, "-s", "main.o", "helper.c", "-o", "mixed")
    with pytest.raises(MuzzError, match=r"defines helper\. Link it again with LD=muzz-cc"):
        prepare("mixed")


def test_programs_unused_for_a_month_leave_the_cache(folder, monkeypatch):
    monkeypatch.setenv("MUZZ_CACHE", str(folder / "cache"))
    run("muzz-cc", "main.c", "-o", "old")
    run("muzz-cc", "main.c", "-O1", "-o", "new")
    old = prepare("old").folder
    os.utime(old, (0, 0))
    assert prepare("new").folder.exists()
    assert not old.exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "does not exist"),
        (".", "is a folder"),
        ("/bin/true", "not built with muzz-cc"),
        ("main.c", "no x86-64 executable"),
        ("empty", "no x86-64 executable"),
        ("main.o", "no x86-64 executable"),
        ("script", "is a script"),
        ("only-linked", "compiled none of it"),
        ("truncated", "not built with muzz-cc"),
        ("library.so", "is a library"),
    ],
)
def test_what_cannot_be_fuzzed_is_refused(folder, name, message):
    (folder / "empty").touch()
    (folder / "script").write_text("#!/bin/sh\n")
    run(find_toolchain().clang, "-c", "main.c")
    if name == "only-linked":
        run("muzz-cc", "main.o", "-o", name)
    if name == "library.so":
        run("muzz-cc", "-shared", "-fPIC", "-Dmain=other", "main.c", "-o", name)
    (folder / "truncated").write_bytes(build_text(MAIN).read_bytes()[:100])
    with pytest.raises(MuzzError, match=message):
        prepare(name)
