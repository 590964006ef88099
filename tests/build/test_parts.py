"""A program is prepared unit by unit. That must neither change it nor be done twice."""

import pickle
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


def test_an_edit_costs_one_unit_and_units_share_their_definitions():
    def prepared(edit):
        run("muzz-c++", f"-DEDIT={edit}", "first.cpp", "second.o")
        program = prepare("a.out")
        program.variant("fast")
        parts = pickle.loads((program.folder / store.PARTS).read_bytes())
        pieces = cache_directory() / PIECES
        return program, [{f.stat().st_ino for f in pieces.glob(f"*-{p.key}")} for p in parts]

    run("muzz-c++", "-c", "second.cpp")
    before, old = prepared("")
    after, new = prepared("for (int i = 0; i < 2; i++) pair.second = i;")
    # The second unit's sites and edges have new numbers, but nothing was made again for it.
    assert len(after.sites) > len(before.sites)
    assert new[0] != old[0]
    assert new[1] == old[1] != set()
    assert {site.name for site in after.sites if site.function == "main"} >= {"pair.second", "mine"}

    report = fuzz("./a.out", "out", runs=200)
    assert kinds(report) == ["race"]
    (race,) = report["findings"]
    assert (Path(race["file"]).name, race["line"]) in (("first.cpp", 9), ("second.cpp", 9))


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
