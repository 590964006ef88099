"""Whole projects, built as their maintainers would, and then fuzzed."""

import os
import shutil
from pathlib import Path

import pytest
from support import fuzz, require, run

from muzz.build.program import prepare
from muzz.llvm.toolchain import find_toolchain, installed_toolchains

# Two threads race on line 3 of the library.
LIBRARY = """#include <pthread.h>
int total;
static void *add(void *unused) { total++; return unused; }
int count(void) {
  pthread_t thread;
  pthread_create(&thread, 0, add, 0);
  add(0);
  pthread_join(thread, 0);
  return total;
}
"""
MAIN = "int count(void);\nint main(void) { return !count(); }\n"
APART = "static __attribute__((noinline))"
WRAPPERS = {"CC": "muzz-cc", "CXX": "muzz-c++"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    write({"count.c": LIBRARY, "main.c": MAIN})
    return folder


def write(files):
    for name, text in files.items():
        Path(name).write_text(text)


def require_header(name, *flags):
    """As `require`, for a library's header."""
    command = (find_toolchain().clangxx, "-std=c++20", *flags, "-M", "-x", "c++", "-")
    if run(*command, input=f"#include <{name}>", status=None).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"<{name}> is not installed")


def findings(program, out, **options):
    report = fuzz(program, out, runs=300, **options)
    assert not report.get("unconfirmed")
    return [
        (each["kind"], each["file"].split("/")[-1], each["line"]) for each in report["findings"]
    ]


def assert_race_is_found(program, project):
    assert findings(program, project.parent / "out") == [("race", "count.c", 3)]


def assert_runs_as_built(program, project):
    """For programs that abort unless they are linked rightly."""
    run(program)
    assert findings(program, project.parent / "out") == []


def test_autotools_with_a_shared_libtool_library(project):
    require("libtoolize")
    write(
        {
            "configure.ac": """AC_INIT([count], [1])
AM_INIT_AUTOMAKE([foreign no-dependencies])
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
""",
            "Makefile.am": """lib_LTLIBRARIES = libcount.la
libcount_la_SOURCES = count.c
bin_PROGRAMS = tool
tool_SOURCES = main.c
tool_LDADD = libcount.la
""",
        }
    )
    run(require("autoreconf"), "--install")
    run("./configure", env=WRAPPERS)
    run("make")
    assert (project / "tool").read_bytes().startswith(b"#!")
    assert_race_is_found("./tool", project)


def test_cmake_release_build_with_lto_after_its_folder_is_gone(project):
    lists = """cmake_minimum_required(VERSION 3.16)
project(count C)
add_compile_options(-Werror -flto -ffunction-sections)
add_library(count STATIC count.c)
target_precompile_headers(count PRIVATE <pthread.h>)
add_executable(tool main.c)
target_link_libraries(tool count -Wl,--gc-sections)
install(TARGETS tool DESTINATION .)
"""
    write({"CMakeLists.txt": lists})
    run(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Release", env=WRAPPERS)
    run("cmake", "--build", "build")
    run("cmake", "--install", "build", "--strip", "--prefix", project.parent)
    shutil.rmtree("build")
    assert_race_is_found(project.parent / "tool", project)


def test_meson_with_a_thin_archive_inside_a_shared_library(project):
    description = """project('count', 'c', default_options: ['werror=true', 'b_lto=true'])
inner = static_library('inner', 'count.c')
executable('tool', 'main.c', link_with: shared_library('count', link_whole: inner))
"""
    write({"meson.build": description})
    run(require("meson"), "setup", "build", env=WRAPPERS)
    run(require("ninja"), "-C", "build")
    assert_race_is_found("build/tool", project)


def test_oss_fuzz_flags_with_the_users_own_sanitizer(project):
    harness = "int count(void);\nint LLVMFuzzerTestOneInput(void *d, long n) { return !count(); }"
    write({"harness.c": harness})
    flags = """-O1 -fno-omit-frame-pointer -gline-tables-only -Werror -fsanitize=address,undefined
        -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION -fsanitize-address-use-after-scope
        -fsanitize=fuzzer-no-link"""
    script = "$CC $CFLAGS -c count.c harness.c; $CXX $CFLAGS *.o $LIB_FUZZING_ENGINE -o fuzzer"
    run(
        "sh",
        "-ec",
        script,
        env=WRAPPERS | {"CFLAGS": flags, "LIB_FUZZING_ENGINE": "-fsanitize=fuzzer"},
    )
    assert "__asan_init" in run("nm", "fuzzer").stdout
    assert_race_is_found("./fuzzer", project)


def test_googletest_with_its_own_main(project):
    test = """#include <gtest/gtest.h>
extern "C" int count(void);
TEST(Count, Counts) { EXPECT_GT(count(), 0); }
"""
    write({"test.cpp": test})
    require_header("gtest/gtest.h")
    run("muzz-cc", "-c", "count.c")
    run("muzz-c++", "-std=c++17", "test.cpp", "count.o", "-lgtest_main", "-lgtest", "-pthread")
    assert "PASSED" in run("./a.out").stdout
    assert_race_is_found("./a.out", project)


@pytest.mark.parametrize("toolchain", installed_toolchains(), ids=lambda each: str(each.version))
def test_each_installed_clang(project, monkeypatch, toolchain):
    if not (toolchain.found_libllvm and toolchain.has_sanitizers):
        pytest.skip("this clang is incomplete")
    main = """#include <atomic>
#include <string>
extern "C" int count(void);
std::atomic<int> done;
int main(int size, char **) {
  int *gone;
  { int local = size; gone = &local; }
  switch (count()) { case 2: done += std::to_string(size).size(); break; case 1000: return 1; }
  std::atomic_thread_fence(std::memory_order_acquire);
  return *gone - size;
}
"""
    write({"main.cpp": main})
    chosen = {"MUZZ_CLANG": toolchain.clang}
    run("muzz-cc", "-O2", "-c", "count.c", env=chosen)
    run("muzz-c++", "main.cpp", "count.o", env=chosen)
    assert prepare("a.out").toolchain.version == toolchain.version
    found = findings("./a.out", project.parent / "out")
    assert sorted(found) == [("memory", "main.cpp", 10), ("race", "count.c", 3)]


def test_dead_code_and_versioned_symbols(project):
    library = """int old(void) { return 1; }
int new(void) { return 2; }
__asm__(".symver old, api@ONE\\n.symver new, api@@TWO");
int absent(void);
int never(void) { return absent(); }
"""
    main = """#include <assert.h>
int api(void), nowhere(void);
__attribute__((used)) int dead(void) { return nowhere(); }
int main(void) { assert(api() == 2); }
"""
    write({"library.c": library, "main.c": main, "map": "ONE { api; }; TWO { api; } ONE;"})
    run("muzz-cc", "-shared", "-fPIC", "library.c", "-Wl,--version-script=map", "-o", "libapi.so")
    linker = "-Wl,--gc-sections,--allow-shlib-undefined,-rpath,$ORIGIN"
    run("muzz-cc", "-ffunction-sections", "main.c", "-L.", "-lapi", linker)
    assert_runs_as_built("./a.out", project)


def test_unoptimised_coroutines_on_libcxx(project):
    require_header("coroutine", "-stdlib=libc++")
    main = """#include <coroutine>
#include <vector>
struct Task {
  struct promise_type {
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};
extern "C" int count(void);
Task start(std::vector<int> &results) { results.push_back(count()); co_return; }
int main() { std::vector<int> results; start(results); }
"""
    write({"main.cpp": main})
    run("muzz-cc", "-c", "count.c")
    run("muzz-c++", "-std=c++20", "-stdlib=libc++", "main.cpp", "count.o")
    run("./a.out")
    assert_race_is_found("./a.out", project)


def test_openmp_brings_its_libraries_along(project):
    require_header("omp.h")
    main = """int safe, racy;
int main(void) {
#pragma omp parallel num_threads(2)
  {
#pragma omp critical
    safe++;
#pragma omp barrier
    racy = safe;
  }
}
"""
    write({"main.c": main})
    run("muzz-cc", "-O2", "-fopenmp", "main.c")
    program = prepare("a.out")
    assert program.openmp
    assert {"libomp.so.5", "libarcher.so"} <= {file.name for file in program.folder.glob("lib/*")}
    assert findings("./a.out", project.parent / "out") == [("race", "main.c", 8)]


def test_a_large_program_is_compiled_in_pieces(project):
    """Its static `getpid` must stay private, although the pieces call it across objects.

    Its static thread-local variable is used by one piece, and declared by all. Its static lock
    must keep its name.
    """
    functions = "".join(
        f"{APART} int f{n}(void) {{ return getpid() + big[n]; }}\n" for n in range(9)
    )
    calls = " + ".join(f"f{n}()" for n in range(9))
    main = f"""#include <assert.h>
#include <pthread.h>
static pthread_mutex_t gate;
char big[] = "{"x" * 5_000_000}";
volatile int n; int real(void);
static _Thread_local volatile int local;
{APART} int getpid(void) {{ return n + local - 'x'; }}
{functions}
int main(int argc, char **argv) {{
  assert({calls} == 0 && real() > 0);
  while (argc--) pthread_mutex_lock(&gate);
}}
"""
    write({"main.c": main, "real.c": "int getpid(void);\nint real(void) { return getpid(); }"})
    run(find_toolchain().clang, "-c", "real.c")
    run("muzz-cc", "-O1", "-w", "main.c", "real.o")
    assert_runs_as_built("./a.out", project)
    [stuck] = fuzz("./a.out", project.parent / "locked", arguments=["lock"], runs=1)["findings"]
    assert "waits to lock gate," in stuck["summary"]
    # A symbol that splitting has left global would be bound to that of another large unit.
    code = prepare("a.out").folder / "fast" / "code"
    offered = run("nm", "--defined-only", "--extern-only", "-j", *code.glob("code*.o")).stdout
    assert not [name for name in offered.split() if "unnamed" in name or name == "getpid"]


def test_code_without_bitcode_outlives_make_clean(project):
    write(
        {
            "one.S": '.globl one\none: movl $ONE, %eax\nret\n.section .note.GNU-stack,""\n',
            "two.c": "int back(void);\nint two(void) { return back(); }",
            "three.c": "int three(void) { return 3; }",
            "unused.c": "int missing(void);\nint unused(void) { return missing(); }",
            "four.c": "int four(void) { return 4; }",
            "main.c": """#include <assert.h>
int one(void), two(void), three(void), four(void);
int back(void) { return 2; }
int main(void) { assert(one() + two() + three() + four() == 10); }
""",
        }
    )
    clang = find_toolchain().clang
    run("muzz-cc", "-DONE=1", "-c", "one.S", "main.c")
    run(clang, "-c", "two.c", "three.c", "unused.c")
    run(clang, "-shared", "-fPIC", "four.c", "-o", "../libfour.so")
    run("ar", "rcsT", "libmixed.a", "one.o", "three.o", "unused.o")
    run("muzz-cc", "-r", "main.o", "two.o", "-o", "both.o")
    libraries = ("-L.", "-lmixed", "-L..", "-lfour", "-Wl,-rpath,$ORIGIN")
    run("muzz-cc", "both.o", *libraries, "-o", "../tool")
    for file in project.iterdir():
        file.unlink()
    assert_runs_as_built(project.parent / "tool", project)


def test_symbols_bind_as_the_loader_binds_them(project):
    library = """
__attribute__((visibility("hidden"))) int hidden(void) { return N; }
int local(void) { return N; }
int shared(void) { return N; }
int NAME(void) { return hidden() * 100 + local() * 10 + shared(); }
extern int order;
__attribute__((constructor)) static void start(void) { order = order * 10 + N; }
"""
    plugin = """extern int order;
int first(void);
int plugin(void) { return first() + order; }
"""
    main = """#include <assert.h>
#include <dlfcn.h>
int order, first(void), second(void), __real_second(void), sleep(int);
int hidden(void) { return 7; }
int __wrap_second(void) { return -__real_second(); }
int nanosleep(void) { return 5; }
__attribute__((constructor)) static void start(void) { order = order * 10 + 3; }
int main(void) {
  assert(first() == 111 && second() == -221 && nanosleep() == 5 && order == 213);
  int (*plugin)(void) = dlsym(dlopen("plugin.so", RTLD_NOW), "plugin");
  assert(plugin() == 111 + 213);
  assert(dlsym(dlopen("libfirst.so", RTLD_NOW), "first") == first);
}
"""
    write({"library.c": library, "plugin.c": plugin, "main.c": main, "map": "{ local: local; };"})
    shared = ("muzz-cc", "-shared", "-fPIC", "-L.")
    for number, name in enumerate(("first", "second"), 1):
        options = (f"-DN={number}", f"-DNAME={name}", "-Wl,--version-script=map")
        run(*shared, *options, "library.c", "-o", f"lib{name}.so")
    run(*shared, "plugin.c", "-lfirst", "-o", "plugin.so")
    run("muzz-cc", "main.c", "-L.", "-lfirst", "-lsecond", "-Wl,-rpath,$ORIGIN,--wrap=second")
    assert_runs_as_built("./a.out", project)


def test_annotations_and_exemptions_for_the_sanitizers_hold(project):
    main = """#include <thread>
#include <sanitizer/asan_interface.h>
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define sloppy() __attribute__((no_sanitize("thread", "address"), noinline)) sloppy()
#endif
int hits, locked, data; volatile char last[1], at = 1;
void sloppy() { hits += last[at]; }
#undef sloppy
int swap(int value) {
  __asm__ volatile("xchgl %0, %1" : "+r"(value), "+m"(locked) : : "memory");
  return value;
}
void work() { sloppy(); while (swap(1)) {} data++; swap(0); }
alignas(8) char arena[64];
int main(int count, char **) {
  std::thread other(work);
  work();
  other.join();
  ASAN_POISON_MEMORY_REGION(arena, sizeof arena);
  return __has_feature(address_sanitizer) ? 0 : arena[count];
}
"""
    write({"main.cpp": main})
    run("muzz-c++", "-O1", "main.cpp")
    run("./a.out")
    assert findings("./a.out", project.parent / "out") == [("memory", "main.cpp", 20)]


@pytest.mark.parametrize(
    "flags", ["-static", "-fuse-ld=gold", "-fuse-ld=lld", "--coverage", "-Wl,-z,muldefs count.c"]
)
def test_other_ways_to_link(project, flags):
    if flags == "-fuse-ld=lld" and not find_toolchain().find_tool("ld.lld"):
        require("ld.lld")
    run("muzz-cc", "-c", "count.c")
    run("muzz-cc", "main.c", "count.o", "-Wl,--gc-sections", *flags.split())
    program = prepare("a.out")
    assert (3, "total") in {(site.line, site.name) for site in program.sites}
    assert program.variant("fast").executable.exists()
