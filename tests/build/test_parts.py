"""A program is prepared unit by unit. That must neither change it nor be done twice."""

import pickle
import re
from pathlib import Path

import pytest
from support import build_text, fuzz, kinds, run

from muzz.build import store
from muzz.build.program import prepare
from muzz.cache import PIECES, cache_directory

SHARED = """
struct Pair { int first, second; };
extern Pair pair;
extern __thread int mine;
extern int *lent;
inline int &count() { static int calls; return calls; }
template <class T> struct Box { Box(); static T made; };
template <class T> Box<T>::Box() {}
int make();
template <class T> T Box<T>::made = make();
void lend();
void *work(void *);
"""
FIRST = """#include <pthread.h>
#include "shared.h"
static int own() { return 1; }
int main() {
  EDIT
  lend();
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  mine = own();
  pthread_join(thread, 0);
  return pair.second != 2 || ++count() != 3 || Box<int>::made != 1;
}
"""
SECOND = """#include "shared.h"
Pair pair;
__thread int mine;
int *lent;
static int own() { return 2; }
int make() { return ++count(); }
void lend() { lent = &mine; }
void *work(void *) {
  *lent = pair.second = own() * Box<int>::made;
  ++count();
  return 0;
}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shared.h").write_text(SHARED)
    Path("first.cpp").write_text(FIRST)
    Path("second.cpp").write_text(SECOND)


def cached_code(program):
    """The files of the cache that hold the fast variant's code, for each piece that has sites."""
    symbols = run("nm", "-n", program.variant("fast").executable).stdout
    keys = re.findall(r"__muzz_own_levels\.(\w+)", symbols)
    pieces = cache_directory() / PIECES
    return [file.stat().st_ino for key in keys for file in pieces.glob(f"fast-*-{key}")]


def test_an_edit_costs_one_unit_and_units_share_their_definitions():
    def prepared(edit):
        run("muzz-c++", f"-DEDIT={edit}", "first.cpp", "second.o")
        program = prepare("a.out")
        return program, cached_code(program)

    run("muzz-c++", "-c", "second.cpp")
    before, old = prepared("")
    after, new = prepared("for (int i = 0; i < 2; i++) pair.second = i;")
    # The second unit's sites and edges have new numbers, but nothing was made again for it.
    assert len(after.sites) > len(before.sites)
    assert new[0] != old[0]
    assert new[1] == old[1]
    assert {site.name for site in after.sites if site.function == "main"} >= {"pair.second", "mine"}

    report = fuzz("./a.out", "out", runs=200)
    assert kinds(report) == ["race"]
    (race,) = report["findings"]
    assert (Path(race["file"]).name, race["line"]) in (("first.cpp", 9), ("second.cpp", 9))


LARGE = """#include <pthread.h>
static int table[4], counter;
static __thread int mine;
static const char *const word = "word";
static int own(void) { return mine; }
static double floor(double number) { return 7; }
int original(void) { return 3; }
int other_name(void) __attribute__((alias("original")));
int jump(int to) { static void *labels[] = {&&a, &&b}; goto *labels[to]; a: return 1; b: return 2; }
static const char *first_word(void) { return word; }
static void *work(void *unused) { mine = 1; counter = own(); return 0; }
FILLING
int unused(void) { return counter; }
int large(int index) {
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  mine = counter = 2;
  pthread_join(thread, 0);
  EDIT
  int sum = CALLS + own() + floor(index) + other_name() + jump(1) + table[index];
  return sum != 14 || first_word() != word;
}
"""
CALLER = """static int own(void) { return 0; }
int table[1], large(int), unused(void);
int main(int count, char **words) { return large(count > 1 ? 4 : 0) + own() + table[0] + MORE; }
"""


def test_a_large_unit_is_compiled_in_pieces_that_outlast_an_edit():
    def prepared(*options):
        run("muzz-cc", "-w", "-fno-builtin", *options, "large.c", "caller.c")
        return cached_code(prepare("a.out"))

    body = "int n = 0;" + "n += 0;" * 4500 + "return n + table[0];"
    filling = "".join(f"static int fill{n}(void) {{ {body} }}" for n in range(3))
    text = LARGE.replace("FILLING", filling).replace("CALLS", "fill0() + fill1() + fill2()")
    Path("large.c").write_text(text)
    Path("caller.c").write_text(CALLER)
    old = prepared("-DEDIT=", "-DMORE=0")
    new = prepared('-DEDIT=table[1] = *"new";', "-DMORE=0 * unused()")
    assert len(set(old) & set(new)) >= 1
    (race,) = fuzz("./a.out", "out", runs=200)["findings"]
    assert (race["kind"], race["line"]) in (("race", 11), ("race", 17))
    assert "table" in run("muzz", "run", "--", "./a.out", "beyond", status=1).stderr


def test_a_library_keeps_what_it_hides_across_its_units():
    Path("defines.c").write_text("int value = 2; int get(void) { return value; }")
    Path("uses.c").write_text("""extern int value; int get(void);
__attribute__((visibility("default"))) int twice(void) { return get() + value; }""")
    Path("main.c").write_text("""int value = 1, twice(void); int get(void) { return value; }
int main(void) { return twice() != 4 || get() != 1; }""")
    run("muzz-cc", "-shared", "-fPIC", "-fvisibility=hidden", "defines.c", "uses.c", "-o", "lib.so")
    run("muzz-cc", "main.c", "./lib.so")
    assert len(pickle.loads((prepare("a.out").folder / store.PARTS).read_bytes())) == 3
    run("muzz", "run", "--", "./a.out")


def test_a_frameworks_own_code_is_checked_but_not_counted():
    """The namespace and the option are all that make this doctest."""
    branches = "".join(f"if (numbers[{n % 4}] == {n}) total += {n};" for n in range(100))
    text = f"""
namespace doctest {{
const char *option = "dt-list-test-cases";
int sum(const int *numbers) {{ int total = !option; {branches} return total; }}
}}
int main() {{ return doctest::sum(new int[3]()); }}
"""
    program = build_text(text, "-O0", name="program.cpp")
    assert prepare(program).edges < 10
    assert "memory at" in run("muzz", "run", "--", program, status=1).stderr
