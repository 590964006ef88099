/* The race detector's allocator. The arena would do, but that cannot take memory back, and the
 * reset would have to clear it after every run. */
#ifdef MUZZ_FAST
#include "clocks.h"

enum { CLASSES = 32 };

static uintptr_t used;
static void *free_lists[CLASSES];

static unsigned class_of(size_t size) { return 64 - __builtin_clzl((size - 1) | (POOL_UNIT - 1)); }

void *muzz_pool_take(size_t size) {
  unsigned class = class_of(size);
  void **memory = free_lists[class];
  if (memory) {
    free_lists[class] = *memory;
    return memory;
  }
  memory = (void **)(POOL_START + used);
  used += 1UL << class;
  muzz_note_race_memory(1UL << class);
  return memory;
}

void muzz_pool_give(void *memory, size_t size) {
  *(void **)memory = free_lists[class_of(size)];
  free_lists[class_of(size)] = memory;
}

void muzz_empty_pool(void) {
  for (unsigned class = 0; used && class < CLASSES; class ++) free_lists[class] = NULL;
  used = 0;
}
#endif
