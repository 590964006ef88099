/* The snapshot: a copy of the started-up program's writable memory, from which restore.c undoes a
 * run. The server takes it and then forks, so each worker begins with that very memory. */
#include "snapshot.h"
#include "detect/memory/shadow.h"
#include "detect/races/races.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#ifdef MUZZ_FAST
enum { ENTRIES_A_READ = 4096, MAPS_BYTES = 1 << 20 };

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

struct snapshot *muzz_snapshot;

static void open_pagemap(void) {
  long file = muzz_open("/proc/self/pagemap", O_RDONLY);
  if (file < 0) muzz_fail("muzz needs /proc/self/pagemap: mount /proc");
  muzz_syscall(SYS_dup3, file, MUZZ_PAGEMAP_FD, O_CLOEXEC);
  muzz_syscall(SYS_close, file);
}

void muzz_scan_region(struct region *region, uintptr_t end,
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

uintptr_t muzz_written_end(enum area area, bool shadow) {
  uintptr_t top = *areas[area].top;
  return shadow ? (uintptr_t)muzz_shadow(top + areas[area].shadow_margin)
                : top + areas[area].margin;
}

uintptr_t muzz_written_pages_end(const struct region *region) {
  uintptr_t end = MUZZ_ROUND_UP(muzz_written_end(region->area, region->shadow), MUZZ_PAGE);
  return end < region->start ? region->start : end < region->end ? end : region->end;
}

static void keep_region(struct region region) {
  struct snapshot *state = muzz_snapshot;
  if (state->region_count == MAX_REGIONS) return muzz_fork_early();
  /* The stacks hold the parked threads even before a run uses them. */
  bool parked = region.area == STACKS && !region.shadow;
  region.copied_end = parked ? region.end : muzz_written_pages_end(&region);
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
  struct snapshot *state = muzz_snapshot = muzz_lasting(sizeof *state);
  muzz_prepare_restoring();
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
      muzz_scan_region(r, r->copied_end, copy_page);
  }
}

void muzz_adopt_snapshot(void) { open_pagemap(); }
#else
void muzz_take_snapshot(void) { muzz_clear_coverage(); }
void muzz_adopt_snapshot(void) {}
#endif
