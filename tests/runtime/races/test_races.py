"""Which races `muzz fuzz` reports, and which suspects it leaves alone for want of a witness."""

import re
from pathlib import Path

import pytest
from support import build, build_text, fuzz, kinds, muzz, run, session_folder

from muzz.findings.store import load
from muzz.llvm.toolchain import find_toolchain

PROGRAMS = Path(__file__).with_name("programs")
CASES = re.findall(r"// (\w+)(?:: (.*))?\nCASE\((\w+)\)", (PROGRAMS / "races.cpp").read_text())


def test_each_race_is_one_finding_and_nothing_else_is_any(tmp_path):
    library = session_folder() / "libunseen.so"
    run(find_toolchain().clang, "-O1", "-shared", "-fPIC", PROGRAMS / "library.c", "-o", library)
    program = build(PROGRAMS / "races.cpp", library)
    (tmp_path / "seeds").mkdir()
    for index, (_, _, name) in enumerate(CASES):
        (tmp_path / "seeds" / name).write_bytes(bytes([index]))
    report = fuzz(program, tmp_path / "out", "-i", tmp_path / "seeds", runs=4000)
    assert report["unconfirmed_failures"] == []
    findings = [load(Path(each["path"])) for each in report["findings"]]
    found = sorted((CASES[each.input[0]][2], each.kind, each.summary) for each in findings)
    expected = sorted((name, verdict, words) for verdict, words, name in CASES if verdict != "none")
    assert [each[:2] for each in found] == [(name, "race") for name, _, _ in expected]
    for (_, _, summary), (_, verdict, words) in zip(found, expected, strict=True):
        assert words in summary
        assert ("too weak" in summary) == (verdict == "weak"), summary
    assert {each.origin.variant for each in findings} == {"fast"}
    # A race on the whole of a global goes by its name, whichever two lines show it first.
    assert any(re.fullmatch(r"race\|.*slow\+0", each.identity.key) for each in findings)
    assert report["unwitnessed_races"] >= 4
    assert report["checked_runs"]["race"] > 3900

    [weak] = (each for each in report["findings"] if "atomic early" in each["summary"])
    assert "does not release" in muzz("replay", weak["path"], status=1).stdout


MASKED = """
#include <pthread.h>
int values[64], wanted[2][64];
static void *store_some(void *which) {
  for (int i = 0; i < 64; i++)
    if (((int *)which)[i]) values[i] = i;
  return 0;
}
int main(int argc, char **argv) {
  for (int i = 0; i < 64; i++) wanted[i % 2][i] = 1;
  wanted[0][33] = argc > 1;
  pthread_t thread;
  pthread_create(&thread, 0, store_some, wanted[0]);
  store_some(wanted[1]);
  pthread_join(thread, 0);
}
"""


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2")
@pytest.mark.parametrize(("arguments", "expected"), [((), []), (("overlap",), ["race"])])
def test_a_masked_store_touches_only_its_lanes(tmp_path, arguments, expected):
    program = build_text(MASKED, "-O2", "-mavx2")
    assert kinds(fuzz(program, tmp_path, arguments=arguments, runs=20)) == expected


SHARED_POINTER = """
#include <atomic>
#include <memory>
#include <thread>
int main() {
  std::atomic<std::shared_ptr<int>> latest;
  std::jthread writer([&] { latest = std::make_shared<int>(1), latest.notify_one(); });
  auto seen = latest.load();
  latest.wait(nullptr);
  return seen && *seen != 1;
}
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_inner_lock_of_an_atomic_shared_pointer_is_not_held_against_its_user(level, tmp_path):
    program = build_text(SHARED_POINTER, level, name="program.cpp")
    assert kinds(fuzz(program, tmp_path, runs=400)) == []
