/* What the allocator shares with the search for leaks. */
#pragma once
#include "shadow.h"

/* Lies just before a block's bytes. */
struct block {
  union {
    struct block *next; /* once it is freed: in the quarantine or a free list */
    /* In a run that looks for leaks: a muzz_block_event if the run is recorded, or else a hash of
     * where it was allocated. A block with 0 is never a leak. In any other recorded run: the site
     * of the call that allocated it. */
    uintptr_t origin;
  };
  uint64_t size : 48;
  uint64_t moves : 8;  /* by realloc */
  uint64_t family : 2; /* a muzz_family */
  uint64_t freed : 1;
};

static inline uintptr_t start_of(const struct block *block) { return (uintptr_t)(block + 1); }

static inline bool is_header(uintptr_t address) {
  return *muzz_shadow(address) == MUZZ_POISON_HEAP_HEADER;
}

#pragma GCC visibility push(hidden)

/* Fills in the current thread and its stack. */
void muzz_capture_event(struct muzz_block_event *event);
/* The `origin` for a block that is being allocated. */
uintptr_t muzz_block_origin(void);

#pragma GCC visibility pop
