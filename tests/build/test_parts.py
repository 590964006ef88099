"""A program is prepared unit by unit. That must neither change it nor be done twice."""

import os
from pathlib import Path

import pytest
from support import build_text, fuzz, kinds, run

from muzz.build import store
from muzz.build.program import prepare

SHARED = """
struct Pair { int first, second; };
extern Pair pair;
extern thread_local int mine;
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
thread_local int mine;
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
        code = store.variant_folder(program.folder, "fast") / store.CODE
        return program, [file.read_bytes() for file in sorted(code.glob("code*.o"))]

    run("muzz-c++", "-c", "second.cpp")
    before, old = prepared("")
    after, new = prepared("for (int i = 0; i < 2; i++) pair.second = i;")
    # The second unit's sites and edges have new numbers, but its code is the same.
    assert len(after.sites) > len(before.sites)
    assert (old[0] == new[0], old[1] == new[1]) == (False, True)
    assert {site.name for site in after.sites if site.function == "main"} >= {"pair.second", "mine"}

    report = fuzz("./a.out", "out", runs=200)
    assert kinds(report) == ["race"]
    (race,) = report["findings"]
    assert (os.path.basename(race["file"]), race["line"]) in (("first.cpp", 9), ("second.cpp", 9))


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
