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
