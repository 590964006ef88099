"""`muzz analyze`. A program in scope/ marks each line of its Lm, and names its Ffork."""

import re
from pathlib import Path

import pytest
from marks import header, marked_lines
from support import build, build_text, muzz, run

from muzz.llvm.toolchain import find_toolchain

HERE = Path(__file__).parent


def analyze(program, out):
    """The lines by file name, and the forked functions."""
    muzz("analyze", program, "-o", out)
    lines = {}
    for entry in (out / "mtiscope.txt").read_text().splitlines():
        file, _, line = entry.rpartition(":")
        lines.setdefault(Path(file).name, []).append(int(line))
    return lines, (out / "forked_funcs.txt").read_text().splitlines()


def test_figure_1_gives_the_papers_scope(tmp_path):
    done = muzz("analyze", build(HERE / "figure1.c", "-O0"), "-o", tmp_path)
    expected = "".join(f"figure1.c:{line}\n" for line in (1, 2, 10, 11, 12, 13, 17))
    assert (tmp_path / "mtiscope.txt").read_text() == expected
    assert (tmp_path / "forked_funcs.txt").read_text() == "compute\n"
    assert "2 forks, 2 joins, 1 lock, 1 unlock" in done.stdout


@pytest.mark.parametrize("source", sorted((HERE / "scope").iterdir()), ids=lambda path: path.name)
def test_marked_lines_are_the_scope(source, tmp_path):
    lines, forked = analyze(build(source, "-O0", *header(source, "flags")), tmp_path)
    # What a future does inside depends on the C++ library's version.
    either = marked_lines(source, "either")
    assert [n for n in lines[source.name] if n not in either] == marked_lines(source, "scope")
    expected = header(source, "forked")
    assert len(forked) == len(expected)
    assert all(map(re.fullmatch, expected, forked))


def test_a_program_without_threads_has_no_scope(tmp_path):
    program = build_text("int total;\nint main(int count) { return total += count; }", "-w")
    assert analyze(program, tmp_path) == ({}, [])


LIBRARY = """#include <pthread.h>
void called_by_name(void);
static void *start(void *callback) { ((void (*)(void))callback)(); called_by_name(); return 0; }
void in_background(void (*callback)(void)) { pthread_t t; pthread_create(&t, 0, start, callback); }
"""
USER = """int first, second, alone;
void in_background(void (*)(void));
static void callback(void) { first++; }
void called_by_name(void) { second++; }
int main(void) {
  in_background(callback);
  alone++;
  return first;
}
"""


@pytest.mark.parametrize(("compiler", "forked"), [("muzz-cc", ["start"]), ("plain", [])])
def test_threads_of_a_shared_library_count_with_or_without_its_bitcode(compiler, forked, tmp_path):
    (tmp_path / "library.c").write_text(LIBRARY)
    (tmp_path / "user.c").write_text(USER)
    compiler = find_toolchain().clang if compiler == "plain" else compiler
    run(compiler, "-shared", "-fPIC", "library.c", "-o", "libback.so", cwd=tmp_path)
    run("muzz-cc", "user.c", "-L.", "-lback", f"-Wl,-rpath,{tmp_path}", "-o", "user", cwd=tmp_path)
    lines, functions = analyze(tmp_path / "user", tmp_path / "out")
    assert lines["user.c"] == [1, 3, 4, 8]
    assert functions == forked


def test_a_program_that_muzz_did_not_build_is_refused(tmp_path):
    assert "muzz-cc" in muzz("analyze", "/bin/true", "-o", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()
