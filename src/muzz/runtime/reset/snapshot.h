/* Between snapshot.c and second.c, which copy the program's memory, and restore.c, which puts it
 * back. */
#pragma once
#include "core.h"

/* Bits of an entry in /proc/self/pagemap. */
#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_OF_FILE (1UL << 61)
#define PAGE_EXCLUSIVE (1UL << 56)

enum { MAX_REGIONS = 16384, MAX_PAGES = 1 << 22 };
/* In about nanoseconds: a page fault, and a fork with an exit. */
enum { FAULT_COST = 1500, FORK_COST = 1000000 };

/* Most of what the runtime reserves is used from the bottom up. Nothing above an area's top has
 * been written in this run, but for a margin, and the same goes for its shadow. */
enum area { ANYWHERE, ARENA, STACKS, FRAMES, HEAP, AREAS };

/* Memory that the runs share, or the shadow of such memory. */
struct region {
  uintptr_t start, end;
  uintptr_t copied_end;  /* from here on it was all zero */
  uintptr_t scanned_end; /* no run has written above this */
  char *copy;
  uint32_t listed_end; /* where its pages end in the list of written ones */
  uint8_t area;
  bool shadow, of_file;
};

struct snapshot {
  uint32_t region_count;
  struct region regions[MAX_REGIONS];
};

/* A page that some run of this worker has written. */
struct page {
  char *start;
  const char *source;
  uint16_t filled; /* a bit for each chunk of the source that is not all zero */
  uint16_t region;
  uint8_t area;
  bool shadow;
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
/* Visits the pages that this run has changed, by region and then by address. It stops, and returns
 * false, if `visit` does or they are too many. */
bool muzz_each_changed_page(bool (*visit)(const struct page *));
/* Has the pages put back to what muzz_second_source now says. */
void muzz_renew_sources(void);

/* second.c */
/* It is part of that snapshot, and so is true after each reset that goes back to it. */
extern bool muzz_has_second_snapshot;
void muzz_prepare_second_snapshot(void);
/* The page's copy in the second snapshot, or null if it has none. */
const char *muzz_second_source(const struct page *page);
/* Takes what a reset has spent on pages that were unchanged. True if it has made the worker's pages
 * count as unwritten again. */
bool muzz_forget_opening_writes(uint64_t waste, uint32_t page_count);

#pragma GCC visibility pop
