/* Checks accesses of any kind and size against the shadow. shadow.h describes it. */
#ifdef MUZZ_FAST
#include "grants.h"
#include "granules.h"

/* What a check adds to a run's cost, in about nanoseconds. */
enum { ACCESS_COST = 10, CELL_COST = 1, PAGE_COST = 20 };
/* A longer range can only come from a wrong size, and the call that was given it will crash. */
#define LONGEST_RANGE (1UL << 34)

static uintptr_t *const page_list = (uintptr_t *)PAGE_LIST_START;
static uint32_t block_count, page_count;

void muzz_empty_shadow(void) {
  block_count = page_count = 0;
  muzz_empty_granules();
}

/* ---- Pages ---- */

static uint64_t latest_stamp(const struct page *page) {
  return (uint64_t)page->latest << STAMP_SHIFT;
}

static struct page *open_page(uintptr_t address) {
  struct page *page = page_entry(address);
  if (muzz_is_stale(latest_stamp(page))) {
    *page = (struct page){.latest = muzz_view.stamp >> STAMP_SHIFT};
    page_list[page_count++] = address & -PAGE;
    muzz_note_race_memory(sizeof *page + sizeof *page_list + 2 * GRANULES);
  }
  return page;
}

/* Whether every earlier access to the page happens before the current thread's next step. */
static bool is_settled(const struct page *page) {
  return !page->is_shared && muzz_is_before(latest_stamp(page));
}

static void note_latest(struct page *page) {
  page->is_shared = !is_settled(page);
  page->latest = muzz_view.stamp >> STAMP_SHIFT;
  if (page->admitted != page->latest) page->admitted = 0;
}

/* A new block needs no clearing, as what it holds is stale. */
static struct block *block_of(struct page *page) {
  if (!page->block) {
    page->block = (struct block *)BLOCKS_START + block_count++;
    muzz_note_race_memory(sizeof *page->block);
  }
  return page->block;
}

static uintptr_t first_line(uintptr_t in_page, uint64_t lines) {
  return (in_page & -PAGE) + (uintptr_t)__builtin_ctzl(lines) * LINE;
}

/* The lines that lie wholly inside a range within one page. */
static uint64_t lines_within(uintptr_t start, uintptr_t end) {
  start = MUZZ_ROUND_UP(start, LINE), end &= -LINE;
  return start < end ? lines_of(start, end) : 0;
}

static uint64_t bytes_in(uintptr_t granule, uintptr_t start, uintptr_t end) {
  uint64_t bytes = BYTES;
  if (start > granule) bytes &= BYTES << (start - granule);
  if (end < granule + GRANULE) bytes &= BYTES >> (granule + GRANULE - end);
  return bytes;
}

static void make_special(struct page *page, uintptr_t address) {
  uint64_t line = line_at(address);
  if (!(page->special & line)) muzz_revoke_lines(address, line);
  page->special |= line;
  page->used |= line;
}

struct muzz_channel **muzz_channels_at(const void *object, bool create) {
  uintptr_t address = (uintptr_t)object & -GRANULE;
  struct page *page = create ? open_page(address) : page_entry(address);
  if (create) {
    make_special(page, address);
    return &muzz_make_granule(block_of(page), address)->channels;
  }
  if (muzz_is_stale(latest_stamp(page)) || !page->block) return NULL;
  struct granule *granule = muzz_find_granule(page->block, address);
  return granule ? &granule->channels : NULL;
}

/* ---- Spans ---- */

static struct span *span_of(struct entry *entry) { return (struct span *)entry; }

/* Takes `lines` from the spans that `access` replaces, or with no access from every span. */
static void trim_spans(struct page *page, uint64_t lines, uint64_t access, bool is_precise) {
  for (struct entry **list = &page->spans, *entry; (entry = *list);) {
    struct span *span = span_of(entry);
    if (span->lines & lines && (!access || replaces(access, entry->access, is_precise)))
      span->lines &= ~lines;
    if (span->lines) {
      list = &entry->next;
    } else {
      *list = entry->next;
      muzz_pool_give(span, sizeof *span);
    }
  }
}

static void add_span(struct page *page, uint64_t lines, const struct check *check, uint32_t step) {
  uint64_t access = check->access | BYTES;
  trim_spans(page, lines, access, check->is_precise);
  for (struct entry *entry = page->spans; entry; entry = entry->next) {
    if (entry->access != access || entry->step != step) continue;
    span_of(entry)->lines |= lines;
    return;
  }
  struct span *span = muzz_pool_take(sizeof *span);
  *span = (struct span){{page->spans, access, muzz_current->number, step}, lines};
  page->spans = &span->entry;
}

static bool races_in_spans(const struct page *page, uintptr_t start, uintptr_t end,
                           const struct check *check) {
  bool races = false;
  for (struct entry *entry = page->spans; entry; entry = entry->next) {
    uint64_t common = span_of(entry)->lines & lines_of(start, end), access = entry->access;
    if (!common) continue;
    if (!(access & IS_WIDE))
      races |= races_with(entry, first_line(start, common), check);
    else if (conflicts(access, check->access) && !muzz_is_before(access))
      muzz_doubt(site_of(access), entry->step);
  }
  return races;
}

/* Those that an access of the current thread would race on, for some span. */
static uint64_t closed_lines(const struct page *page, bool writes) {
  uint64_t lines = 0;
  for (struct entry *entry = page->spans; entry && page->is_shared; entry = entry->next)
    if ((writes || entry->access & IS_WRITE) && !muzz_is_before(entry->access))
      lines |= span_of(entry)->lines;
  return lines;
}

/* ---- Wide accesses ---- */

static bool is_unordered(uint64_t access) {
  return access & BYTES && !muzz_is_stale(access) && !muzz_is_before(access);
}

static bool is_contested(const struct page *page, uintptr_t line, bool writes) {
  for (uintptr_t address = line; address < line + LINE; address += GRANULE) {
    const struct cell *cell = cell_at(page, address);
    if (is_unordered(cell->write) || (writes && is_unordered(cell->read))) return true;
    if (muzz_is_stale(cell->write) || !(cell->write & HAS_LIST)) continue;
    for (const struct entry *entry = muzz_find_granule(page->block, address)->entries; entry;
         entry = entry->next)
      if ((writes || entry->access & IS_WRITE) && is_unordered(entry->access)) return true;
  }
  return false;
}

static inline __attribute__((always_inline)) struct check
begin_check(const struct muzz_attempt *attempt) {
  muzz_use_segment();
  bool has_raced = __muzz_program.levels[attempt->site];
  if (muzz_unlikely(has_raced || muzz_flags & MUZZ_RUN_RECORD)) muzz_look_for_witness(attempt);
  muzz_view.work += ACCESS_COST;
  uint64_t access = muzz_view.stamp | (uint64_t)attempt->site << SITE_SHIFT;
  access |= (attempt->writes ? IS_WRITE : 0) | (attempt->is_atomic ? IS_ATOMIC : 0);
  return (struct check){attempt, access, has_raced};
}

uint64_t muzz_claim_lines(const struct muzz_attempt *attempt, uint64_t own, uint64_t wanted,
                          uint32_t narrowing) {
  uintptr_t address = attempt->address;
  struct page *page = open_page(address);
  if (page->special & own) return 0;
  struct check check = begin_check(attempt);
  note_latest(page);
  uint64_t refused = ~wanted | page->special | closed_lines(page, attempt->writes);
  if (refused & own) return 0;
  for (uint64_t rest = page->is_shared ? page->used & ~refused : 0; rest; rest &= rest - 1)
    if (is_contested(page, first_line(address, rest), attempt->writes)) refused |= rest & -rest;
  if (refused & own) return 0;
  /* From its own lines out to the nearest that is refused, on either side. */
  uint64_t lowest = own & -own, above = refused & -lowest, below = refused & (lowest - 1);
  uint64_t lines = (above & -above) - (below ? 2UL << (63 - __builtin_clzl(below)) : 1);
  check.access |= IS_WIDE;
  add_span(page, lines, &check, narrowing);
  muzz_view.work += PAGE_COST;
  return lines;
}

/* ---- Exact accesses ---- */

static void compare_cells(const struct page *page, uintptr_t start, uintptr_t end, uint64_t lines,
                          const struct check *check) {
  for (lines &= page->used; lines; lines &= lines - 1) {
    uintptr_t line = first_line(start, lines);
    for (uintptr_t address = line; address < line + LINE && address < end; address += GRANULE)
      if (address + GRANULE > start)
        muzz_races_in_granule(page->block, address, bytes_in(address, start, end), check);
    muzz_view.work += LINE / GRANULE * CELL_COST;
  }
}

/* Looks for races in part of a page, and notes nothing. */
static void compare_in_page(const struct page *page, uintptr_t start, uintptr_t end,
                            const struct check *check) {
  if (muzz_is_stale(latest_stamp(page)) || is_settled(page)) return;
  races_in_spans(page, start, end, check);
  compare_cells(page, start, end, lines_of(start, end), check);
}

static void update_cells(struct page *page, uintptr_t start, uintptr_t end,
                         const struct check *check) {
  struct block *block = block_of(page);
  bool is_plain = !(check->access & IS_ATOMIC), writes = check->access & IS_WRITE;
  uint32_t site = check->attempt->site;
  page->used |= lines_of(start, end);
  for (uintptr_t address = start & -GRANULE; address < end; address += GRANULE) {
    struct cell *cell = cell_at(page, address);
    uint64_t bytes = bytes_in(address, start, end);
    muzz_view.work += CELL_COST;
    if (is_plain && !check->is_precise &&
        (writes ? update_cell(cell, site, bytes, true) : update_cell(cell, site, bytes, false)))
      continue;
    if (muzz_update_granule(block, address, bytes, check) || !is_plain) make_special(page, address);
  }
}

/* Lets the current segment's later accesses go straight to the cells, where no span races. */
static void admit(struct page *page) {
  page->admitted = page->latest;
  page->closed[false] = closed_lines(page, false);
  page->closed[true] = closed_lines(page, true);
}

static void check_in_page(uintptr_t start, uintptr_t end, struct check check) {
  struct page *page = open_page(start);
  note_latest(page);
  check.is_precise |= races_in_spans(page, start, end, &check);
  uint64_t whole = end - start > SHORT ? lines_within(start, end) & ~page->special : 0;
  if (!whole) {
    update_cells(page, start, end, &check);
    return admit(page);
  }
  /* With no race to find, one line is enough to tell which sites share the data. */
  compare_cells(page, start, end, page->is_shared ? whole : whole & -whole, &check);
  add_span(page, whole, &check, muzz_steps - 1);
  muzz_view.work += PAGE_COST;
  for (uint64_t rest = lines_of(start, end) & ~whole; rest; rest &= rest - 1) {
    uintptr_t line = first_line(start, rest);
    update_cells(page, line > start ? line : start, line + LINE < end ? line + LINE : end, &check);
  }
}

static uintptr_t end_in_page(uintptr_t start, uintptr_t end) {
  uintptr_t page_end = (start & -PAGE) + PAGE;
  return end < page_end ? end : page_end;
}

void muzz_check_access(const struct muzz_attempt *attempt) {
  if (muzz_current->unchecked || attempt->size > LONGEST_RANGE) return;
  struct check check = begin_check(attempt);
  uintptr_t end = attempt->address + attempt->size;
  for (uintptr_t start = attempt->address; start < end; start = end_in_page(start, end))
    check_in_page(start, end_in_page(start, end), check);
}

void muzz_compare_access(const struct muzz_attempt *attempt) {
  if (muzz_current->unchecked || attempt->size > LONGEST_RANGE) return;
  struct check check = begin_check(attempt);
  uintptr_t end = attempt->address + attempt->size;
  for (uintptr_t start = attempt->address; start < end; start = end_in_page(start, end))
    compare_in_page(page_entry(start), start, end_in_page(start, end), &check);
}

/* ---- The end of an object's life ---- */

/* Heap blocks, stacks and mappings all begin and end at a granule's edge, or in padding. A heap
 * block has even its first and last lines to itself. */
static void forget_in_page(uintptr_t start, uintptr_t end, bool is_block,
                           const struct check *check) {
  struct page *page = page_entry(start);
  if (muzz_is_stale(latest_stamp(page))) return;
  if (check) compare_in_page(page, start, end, check);
  uint64_t touched = lines_of(start, end), whole = is_block ? touched : lines_within(start, end);
  if (is_own_segment(latest_stamp(page))) muzz_revoke_lines(start, touched);
  trim_spans(page, whole, 0, false);
  for (uint64_t rest = page->used & touched; rest; rest &= rest - 1) {
    uintptr_t line = first_line(start, rest);
    muzz_clear_cells(page->block, line > start ? line : start & -GRANULE,
                     line + LINE < end ? line + LINE : end);
  }
  page->used &= ~whole;
  page->special &= ~whole;
  if (end - start == PAGE)
    *page = (struct page){.latest = muzz_view.stamp >> STAMP_SHIFT, .block = page->block};
}

static void forget(uintptr_t start, size_t size, bool is_block, const struct check *check) {
  uintptr_t end = start + size;
  muzz_view.touched = NULL;
  if (size / PAGE <= page_count) {
    for (; start < end; start = end_in_page(start, end))
      forget_in_page(start, end_in_page(start, end), is_block, check);
    return;
  }
  /* A stack or a large buffer has far more pages than the run has touched. */
  for (uint32_t i = 0; i < page_count; i++) {
    uintptr_t from = page_list[i] > start ? page_list[i] : start;
    if (from < end && from < page_list[i] + PAGE)
      forget_in_page(from, end_in_page(from, end), is_block, check);
  }
}

void muzz_race_forget(const void *start, size_t size) {
  if (!__muzz_watching || !muzz_scheduling) return;
  muzz_catch_up();
  forget((uintptr_t)start, size, false, NULL);
}

/* The free itself need not be noted, because a later access is a use after free. */
void muzz_race_free(const void *start, size_t size) {
  if (!__muzz_watching || !muzz_scheduling) return;
  muzz_catch_up();
  if (muzz_current->unchecked) return forget((uintptr_t)start, size, true, NULL);
  struct muzz_attempt attempt = {__muzz_site, (uintptr_t)start, size, true, false, true};
  struct check check = begin_check(&attempt);
  forget((uintptr_t)start, size, true, &check);
}

/* Using a lock only needs it to exist, so it counts as an atomic read of its first byte. */
__attribute__((noinline)) static void check_touch(const void *object, bool destroys) {
  muzz_catch_up();
  muzz_view.touched = destroys || muzz_current->unchecked ? NULL : object;
  muzz_check_access(&(struct muzz_attempt){__muzz_site, (uintptr_t)object, 1, destroys, !destroys});
}

void muzz_race_touch(const void *object, bool destroys) {
  if (__muzz_watching && (destroys || !muzz_has_touched(object) || __muzz_levels[__muzz_site]))
    check_touch(object, destroys);
}

void muzz_race_atomic(uint32_t site, const void *address, uint32_t size, uint32_t flags) {
  if (!__muzz_watching) return;
  muzz_leave_unseen_code();
  bool writes = flags & MUZZ_ATOMIC_WRITES;
  if (flags & MUZZ_ATOMIC_READS) muzz_order_read(site, address, size, flags);
  muzz_check_access(&(struct muzz_attempt){site, (uintptr_t)address, size, writes, true});
  if (writes) muzz_order_write(site, address, size, flags);
}
#endif
