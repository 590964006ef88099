/* Checks accesses of any kind and size against the shadow. shadow.h describes it. */
#ifdef MUZZ_FAST
#include "grants.h"
#include "spans.h"

/* What a check adds to a run's cost, in about nanoseconds. */
enum { ACCESS_COST = 10, CELL_COST = 1, PAGE_COST = 20, CLAIM_COST = 50, LIST_COST = 30 };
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

__attribute__((noinline)) static struct granule *make_special_granule(uintptr_t address) {
  struct page *page = open_page(address);
  make_special(page, address);
  return muzz_make_granule(block_of(page), address);
}

static bool has_cells(const struct page *page) {
  return !muzz_is_stale(latest_stamp(page)) && page->block;
}

__attribute__((always_inline)) struct muzz_channel **muzz_channels_at(const void *object,
                                                                      bool create) {
  uintptr_t address = (uintptr_t)object & -GRANULE;
  if (create) return &make_special_granule(address)->channels;
  const struct page *page = page_entry(address);
  struct granule *granule = has_cells(page) ? muzz_find_granule(page->block, address) : NULL;
  return granule ? &granule->channels : NULL;
}

/* ---- Wide accesses ---- */

uint64_t muzz_lines_written_with(uintptr_t address, uint64_t own) {
  const struct page *page = page_entry(address);
  if (muzz_is_stale(latest_stamp(page))) return 0;
  for (const struct span *span = page->spans; span; span = span->next)
    if ((span->access & (IS_WRITE | IS_WIDE)) == IS_WRITE && (span->lines & own) == own)
      return span->lines;
  return 0;
}

void muzz_end_lingering_spans(uintptr_t address) {
  struct page *page = page_entry(address);
  note_latest(page);
  muzz_date_spans(page);
}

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

uint64_t muzz_claim_lines(const struct muzz_attempt *attempt, const struct muzz_claim *claim) {
  uintptr_t address = attempt->address;
  uint64_t own = claim->own;
  struct page *page = open_page(address);
  if (page->special & own) return 0;
  muzz_use_segment();
  note_latest(page);
  uint64_t closed[2];
  muzz_find_closed(page, closed);
  uint64_t refused = ~claim->wanted | page->special | closed[attempt->writes];
  if (refused & own) return 0;
  for (uint64_t rest = page->is_shared ? page->used & ~refused : 0; rest; rest &= rest - 1)
    if (is_contested(page, first_line(address, rest), attempt->writes)) refused |= rest & -rest;
  if (refused & own) return 0;
  /* From its own lines out to the nearest that is refused, on either side. */
  uint64_t lowest = own & -own, above = refused & -lowest, below = refused & (lowest - 1);
  uint64_t lines = (above & -above) - (below ? 2UL << (63 - __builtin_clzl(below)) : 1);
  muzz_add_wide_span(page, lines, attempt, claim);
  muzz_view.work += CLAIM_COST;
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
  muzz_races_in_spans(page, start, end, check);
  compare_cells(page, start, end, lines_of(start, end), check);
}

static void update_list(struct page *page, uintptr_t address, uint64_t bytes,
                        const struct check *check) {
  bool is_precise = muzz_update_granule(page->block, address, bytes, check);
  if (is_precise || check->access & IS_ATOMIC) make_special(page, address);
  if (!is_precise) return;
  muzz_revoke_lines(address, line_at(address));
  muzz_view.touched = NULL;
}

static void update_cells(struct page *page, uintptr_t start, uintptr_t end,
                         const struct check *check) {
  bool is_simple = !(check->access & IS_ATOMIC) && !check->is_precise;
  bool writes = check->access & IS_WRITE;
  uint32_t site = check->attempt->site;
  block_of(page);
  page->used |= lines_of(start, end);
  for (uintptr_t address = start & -GRANULE; address < end; address += GRANULE) {
    struct cell *cell = cell_at(page, address);
    uint64_t bytes = bytes_in(address, start, end);
    muzz_view.work += CELL_COST;
    if (!is_simple ||
        !(writes ? update_cell(cell, site, bytes, true) : update_cell(cell, site, bytes, false)))
      update_list(page, address, bytes, check);
    else if (check->attempt->size <= GRANULE)
      grant_if_covered(cell, address, writes);
  }
}

/* Lets the current segment's later accesses go straight to the cells, where no span races. */
static void admit(struct page *page) {
  page->admitted = page->latest;
  muzz_find_closed(page, page->closed);
}

void muzz_admit(uint32_t site, uintptr_t address, uint64_t lines, bool writes) {
  struct page *page = open_page(address);
  muzz_use_segment();
  note_latest(page);
  block_of(page);
  admit(page);
  muzz_view.work += ACCESS_COST;
  for (const struct span *span = page->spans; span; span = span->next) {
    uint64_t access = span->access;
    if (span->lines & lines & ~page->closed[writes] && !(access & IS_WIDE) &&
        (writes || access & IS_WRITE) && muzz_lane_of(access) != muzz_view.lane)
      note_meeting(site_of(access), site);
  }
}

static inline struct page *enter_page(uintptr_t start, uintptr_t end, struct check *check) {
  struct page *page = open_page(start);
  note_latest(page);
  if (page->spans && muzz_races_in_spans(page, start, end, check)) check->is_precise = true;
  return page;
}

static void check_in_page(uintptr_t start, uintptr_t end, const struct check *whole_check) {
  struct check check = {whole_check->attempt, whole_check->access, whole_check->is_precise};
  struct page *page = enter_page(start, end, &check);
  uint64_t whole = end - start > SHORT ? lines_within(start, end) & ~page->special : 0;
  if (!whole) {
    update_cells(page, start, end, &check);
    return admit(page);
  }
  /* With no race to find, one line is enough to tell which sites share the data. */
  compare_cells(page, start, end, page->is_shared ? whole : whole & -whole, &check);
  muzz_add_span(page, whole, &check);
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
    check_in_page(start, end_in_page(start, end), &check);
}

/* Nearly every lock and atomic lies within one granule, which then has a list. */
__attribute__((noinline)) static void check_in_list(const struct muzz_attempt *attempt) {
  uintptr_t start = attempt->address, end = start + attempt->size, address = start & -GRANULE;
  if (end - address - 1 >= GRANULE || muzz_current->unchecked) return muzz_check_access(attempt);
  struct check check = begin_check(attempt);
  struct page *page = enter_page(start, end, &check);
  block_of(page);
  page->used |= line_at(address);
  update_list(page, address, bytes_in(address, start, end), &check);
  muzz_view.work += LIST_COST;
}

/* Nearly every use of a lock or an atomic follows one just like it. That one was checked against
 * the page's spans, and no span has covered its line since. The clocks must have caught up. */
static inline __attribute__((always_inline)) void check_atomic(uint32_t site, const void *object,
                                                               uint32_t size, bool writes) {
  uintptr_t address = (uintptr_t)object, offset = address % GRANULE;
  struct page *page = page_entry(address);
  if (offset + size <= GRANULE && has_cells(page) && !__muzz_levels[site] &&
      !muzz_current->unchecked && !(muzz_flags & MUZZ_RUN_RECORD) &&
      muzz_renew_entry(page->block, address - offset,
                       muzz_view.stamp | (uint64_t)site << SITE_SHIFT | IS_ATOMIC |
                           (writes ? IS_WRITE : 0) | ((1UL << size) - 1) << offset)) {
    muzz_view.clock->times[muzz_view.lane] = muzz_view.stamp;
    muzz_view.work += ACCESS_COST;
    return note_latest(page);
  }
  check_in_list(&(struct muzz_attempt){site, address, size, writes, true});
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
  if (muzz_lane_of(latest_stamp(page)) == muzz_view.lane) muzz_revoke_lines(start, touched);
  muzz_forget_spans(page, whole);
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
  if (destroys)
    check_in_list(&(struct muzz_attempt){__muzz_site, (uintptr_t)object, 1, true});
  else
    check_atomic(__muzz_site, object, 1, false);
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
  check_atomic(site, address, size, writes);
  if (writes) muzz_order_write(site, address, size, flags);
}
#endif
