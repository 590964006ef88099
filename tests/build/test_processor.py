"""Instructions that would make runs differ give the same answers in every run."""

import re

import pytest
from support import build_text, fuzz, muzz

# It aborts, and so prints its readings in the finding, only if the stand-ins are sound.
PROGRAM = r"""
#include <cpuid.h>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <unistd.h>
#include <x86intrin.h>
__attribute__((noinline)) bool keeps_locals_and_registers(double scale) {
  volatile long local = 42;
  unsigned low, high;
  long kept = 7;
  __asm__ volatile("rdtsc" : "=a"(low), "=d"(high), "+c"(kept), "+x"(scale));
  return local == 42 && kept == 7 && scale == 1.5;
}
int main() {
  unsigned a, b, c, d, core;
  unsigned long long drawn, start = __rdtsc();
  sleep(100);
  unsigned long long end = __rdtscp(&core);
  __cpuid(1, a, b, c, d);
  if (!_rdrand64_step(&drawn) || !(d & bit_SSE2) || end - start < 100e9) return 0;
  if (!keeps_locals_and_registers(1.5)) return 0;
  fprintf(stderr, "readings %llu %u %x %llx %x\n", end, core, b, drawn, std::random_device()());
  abort();
}
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_readings_are_the_same_in_two_campaigns(tmp_path, level):
    program = build_text(PROGRAM, level, "-mrdrnd", name="program.cpp")
    readings = []
    for out in ("first", "second"):
        [finding] = fuzz(program, tmp_path / out, "--detect", "crash", runs=20)["findings"]
        shown = muzz("replay", finding["path"], status=1).stdout
        readings += re.findall(r"readings \d.*", shown)
    first, second = readings
    assert first == second
