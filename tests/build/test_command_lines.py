"""The wrappers take what clang takes, and their output behaves as clang's does."""

from shutil import which

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fuzz, report, run

from muzz.build.binary import records
from muzz.build.compiler.command import join_response, split_response
from muzz.build.program import prepare
from muzz.llvm.toolchain import find_toolchain

HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'
# Its callback counts in a variable of main's, which has to be 0 again in each run.
DRIVEN = """
#include <assert.h>
#include <string.h>
int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const char *, size_t));
static int *calls;
static int test(const char *data, size_t size) {
  assert(++*calls == 1);
  assert(size < 3 || memcmp(data, "key", 3));
  return 0;
}
int main(int argc, char **argv) {
  int count = 0;
  calls = &count;
  return LLVMFuzzerRunDriver(&argc, &argv, test);
}
"""
HARNESS = """
#include <stdio.h>
size_t LLVMFuzzerMutate(unsigned char *data, size_t size, size_t limit);
size_t LLVMFuzzerCustomMutator(unsigned char *data, size_t size, size_t limit, unsigned seed) {
  return LLVMFuzzerMutate(data, size, limit);
}
int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  printf("[%.*s]", (int)size, data);
  return 0;
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hello.c").write_text(HELLO)
    return tmp_path


def kinds_in(path):
    return [record.kind for record in records.read(path)]


@given(st.lists(st.text()))
def test_words_survive_a_response_file(words):
    assert split_response(join_response(words)) == words


def test_response_files_nest_and_may_come_from_windows(folder):
    (folder / "outer").write_bytes(b"\xef\xbb\xbf-c\r\n@inner\r\n\r\n-o 'my object.o'\r\n")
    (folder / "inner").write_text('"hello.c"')
    run("muzz-cc", "@outer")
    assert kinds_in(folder / "my object.o") == ["bitcode"]


def test_a_response_file_that_includes_itself_is_refused(folder):
    (folder / "loop").write_text("@loop")
    assert "includes itself" in run("muzz-cc", "@loop", status=2).stderr


def test_a_command_too_long_for_the_kernel(folder):
    (folder / "many").write_text("\n".join(f"-DMACRO_{'X' * 2000}{n}" for n in range(1500)))
    run("muzz-cc", "@many", "-c", "hello.c")
    assert kinds_in(folder / "hello.o") == ["bitcode"]


def test_diagnostics_appear_once_and_failure_leaves_no_object(folder):
    (folder / "unused.c").write_text("void f(void) { int unused; }")
    assert run("muzz-cc", "-Wall", "-c", "unused.c").stderr.count("warning:") == 1
    (folder / "unused.o").unlink()
    assert (
        run("muzz-cc", "-Wall", "-Werror", "-c", "unused.c", status=1).stderr.count("error:") == 1
    )
    assert not (folder / "unused.o").exists()


def test_commands_that_make_no_code_pass_through():
    assert "clang version" in run("muzz-c++", "--version").stdout
    assert 'puts("hello")' in run("muzz-cc", "-E", "hello.c").stdout
    assert "no input files" in run("muzz-cc", status=1).stderr


def test_the_only_files_written_are_clangs(folder):
    run("muzz-cc", "-Werror", "-MD", "-MP", "-c", "hello.c")
    run("muzz-cc", "-c", "hello.c", "-o", "/dev/null")
    assert {path.name for path in folder.iterdir()} == {"hello.c", "hello.o", "hello.d"}
    assert (folder / "hello.d").read_text().startswith("hello.o: hello.c")


def test_source_from_standard_input(folder):
    run("muzz-cc", "-x", "c", "-", input=HELLO)
    assert run("./a.out").stdout == "hello\n"
    assert kinds_in(folder / "a.out") == ["bitcode", "link"]


def test_a_precompiled_header(folder):
    (folder / "common.h").write_text("#include <stdio.h>\n#define ANSWER 42\n")
    (folder / "user.c").write_text('int main(void) { printf("%d", ANSWER); }')
    run("muzz-cc", "common.h", "-o", "common.h.pch")
    assert run("muzz-cc", "-include-pch", "common.h.pch", "user.c").stderr == ""
    assert run("./a.out").stdout == "42"
    assert kinds_in(folder / "a.out") == ["bitcode", "link"]


def test_an_object_with_more_sections_than_the_header_can_count(folder):
    (folder / "many.s").write_text("".join(f'.section .d{n},"a"\n.byte 1\n' for n in range(66_000)))
    run("muzz-cc", "-c", "many.s")
    assert kinds_in(folder / "many.o") == ["object"]
    assert ".d65999" in run("readelf", "-SW", "many.o").stdout


@pytest.mark.parametrize(
    "engine", [["-fsanitize=fuzzer"], ["-lFuzzingEngine"], ["/no/such/libFuzzingEngine.a"], []]
)
def test_a_harness_runs_by_itself(folder, engine):
    (folder / "harness.c").write_text(HARNESS)
    (folder / "corpus").mkdir()
    for name in ("one", "corpus/two"):
        (folder / name).write_text(name)
    run("muzz-cc", "-fsanitize=fuzzer-no-link", "-c", "harness.c")
    run("ar", "rcs", "libharness.a", "harness.o")
    run("muzz-cc", "-Werror", "libharness.a", *engine)
    assert run("./a.out", "-runs=0", "one", "corpus").stdout == "[one][corpus/two]"
    assert run("./a.out", input="piped").stdout == "[piped]"
    assert "missing" in run("./a.out", "missing", status=2).stderr
    program = prepare("./a.out")
    assert (program.harness, program.custom_mutator, program.custom_crossover) == (
        True,
        True,
        False,
    )


def test_a_harness_may_call_the_driver_from_its_own_main(folder):
    (folder / "driven.c").write_text(DRIVEN)
    run("muzz-cc", "-O1", "driven.c")
    (folder / "input").write_text("key")
    run("./a.out", "driven.c")
    run("./a.out", "input", status=-6)
    [found] = fuzz("./a.out", folder / "out", "--stop-on-finding", status=1)["findings"]
    assert "`size < 3 || memcmp(" in found["summary"]
    assert report(folder / "out")["unconfirmed"] == 0


def test_a_program_may_merely_mention_the_harness_function(folder):
    (folder / "hello.c").write_text("// Not LLVMFuzzerTestOneInput.\n" + HELLO)
    run("muzz-cc", "hello.c")
    assert run("./a.out").stdout == "hello\n"


def test_a_harness_with_its_own_main_is_a_whole_program(folder):
    (folder / "harness.c").write_text(HARNESS)
    run("muzz-cc", "harness.c", "hello.c")
    assert run("./a.out").stdout == "hello\n"
    assert not prepare("./a.out").harness


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"MUZZ_CLANG": "clang-3"}, "not installed"),
        ({"MUZZ_CLANG": "/bin/true"}, "no clang from 14 to 22"),
        ({"MUZZ_CLANG": "", "PATH": "/nowhere"}, "apt-get install clang"),
    ],
)
def test_without_a_clang_the_remedy_is_named(environment, message):
    assert message in run(which("muzz-cc"), "hello.c", env=environment, status=2).stderr
    assert message in run(which("muzz"), "doctor", env=environment, status=2).stdout


def test_doctor_finds_this_machine_ready():
    assert run("muzz", "doctor").stdout.endswith("muzz is ready.\n")


def test_cxx_warns_once_and_writes_the_dependencies_that_clang_would(folder):
    (folder / "unused.cpp").write_text("#include <cstddef>\nvoid f() { int unused; }")
    command = ("-Wall", "-MD", "-MP", "-c", "unused.cpp", "-o", "other.o")
    expected = run(find_toolchain().clangxx, *command).stderr, (folder / "other.d").read_text()
    (folder / "other.d").unlink()
    assert (run("muzz-c++", *command).stderr, (folder / "other.d").read_text()) == expected
    assert kinds_in(folder / "other.o") == ["bitcode"]
    assert run("muzz-c++", "-Werror", *command, status=1).stderr.count("error:") == 1


def test_code_that_refuses_sanitizers_still_yields_bitcode(folder):
    refusal = "#if __has_feature(thread_sanitizer)\n#error unsupported\n#endif\n"
    (folder / "picky.cpp").write_text(refusal + HELLO)
    assert run("muzz-c++", "picky.cpp").stderr == ""
    assert kinds_in(folder / "a.out") == ["bitcode", "link"]


def test_code_for_another_machine_is_left_alone(folder):
    (folder / "bare.c").write_text("void _start(void) {}")
    run("muzz-cc", "-m32", "-nostdlib", "-static", "bare.c")
    assert kinds_in(folder / "a.out") == []


def test_a_linkers_dependency_file_leaves_the_program_up_to_date(folder):
    run("muzz-cc", "-c", "hello.c")
    run("muzz-cc", "hello.o", "-Wl,--dependency-file=rules")
    (folder / "Makefile").write_text("a.out:\n\tfalse\ninclude rules\n")
    assert "hello.o" in (folder / "rules").read_text()
    run("make", "--question")
