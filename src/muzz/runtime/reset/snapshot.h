/* Between snapshot.c, which copies the program's memory, and restore.c, which puts it back. */
#pragma once
#include "core.h"

/* Bits of an entry in /proc/self/pagemap. */
#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_OF_FILE (1UL << 61)
#define PAGE_EXCLUSIVE (1UL << 56)

enum { MAX_REGIONS = 16384 };

/* Most of what the runtime reserves is used from the bottom up. Nothing above an area's top has
 * been written in this run, but for a margin, and the same goes for its shadow. */
enum area { ANYWHERE, ARENA, STACKS, FRAMES, HEAP, AREAS };

/* Memory that the runs share, or the shadow of such memory. */
struct region {
  uintptr_t start, end;
  uintptr_t copied_end;  /* from here on it was all zero */
  uintptr_t scanned_end; /* no run has written above this */
  char *copy;
  uint8_t area;
  bool shadow, of_file;
};

struct snapshot {
  uint32_t region_count;
  struct region regions[MAX_REGIONS];
};

#pragma GCC visibility push(hidden)

/* snapshot.c */
extern struct snapshot *muzz_snapshot;
/* Where this run's writes to an area, or to its shadow, end. */
uintptr_t muzz_written_end(enum area area, bool shadow);
/* The same for one region, in whole pages. */
uintptr_t muzz_written_pages_end(const struct region *region);
/* Visits each page below `end` that is in memory or swapped out, with its entry in the pagemap. */
void muzz_scan_region(struct region *region, uintptr_t end,
                      void (*visit)(struct region *, uintptr_t page, uint64_t entry));

/* restore.c */
void muzz_prepare_restoring(void);

#pragma GCC visibility pop
