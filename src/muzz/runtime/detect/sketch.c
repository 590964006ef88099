/* A summary of the program's memory, by which two moments of one run can be compared. A loop that
 * gets nowhere changes a word or two, and a long computation changes many. */
#include "core.h"

#define MOST_BYTES (256UL << 20)

extern char __data_start[], _end[];

static void add_range(uintptr_t start, uintptr_t end) {
  if (end - start > MOST_BYTES) start = end - MOST_BYTES;
  for (uintptr_t at = MUZZ_ROUND_UP(start, 8); at + 8 <= end; at += 8) {
    uint64_t word = *(const uint64_t *)at;
    if (word)
      muzz_shared->record.sketch[muzz_mix(at, 0) % MUZZ_SKETCH_SLOTS] +=
          (uint32_t)muzz_mix(at, word);
  }
}

void muzz_sketch_memory(void) {
  muzz_fill(muzz_shared->record.sketch, 0, sizeof muzz_shared->record.sketch);
  add_range((uintptr_t)__data_start, (uintptr_t)_end);
#ifdef MUZZ_FAST
  add_range(MUZZ_HEAP_START, muzz_heap_top);
#endif
}
