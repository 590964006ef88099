/* Reset in place: after a run, put back the pages that runs have written.
 *
 * The server copies the writable memory and then forks. In the worker, a written page is one that
 * is mapped by no other process, which /proc/self/pagemap shows without any privilege. Only a page
 * fault can add to that set, so it is read again only when the count of faults has changed. */
#include "detect/memory/shadow.h"
#include "detect/races/races.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#ifdef MUZZ_FAST
#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_OF_FILE (1UL << 61)
#define PAGE_EXCLUSIVE (1UL << 56)

enum { MAX_REGIONS = 16384, MAX_EXTENTS = 1 << 20, ENTRIES_A_READ = 4096, MAPS_BYTES = 1 << 20 };
/* A new worker costs about as much as putting this many pages back. */
enum { PAGES_A_FORK = 8000, SMALL_SET = 64 };

/* Most of what the runtime reserves is used from the bottom up. Nothing above an area's top has
 * been written in this run, but for a margin, and the same goes for its shadow. */
enum area { ANYWHERE, ARENA, STACKS, FRAMES, HEAP, AREAS };
static const uintptr_t no_top = UINTPTR_MAX / 2;
static const struct {
  uintptr_t start, end;
  const uintptr_t *top;
  size_t margin, shadow_margin;
} areas[AREAS] = {
    [ANYWHERE] = {.top = &no_top},
    [ARENA] = {MUZZ_ARENA_START, MUZZ_STACKS_START, &muzz_arena_top},
    [STACKS] = {MUZZ_STACKS_START, MUZZ_FRAMES_START, &muzz_stacks_top},
    [FRAMES] = {MUZZ_FRAMES_START, MUZZ_HEAP_START, &muzz_frames_top},
    /* A prebuilt library's overflow is not checked, and may land just above the top. */
    [HEAP] = {MUZZ_HEAP_START, MUZZ_LASTING_START, &muzz_heap_top, MUZZ_PAGE / 8, MUZZ_HEAP_MARGIN},
};

/* Memory that the runs share, or the shadow of such memory. */
struct region {
  uintptr_t start, end;
  uintptr_t copied_end;  /* from here on it was all zero */
  uintptr_t scanned_end; /* no run has written above this */
  char *copy;
  uint8_t area;
  bool shadow, of_file;
};

/* Neighbouring written pages. With no source they were zero. */
struct extent {
  char *start;
  const char *source;
  size_t size;
  uint8_t area;
  bool shadow;
};

static struct {
  uint32_t region_count, extent_count;
  long faults;
  size_t usual_pages; /* the fewest that a scan has found */
  size_t pages, wasted_pages;
  struct region regions[MAX_REGIONS];
  struct extent extents[MAX_EXTENTS];
} *state;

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

static bool is_zero(const char *page) {
  uint64_t any = 0;
  for (size_t i = 0; i < MUZZ_PAGE / sizeof any; i++) any |= ((const uint64_t *)page)[i];
  return !any;
}

static void copy_page(struct region *region, uintptr_t page, uint64_t entry) {
  (void)entry;
  if (!is_zero((char *)page))
    muzz_unchecked_copy(region->copy + (page - region->start), (void *)page, MUZZ_PAGE);
}

/* Where this run's writes to an area, or to its shadow, end. */
static uintptr_t written_end(enum area area, bool shadow) {
  uintptr_t top = *areas[area].top;
  return shadow ? (uintptr_t)muzz_shadow(top + areas[area].shadow_margin)
                : top + areas[area].margin;
}

static uintptr_t written_pages_end(const struct region *region) {
  uintptr_t end = MUZZ_ROUND_UP(written_end(region->area, region->shadow), MUZZ_PAGE);
  return end < region->start ? region->start : end < region->end ? end : region->end;
}

static void keep_region(struct region region) {
  if (state->region_count == MAX_REGIONS) return muzz_fork_early();
  /* The stacks hold the parked threads even before a run uses them. */
  bool parked = region.area == STACKS && !region.shadow;
  region.copied_end = parked ? region.end : written_pages_end(&region);
  state->regions[state->region_count++] = region;
}

static void add_region(uintptr_t start, uintptr_t end, bool of_file) {
  const struct muzz_program *program = &__muzz_program;
  const uintptr_t spared[][2] = {
      {(uintptr_t)program->levels, program->sites},
      {(uintptr_t)program->entered, program->functions},
      {(uintptr_t)program->counters, program->edges * sizeof(uint32_t)},
      {MUZZ_LASTING_START, MUZZ_LASTING_BYTES},
      {MUZZ_SHADOW_START, MUZZ_SHADOW_BYTES},
      {MUZZ_RACES_START, MUZZ_RACES_BYTES},
  };
  if (start >= end) return;
  for (size_t i = 0; i < MUZZ_COUNT(spared); i++) {
    uintptr_t from = spared[i][0], to = from + MUZZ_ROUND_UP(spared[i][1], MUZZ_PAGE);
    if (from == to || to <= start || from >= end) continue;
    add_region(start, from, of_file);
    add_region(to, end, of_file);
    return;
  }
  enum area area = AREAS - 1;
  while (area != ANYWHERE && (start < areas[area].start || start >= areas[area].end)) area--;
  keep_region((struct region){.start = start, .end = end, .area = area, .of_file = of_file});
  /* Neighbours may share a page of shadow, which is then put back twice. */
  keep_region((struct region){.start = (uintptr_t)muzz_shadow(start) & ~(MUZZ_PAGE - 1),
                              .end = MUZZ_ROUND_UP((uintptr_t)muzz_shadow(end), MUZZ_PAGE),
                              .area = area,
                              .shadow = true});
}

void muzz_each_writable_mapping(void (*visit)(uintptr_t start, uintptr_t end, bool of_file)) {
  static char *maps;
  if (!maps) maps = muzz_lasting(MAPS_BYTES);
  long file = muzz_open("/proc/self/maps", O_RDONLY), size = 0, received;
  while ((received = muzz_syscall(SYS_read, file, maps + size, MAPS_BYTES - 1 - size)) > 0)
    size += received;
  maps[size] = 0;
  muzz_syscall(SYS_close, file);
  for (char *line = maps, *next; (next = strchr(line, '\n')); line = next + 1) {
    char *field;
    uintptr_t start = strtoul(line, &field, 16), end = strtoul(field + 1, &field, 16);
    if (field[2] == 'w' && field[4] == 'p') visit(start, end, memchr(line, '/', next - line));
  }
}

/* The stack that this runs on is the worker's own. */
static void add_mapping(uintptr_t start, uintptr_t end, bool of_file) {
  if ((uintptr_t)&start - start >= end - start) add_region(start, end, of_file);
}

void muzz_take_snapshot(void) {
  muzz_clear_coverage();
  if (!muzz_on_fibers) return;
  muzz_checking_memory = false;
  state = muzz_lasting(sizeof *state);
  open_pagemap();
  muzz_each_writable_mapping(add_mapping);
  /* Allocating changes memory, so all of it comes before the first copy. */
  size_t total = 0;
  for (struct region *r = state->regions; r < state->regions + state->region_count; r++)
    total += r->copied_end - r->start;
  char *copies = muzz_reserve(MUZZ_LASTING_START + MUZZ_LASTING_BYTES, total);
  for (struct region *r = state->regions; r < state->regions + state->region_count; r++) {
    r->copy = copies;
    copies += r->copied_end - r->start;
    if (r->of_file)
      for (uintptr_t page = r->start; page < r->copied_end; page += MUZZ_PAGE)
        copy_page(r, page, 0);
    else
      scan(r, r->copied_end, copy_page);
  }
}

void muzz_adopt_snapshot(void) { open_pagemap(); }

static void add_if_written(struct region *region, uintptr_t page, uint64_t entry) {
  if (entry & PAGE_OF_FILE || !(entry & (PAGE_EXCLUSIVE | PAGE_SWAPPED))) return;
  const char *source = region->copy + (page - region->start);
  if (page >= region->copied_end || is_zero(source)) source = NULL;
  state->pages += region->area != HEAP;
  struct extent *last = &state->extents[state->extent_count - 1];
  if (state->extent_count && last->start + last->size == (char *)page &&
      last->area == region->area &&
      (source ? last->source && last->source + last->size == source : !last->source))
    last->size += MUZZ_PAGE;
  else if (state->extent_count < MAX_EXTENTS)
    state->extents[state->extent_count++] =
        (struct extent){(char *)page, source, MUZZ_PAGE, region->area, region->shadow};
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
    uintptr_t end = written_pages_end(r);
    if (end > r->scanned_end) r->scanned_end = end;
    scan(r, r->scanned_end, add_if_written);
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
  uintptr_t ends[AREAS][2];
  for (enum area area = 0; area < AREAS; area++)
    ends[area][false] = written_end(area, false), ends[area][true] = written_end(area, true);
  for (const struct extent *e = kept->extents; e < kept->extents + kept->extent_count; e++) {
    uintptr_t end = ends[e->area][e->shadow];
    if ((uintptr_t)e->start >= end) continue;
    /* Redzones that are left on a stack will be seen to be stale. An annotation would not. */
    if (e->shadow && e->area == STACKS && !e->source && !*muzz_annotated) continue;
    size_t size = end - (uintptr_t)e->start < e->size ? end - (uintptr_t)e->start : e->size;
    if (e->source)
      muzz_unchecked_copy(e->start, e->source, size);
    else
      muzz_unchecked_fill(e->start, 0, size);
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
