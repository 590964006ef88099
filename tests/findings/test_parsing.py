"""Sanitizers' reports, suppression files, function names and source lines."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run

from muzz.errors import MuzzError
from muzz.executor.process import fixed_addresses
from muzz.findings.confirm.suppressions import Suppressions
from muzz.findings.detect.sanitizers import parse_reports
from muzz.findings.symbols.source import Sources
from muzz.findings.symbols.symbolizer import Location, bare_name
from muzz.findings.symbols.symbolizer_host import SymbolizerHost
from muzz.llvm.toolchain import installed_toolchains

RACE_THEN_USE_AFTER_FREE = """
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
volatile short *block;
atomic_int done;
void *work(void *unused) {
  block[1] = 1;
  atomic_store_explicit(&done, 1, memory_order_relaxed);
  return unused;
}
int main(void) {
  pthread_t thread;
  block = malloc(24);
  pthread_create(&thread, 0, work, 0);
  while (!atomic_load_explicit(&done, memory_order_relaxed)) {}
  int seen = block[1];
  pthread_join(thread, 0);
  free((void *)block);
  return block[seen];
}
"""
OPTIONS = 'symbolize=0:stack_trace_format="    #%n (%m+%o)"'
TOOLCHAINS = [each for each in installed_toolchains() if each.has_sanitizers]


def sanitized_output(toolchain, sanitizer, tmp_path):
    source, program = tmp_path / "bugs.c", tmp_path / "odd (name+0x1)"
    source.write_text(RACE_THEN_USE_AFTER_FREE)
    run(toolchain.clang, f"-fsanitize={sanitizer}", "-no-pie", "-pthread", source, "-o", program)
    # Old sanitizers cannot live with the wide address randomisation of new kernels.
    with fixed_addresses():
        done = run(program, status=None, env={"ASAN_OPTIONS": OPTIONS, "TSAN_OPTIONS": OPTIONS})
    return done.stderr, str(program)


@pytest.mark.parametrize("toolchain", TOOLCHAINS, ids=lambda each: f"clang-{each.version}")
def test_reports_of_each_clang(toolchain, tmp_path):
    text, program = sanitized_output(toolchain, "thread", tmp_path)
    race = parse_reports(text)[0]
    later, earlier = (section for section in race.sections if section.access)
    assert race.error == "data race"
    assert (later.access.verb, later.access.size, later.thread) == ("read", 2, 0)
    assert (earlier.access.verb, earlier.thread) == ("write", 1)
    assert later.frames[0].module == program
    block = race.section("Location is").block
    assert (len(block), later.access.address - block.start) == (24, 2)

    text, program = sanitized_output(toolchain, "address", tmp_path)
    [error] = parse_reports(text)
    assert (error.sanitizer, error.error) == ("Address", "heap-use-after-free")
    assert error.section("freed by").thread == 0
    assert error.section("allocated by").frames[1].module == program
    for end in range(0, len(text), 7):
        assert len(parse_reports(text[:end])) <= 1


@given(
    st.lists(st.sampled_from(["WARNING: ThreadSanitizer: ", "    #0 (a+0x1)", "\n"]) | st.text())
)
def test_any_text_parses(pieces):
    text = "".join(pieces)
    assert len(parse_reports(text)) <= text.count("Sanitizer: ")


@given(
    st.text("ab*", min_size=1, max_size=6), st.booleans(), st.booleans(), st.text("ab", min_size=1)
)
def test_patterns_mean_what_they_do_to_thread_sanitizer(body, start, end, name):
    pattern = "^" * start + body + "$" * end
    expected = bool(re.search(pattern.replace("*", ".*"), name))
    assert Suppressions(f"race:{pattern}").match("race", [], name) == expected


def test_suppression_types():
    stack = [Location("inner(int)", "/src/a.c", 3), Location("outer", "/src/b.c", 9)]
    assert Suppressions("\ufeff# note\r\n\r\n  Race: outer\r\n").match("race", [stack])
    assert Suppressions("race_top:^inner$").match("race", [stack])
    assert Suppressions("mutex:b.c").match("misuse", [stack])
    assert not Suppressions("race_top:outer").match("race", [stack])
    assert not Suppressions("deadlock:outer\nrace:outer").match("deadlock", [stack])
    with pytest.raises(MuzzError, match="line 2"):
        Suppressions("race:a\nspill:b")


@pytest.mark.parametrize(
    ("function", "name"),
    [
        ("worker", "worker"),
        ("worker.llvm.123", "worker"),
        ("(anonymous namespace)::Pool::take(std::vector<int, A<int> >&) const", "take"),
        ("void Queue<std::pair<int, int> >::push<int>(int&&)", "push"),
        ("main::$_0::operator()() const", "operator()"),
        ("Key::operator<(Key const&) const", "operator<"),
        ("operator delete[](void*)", "operator delete[]"),
        ("Ring<int>::load(long) const requires std::is_trivial_v<T>", "load"),
        (
            "Ring<int>::load() requires std::integral<T>::'lambda'()::operator()() const",
            "operator()",
        ),
        ("Pool::next() const (.resume)", "next"),
        ("Session::~Session()", "~Session"),
        ("name[abi:cxx11]()", "name"),
    ],
)
def test_bare_names(function, name):
    assert bare_name(function) == name


def place_in(tmp_path, text, needle, name="a.c"):
    """The location of the last `needle` in a file with this text."""
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(text.encode())
    before = text[: text.rindex(needle)]
    column = len(before.rpartition("\n")[2]) + 1
    return Location("f", str(tmp_path / name), before.count("\n") + 1, column)


def test_anchors_outlast_moves_and_tell_equal_lines_apart(tmp_path):
    anchor = Sources(SymbolizerHost(None), lambda place: Path(place.file).name).anchor
    first = place_in(tmp_path, "void f() {\n  x++;\n", "x++", "first/a.c")
    second = place_in(tmp_path, "void f() {\n  x++;\n  x++;\n", "x++", "second/a.c")
    text = "\ufeffvoid g() {\r\n x++;\r\n}\r\n\r\nvoid f() {\r\n\r\n\tx++; // note\r\n"
    assert anchor(first) == anchor(place_in(tmp_path, text, "x++", "moved/a.c")) != anchor(second)
