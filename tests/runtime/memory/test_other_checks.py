"""Undefined behaviour, leaks, and memory errors that come before the first run."""

from pathlib import Path

from support import build, build_text, fuzz, kinds, muzz

PROGRAMS = Path(__file__).parent / "programs"


def assert_all_replay(out):
    for finding in (out / "findings").iterdir():
        muzz("replay", finding, status=1)


def test_each_check_for_undefined_behaviour_that_fails_is_a_finding(tmp_path):
    program = build(PROGRAMS / "undefined.cpp", "-fsanitize=fuzzer,undefined")
    findings = fuzz(program, tmp_path / "out", runs=3000)["findings"]
    assert {each["kind"] for each in findings} == {"undefined"}
    summaries = {each["line"]: each["summary"] for each in findings}
    words = ["overflows an integer", "shift", "bounds", "misaligned", "class", "unreachable"]
    assert sorted(summaries) == list(range(28, 34))
    assert all(word in summaries[line] for line, word in enumerate(words, 28))
    muzz("replay", next((tmp_path / "out" / "findings").iterdir()), status=1)


def test_leaks_are_found_only_when_asked_for(tmp_path):
    program = build(PROGRAMS / "leaks.c")
    assert fuzz(program, tmp_path / "plain", runs=300, status=0)["findings"] == []
    findings = fuzz(program, tmp_path / "out", "--detect", "leak", runs=300)["findings"]
    assert sorted((each["kind"], each["line"]) for each in findings) == [("leak", 28), ("leak", 33)]
    assert_all_replay(tmp_path / "out")


def test_a_common_invalid_read_is_found_and_does_not_hide_what_follows(tmp_path):
    program = build_text("""#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
volatile char *volatile block;
atomic_int count;
__attribute__((constructor)) static void start_up(void) { (block = malloc(4))[4]; }
static void *add(void *unused) { count = count + 1; return unused; }
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, add, 0);
  add(0);
  pthread_join(thread, 0);
  assert(count == 2);
}
""")
    report = fuzz(program, tmp_path / "out", runs=2000)
    assert kinds(report) == ["crash", "memory"]
    assert {each["line"] for each in report["findings"]} == {7, 14}
    assert_all_replay(tmp_path / "out")


SHARED_ALLOCATOR = """
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
static _Alignas(16) size_t words[1 << 20];
static atomic_size_t next;
void *malloc(size_t size) {
  size_t *header = words + atomic_fetch_add(&next, 2 + (size + 15) / 16 * 2);
  header[1] = size;
  return header + 2;
}
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) {
  size_t had = old ? ((size_t *)old)[-1] : 0;
  return memcpy(malloc(size), old, had < size ? had : size);
}
void free(void *block) {}
static void *copy(void *text) { return strdup(text); }
int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, copy, "one");
  return !copy("two") + pthread_join(thread, NULL);
}
"""


def test_a_malloc_that_threads_share_can_be_called_while_the_runtime_starts(tmp_path):
    result = fuzz(build_text(SHARED_ALLOCATOR), tmp_path, runs=200, status=0)
    assert result["threaded_runs"] > 0
