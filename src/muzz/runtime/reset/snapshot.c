/* Reset in place: after a run, put back the pages that runs have written.
 *
 * The server copies the writable memory and then forks. In the worker, a written page is one that
 * is mapped by no other process, which /proc/self/pagemap shows without any privilege. Only a page
 * fault can add to that set, so it is read again only when the count of faults has changed. */
#include "core.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#ifdef MUZZ_FAST
#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_OF_FILE (1UL << 61)
#define PAGE_EXCLUSIVE (1UL << 56)

enum { MAX_REGIONS = 8192, MAX_EXTENTS = 1 << 20, ENTRIES_A_READ = 4096, MAPS_BYTES = 1 << 20 };
/* A new worker costs about as much as putting this many pages back. */
enum { PAGES_A_FORK = 8000, SMALL_SET = 64 };

/* Memory that the runs share. If it has a top, nothing above that was written in this run. */
struct region {
  uintptr_t start, end;
  uintptr_t copied_end; /* from here on it was all zero */
  const uintptr_t *top;
  uintptr_t highest_top;
  char *copy;
};

/* Neighbouring written pages. With no source they were zero. */
struct extent {
  char *start;
  const char *source;
  size_t size;
  const uintptr_t *top;
};

static struct {
  uint32_t region_count, extent_count;
  long faults;
  size_t usual_pages; /* the fewest that a scan has found */
  size_t pages, wasted_pages;
  struct region regions[MAX_REGIONS];
  struct extent extents[MAX_EXTENTS];
} *state;

static const uintptr_t no_top = UINTPTR_MAX - 2 * MUZZ_PAGE;

static void open_pagemap(void) {
  long file = muzz_open("/proc/self/pagemap", O_RDONLY);
  if (file < 0) muzz_fail("muzz needs /proc/self/pagemap: mount /proc");
  muzz_syscall(SYS_dup3, file, MUZZ_PAGEMAP_FD, O_CLOEXEC);
  muzz_syscall(SYS_close, file);
}

static void scan(struct region *region, uintptr_t end,
                 void (*visit)(struct region *, uintptr_t page, uint64_t entry)) {
  uint64_t entries[ENTRIES_A_READ];
  for (uintptr_t page = region->start; page < end;) {
    size_t count = (end - page) / MUZZ_PAGE;
    if (count > ENTRIES_A_READ) count = ENTRIES_A_READ;
    if (muzz_syscall(SYS_pread64, MUZZ_PAGEMAP_FD, entries, count * 8, page / MUZZ_PAGE * 8) !=
        (long)count * 8)
      muzz_fail("muzz could not read /proc/self/pagemap");
    for (size_t i = 0; i < count; i++, page += MUZZ_PAGE)
      if (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) visit(region, page, entries[i]);
  }
}

static bool is_zero(const char *page) { return !*page && !memcmp(page, page + 1, MUZZ_PAGE - 1); }

static void copy_page(struct region *region, uintptr_t page, uint64_t entry) {
  (void)entry;
  if (!is_zero((char *)page))
    memcpy(region->copy + (page - region->start), (void *)page, MUZZ_PAGE);
}

/* A page past the top too, where a small overflow would land. */
static uintptr_t end_below(const struct region *region, uintptr_t top) {
  uintptr_t end = MUZZ_ROUND_UP(top, MUZZ_PAGE) + MUZZ_PAGE;
  return end < region->start ? region->start : end < region->end ? end : region->end;
}

static void add_region(uintptr_t start, uintptr_t end, bool of_file) {
  const struct muzz_program *program = &__muzz_program;
  const uintptr_t spared[][2] = {
      {(uintptr_t)program->levels, program->sites},
      {(uintptr_t)program->entered, program->functions},
      {(uintptr_t)program->counters, program->edges * sizeof(uint32_t)},
      {MUZZ_LASTING_START, MUZZ_LASTING_BYTES},
  };
  if (start >= end) return;
  for (size_t i = 0; i < MUZZ_COUNT(spared); i++) {
    uintptr_t from = spared[i][0], to = from + MUZZ_ROUND_UP(spared[i][1], MUZZ_PAGE);
    if (from == to || to <= start || from >= end) continue;
    add_region(start, from, of_file);
    add_region(to, end, of_file);
    return;
  }
  if (state->region_count == MAX_REGIONS) return muzz_fork_early();
  struct region *region = &state->regions[state->region_count++];
  *region = (struct region){.start = start, .end = end, .top = &no_top};
  if (start == MUZZ_ARENA_START) region->top = &muzz_arena_top;
  if (start >= MUZZ_STACKS_START && start < MUZZ_HEAP_START) region->top = &muzz_stacks_top;
  if (start == MUZZ_HEAP_START) region->top = &muzz_heap_top;
  /* The stacks hold the parked threads even before a run uses them. */
  region->copied_end = region->top == &muzz_stacks_top ? end : end_below(region, *region->top);
  region->highest_top = of_file; /* until the copy is made */
}

static void find_regions(void) {
  char *maps = muzz_lasting(MAPS_BYTES);
  long file = muzz_open("/proc/self/maps", O_RDONLY), size = 0, received;
  while ((received = muzz_syscall(SYS_read, file, maps + size, MAPS_BYTES - 1 - size)) > 0)
    size += received;
  muzz_syscall(SYS_close, file);
  for (char *line = maps, *next; (next = strchr(line, '\n')); line = next + 1) {
    char *field;
    uintptr_t start = strtoul(line, &field, 16), end = strtoul(field + 1, &field, 16);
    bool our_stack = (uintptr_t)&field >= start && (uintptr_t)&field < end;
    if (field[2] == 'w' && field[4] == 'p' && !our_stack)
      add_region(start, end, memchr(line, '/', next - line) != NULL);
  }
}

void muzz_take_snapshot(void) {
  muzz_clear_coverage();
  if (!muzz_on_fibers) return;
  state = muzz_lasting(sizeof *state);
  open_pagemap();
  find_regions();
  /* Allocating changes memory, so all of it comes before the first copy. */
  size_t total = 0;
  for (struct region *r = state->regions; r < state->regions + state->region_count; r++)
    total += r->copied_end - r->start;
  char *copies = muzz_reserve(MUZZ_LASTING_START + MUZZ_LASTING_BYTES, total);
  for (struct region *r = state->regions; r < state->regions + state->region_count; r++) {
    r->copy = copies;
    copies += r->copied_end - r->start;
    if (r->highest_top)
      for (uintptr_t page = r->start; page < r->copied_end; page += MUZZ_PAGE)
        copy_page(r, page, 0);
    else
      scan(r, r->copied_end, copy_page);
    r->highest_top = 0;
  }
}

void muzz_adopt_snapshot(void) { open_pagemap(); }

static void add_if_written(struct region *region, uintptr_t page, uint64_t entry) {
  if (entry & PAGE_OF_FILE || !(entry & (PAGE_EXCLUSIVE | PAGE_SWAPPED))) return;
  const char *source = region->copy + (page - region->start);
  if (page >= region->copied_end || is_zero(source)) source = NULL;
  state->pages += region->top != &muzz_heap_top;
  struct extent *last = &state->extents[state->extent_count - 1];
  if (state->extent_count && last->start + last->size == (char *)page && last->top == region->top &&
      (source ? last->source && last->source + last->size == source : !last->source))
    last->size += MUZZ_PAGE;
  else if (state->extent_count < MAX_EXTENTS)
    state->extents[state->extent_count++] =
        (struct extent){(char *)page, source, MUZZ_PAGE, region->top};
}

long muzz_count_faults(void) {
  struct rusage usage = {0};
  muzz_syscall(SYS_getrusage, RUSAGE_THREAD, &usage);
  return usage.ru_minflt + usage.ru_majflt;
}

void muzz_excuse_faults(long count) { state->faults += count; }

static void find_written_pages(void) {
  state->extent_count = 0;
  state->pages = 0;
  for (struct region *r = state->regions; r < state->regions + state->region_count; r++) {
    if (*r->top > r->highest_top) r->highest_top = *r->top;
    bool unused_stack = r->top == &muzz_stacks_top && r->start >= r->highest_top;
    if (!unused_stack) scan(r, end_below(r, r->highest_top), add_if_written);
  }
  if (!state->usual_pages) state->usual_pages = state->pages;
  state->faults = muzz_count_faults();
}

bool muzz_restore_snapshot(void) {
  __typeof__(state) kept = state;
  if (muzz_count_faults() != kept->faults) find_written_pages();
  if (kept->extent_count == MAX_EXTENTS) return false;
  /* One greedy run would slow every later one. Start afresh once that has cost several forks. */
  if (kept->pages > 2 * kept->usual_pages + SMALL_SET) kept->wasted_pages += kept->pages;
  if (kept->wasted_pages > 16 * PAGES_A_FORK) return false;
  /* The tops are themselves about to be put back. */
  uintptr_t arena_end = muzz_arena_top, stacks_end = muzz_stacks_top;
  uintptr_t heap_end = muzz_heap_top + MUZZ_PAGE / 8;
  for (const struct extent *e = kept->extents; e < kept->extents + kept->extent_count; e++) {
    uintptr_t end = e->top == &no_top           ? no_top
                    : e->top == &muzz_heap_top  ? heap_end
                    : e->top == &muzz_arena_top ? arena_end
                                                : stacks_end;
    if ((uintptr_t)e->start >= end) continue;
    size_t size = end - (uintptr_t)e->start < e->size ? end - (uintptr_t)e->start : e->size;
    if (e->source)
      memcpy(e->start, e->source, size);
    else
      memset(e->start, 0, size);
  }
  return true;
}
#else
void muzz_take_snapshot(void) { muzz_clear_coverage(); }
void muzz_adopt_snapshot(void) {}
long muzz_count_faults(void) { return 0; }
void muzz_excuse_faults(long count) { (void)count; }
bool muzz_restore_snapshot(void) { return false; }
#endif
