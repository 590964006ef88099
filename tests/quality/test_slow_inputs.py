"""Slow inputs hold the search up only a little, and hide nothing."""

from support import build_text, fuzz, kinds

PROGRAM = """
#include <stdio.h>

static volatile unsigned turns;

static unsigned long ticks(void) {
  unsigned low, high;
  __asm__ volatile(".byte 0x0f, 0x31" : "=a"(low), "=d"(high));  // rdtsc, unseen by muzz
  return (unsigned long)high << 32 | low;
}

__attribute__((noinline)) static void take_long(void) {
  for (unsigned long start = ticks(); ticks() - start < 1000000000;) continue;
}

int main(void) {
  int first = getchar();
  if (first == 's') take_long();
  while (first == 'h') turns = 1;
}
"""


def test_a_timeout_that_waits_is_followed_up_before_the_end(tmp_path):
    inputs = ["s", "hang"]
    (seeds := tmp_path / "seeds").mkdir()
    for number, text in enumerate(inputs):
        (seeds / str(number)).write_text(text)
    found = fuzz(build_text(PROGRAM), tmp_path / "out", "-i", seeds, "-t", 50, runs=len(inputs))
    assert (kinds(found), found["unconfirmed"]) == (["hang"], 0)


SIZES = """
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static void *idle(void *unused) { return unused; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
  pthread_join(thread, NULL);
  // Half of all inputs ask for 24 MB, with no edge to show for it.
  size_t length = 16 + (size_t)(data[0] & 1) * (24 << 20);
  char *volatile buffer = malloc(length);
  memset(buffer, 1, length);
  buffer[length - 1 + (data[0] & OVERFLOWS)] = 0;
  free(buffer);
  return 0;
}
"""


def fuzz_sizes(tmp_path, overflows):
    (seeds := tmp_path / "seeds").mkdir()
    (seeds / "small").write_bytes(b"\0\0\0\0")
    program = build_text(SIZES, f"-DOVERFLOWS={overflows}")
    return fuzz(program, tmp_path / "out", "-i", seeds, runs=300)


def test_a_mutant_that_is_broken_off_is_neither_a_run_nor_a_timeout(tmp_path):
    found = fuzz_sizes(tmp_path, 0)
    assert (found["verdict"], found["outcomes"]["finished"]) == ("clean", 300)


def test_a_bug_that_only_costly_mutants_have_is_found(tmp_path):
    assert kinds(fuzz_sizes(tmp_path, 1)) == ["memory"]


def test_filling_a_block_is_out_of_memory_at_once_and_overrunning_one_is_not(tmp_path):
    source = """
    #include <stdlib.h>
    #include <string.h>
    char *volatile block;
    int main(void) { memset(block = malloc(ALLOCATED), 1, 300 << 20); }
    """
    for allocated, kind in (("300<<20", "out-of-memory"), ("1<<20", "memory")):
        program = build_text(source, f"-DALLOCATED={allocated}")
        assert kinds(fuzz(program, tmp_path / kind, "-m", 200, runs=1)) == [kind]
