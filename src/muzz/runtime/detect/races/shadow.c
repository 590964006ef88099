/* Checks accesses of any kind and size against the shadow. shadow.h describes it. */
#ifdef MUZZ_FAST
#include "shadow.h"

/* What a check adds to a run's cost, in about nanoseconds. */
enum { ACCESS_COST = 10, CELL_COST = 1 };
/* A longer range can only come from a wrong size, and the call that was given it will crash. */
#define LONGEST_RANGE (1UL << 34)

/* What some granules need beside their cell. */
struct granule {
  uintptr_t address; /* 0 while it is free */
  struct entry *entries;
  struct muzz_channel *channels;
  uint32_t next_free;
  /* The list has every access, with its own site and step. That is needed where there is a race:
   * a library's unseen lock may guard one of a segment's accesses and not the next. */
  bool is_precise;
};

static struct granule *const granules = (struct granule *)GRANULES_START;
static uintptr_t *const page_list = (uintptr_t *)PAGE_LIST_START;
static uint32_t block_count, page_count, granule_count, free_granule;

void muzz_empty_shadow(void) {
  block_count = page_count = free_granule = 0;
  granule_count = 1;
}

/* ---- Lists ---- */

static void add_entry(struct entry **list, uint64_t access) {
  struct entry *entry = muzz_pool_take(sizeof *entry);
  *entry = (struct entry){*list, access, muzz_current->number, muzz_steps - 1};
  *list = entry;
}

static void drop_entries(struct entry **list) {
  for (struct entry *entry; (entry = *list); muzz_pool_give(entry, sizeof *entry))
    *list = entry->next;
}

static struct granule *find_granule(const struct block *block, uintptr_t address) {
  uint32_t index = block->granules[address % MUZZ_PAGE / GRANULE];
  return index && index < granule_count && granules[index].address == address ? &granules[index]
                                                                              : NULL;
}

static struct granule *make_granule(struct block *block, uintptr_t address) {
  struct granule *granule = find_granule(block, address);
  if (granule) return granule;
  uint32_t index = free_granule;
  if (index) {
    free_granule = granules[index].next_free;
  } else {
    index = granule_count++;
    muzz_note_race_memory(sizeof *granule);
  }
  block->granules[address % MUZZ_PAGE / GRANULE] = index;
  granules[index] = (struct granule){.address = address};
  return &granules[index];
}

static void clear_cells(struct block *block, uintptr_t start, uintptr_t end) {
  for (uintptr_t address = start; address < end; address += GRANULE) {
    block->cells[address % MUZZ_PAGE / GRANULE] = (struct cell){0};
    struct granule *granule = find_granule(block, address);
    if (muzz_likely(!granule)) continue;
    drop_entries(&granule->entries);
    muzz_drop_channels(granule->channels);
    *granule = (struct granule){.next_free = free_granule};
    free_granule = granule - granules;
  }
}

/* ---- Pages ---- */

static uint64_t latest_stamp(const struct page *page) {
  return (uint64_t)page->latest << STAMP_SHIFT;
}

static struct page *open_page(uintptr_t address) {
  struct page *page = page_entry(address);
  if (muzz_is_stale(latest_stamp(page))) {
    *page = (struct page){.latest = muzz_view.stamp >> STAMP_SHIFT};
    page_list[page_count++] = address & -MUZZ_PAGE;
    muzz_note_race_memory(sizeof *page + sizeof *page_list);
  }
  return page;
}

static bool has_cells(const struct page *page) { return page->block && !page->is_forgotten; }

/* Whether every earlier access to the page happens before the current thread's next step. */
static bool is_settled(const struct page *page) {
  return !page->is_shared && muzz_is_before(latest_stamp(page));
}

static void note_latest(struct page *page) {
  page->is_shared = !is_settled(page);
  page->latest = muzz_view.stamp >> STAMP_SHIFT;
}

/* A new block needs no clearing, as what it holds is stale. */
static struct block *block_of(struct page *page, uintptr_t address) {
  if (!page->block) {
    page->block = (struct block *)BLOCKS_START + block_count++;
    muzz_note_race_memory(sizeof *page->block);
  } else if (page->is_forgotten) {
    clear_cells(page->block, address & -MUZZ_PAGE, (address & -MUZZ_PAGE) + MUZZ_PAGE);
  }
  page->is_forgotten = false;
  return page->block;
}

struct muzz_channel **muzz_channels_at(const void *object, bool create) {
  uintptr_t address = (uintptr_t)object & -GRANULE;
  if (create) return &make_granule(block_of(open_page(address), address), address)->channels;
  const struct page *page = page_entry(address);
  if (muzz_is_stale(latest_stamp(page)) || !has_cells(page)) return NULL;
  struct granule *granule = find_granule(page->block, address);
  return granule ? &granule->channels : NULL;
}

/* ---- Checks ---- */

struct check {
  const struct muzz_attempt *attempt;
  uint64_t access; /* with no bytes */
  bool is_precise;
};

static void note_meeting(uint32_t earlier, uint32_t later) {
  if (have_met(earlier, later)) return;
  muzz_shared->seen.roles[earlier] |= EARLIER;
  muzz_shared->seen.roles[later] |= LATER;
  muzz_note_pair(MUZZ_PAIR_SHARED, earlier, later);
}

/* Reports a race with an earlier access to the same bytes, and says whether there was one. */
static inline __attribute__((always_inline)) bool
races_with(const struct entry *earlier, uintptr_t base, const struct check *check) {
  uint64_t access = earlier->access;
  if (!((access | check->access) & IS_WRITE) || access & check->access & IS_ATOMIC) return false;
  if (!muzz_is_before(access)) return muzz_suspect(earlier, base, check->attempt), true;
  if (muzz_lane_of(access) != muzz_view.lane) note_meeting(site_of(access), check->attempt->site);
  return false;
}

static bool races_in(const struct entry *entry, uintptr_t base, uint64_t bytes,
                     const struct check *check) {
  bool races = false;
  for (; entry; entry = entry->next)
    if (entry->access & bytes) races |= races_with(entry, base, check);
  return races;
}

/* Whether all that races with the earlier access would race with the new one too. */
static bool replaces(uint64_t access, uint64_t earlier, bool is_precise) {
  if (earlier & ~access & IS_WRITE || access & ~earlier & IS_ATOMIC) return false;
  if (is_own_segment(earlier)) return !is_precise || site_of(earlier) == site_of(access);
  return muzz_is_before(earlier);
}

static inline __attribute__((always_inline)) void trim(struct entry **list, uint64_t access,
                                                       bool is_precise) {
  for (struct entry *entry; (entry = *list);) {
    if (entry->access & access & BYTES && replaces(access, entry->access, is_precise))
      entry->access &= ~(access & BYTES);
    if (entry->access & BYTES) {
      list = &entry->next;
    } else {
      *list = entry->next;
      muzz_pool_give(entry, sizeof *entry);
    }
  }
}

static void move_to_list(uint64_t *word, struct granule *granule) {
  if (*word & BYTES) {
    add_entry(&granule->entries, *word);
    granule->entries->step = UINT32_MAX;
  }
  *word = 0;
}

/* A plain write over a lock or an atomic variable makes a new one, to which nothing is released. */
static void renew_channels(struct granule *granule, uint64_t bytes) {
  uint64_t atomic_bytes = 0;
  for (const struct entry *entry = granule->entries; entry; entry = entry->next)
    if (entry->access & IS_ATOMIC) atomic_bytes |= entry->access & bytes;
  for (struct muzz_channel **link = &granule->channels, *channel; (channel = *link);) {
    if (atomic_bytes >> (uintptr_t)channel->address % GRANULE & 1) {
      *link = channel->next;
      channel->next = NULL;
      muzz_drop_channels(channel);
    } else {
      link = &channel->next;
    }
  }
}

static bool races_in_cell(const struct cell *cell, uintptr_t address, uint64_t bytes,
                          const struct check *check) {
  bool races = false;
  const uint64_t words[] = {cell->write, cell->read};
  for (size_t i = 0; i < MUZZ_COUNT(words); i++)
    if (words[i] & bytes && !muzz_is_stale(words[i]))
      races |= races_with(&(struct entry){.access = words[i], .step = UINT32_MAX}, address, check);
  return races;
}

static inline void trim_word(uint64_t *word, uint64_t access) {
  if (*word & access & BYTES && replaces(access, *word, false)) *word &= ~(access & BYTES);
}

static void update_granule(struct block *block, uintptr_t address, uint64_t bytes,
                           const struct check *check) {
  struct cell *stored = &block->cells[address % MUZZ_PAGE / GRANULE];
  struct cell cell = {muzz_is_stale(stored->write) ? 0 : stored->write & ~HAS_LIST,
                      muzz_is_stale(stored->read) ? 0 : stored->read};
  struct granule *granule = make_granule(block, address);
  uint64_t access = check->access | bytes, *own = access & IS_WRITE ? &cell.write : &cell.read;
  bool races = races_in_cell(&cell, address, bytes, check);
  races |= races_in(granule->entries, address, bytes, check);
  granule->is_precise |= races || check->is_precise;
  if (granule->channels && (access & (IS_WRITE | IS_ATOMIC)) == IS_WRITE)
    renew_channels(granule, bytes);
  if (granule->is_precise) {
    muzz_forget_recent();
    move_to_list(&cell.write, granule), move_to_list(&cell.read, granule);
  }
  trim(&granule->entries, access, granule->is_precise);
  if (granule->is_precise || access & IS_ATOMIC) {
    add_entry(&granule->entries, access);
  } else {
    trim_word(&cell.write, access), trim_word(&cell.read, access);
    if (!is_own_segment(*own)) move_to_list(own, granule);
    *own = *own & BYTES ? *own | bytes : access;
  }
  if (granule->entries) cell.write = (cell.write ?: muzz_view.stamp) | HAS_LIST;
  *stored = cell;
}

static uint64_t bytes_in(uintptr_t granule, uintptr_t start, uintptr_t end) {
  uint64_t bytes = BYTES;
  if (start > granule) bytes &= BYTES << (start - granule);
  if (end < granule + GRANULE) bytes &= BYTES >> (granule + GRANULE - end);
  return bytes;
}

/* Looks for races in part of a page, and notes nothing. */
static void compare_in_page(const struct page *page, uintptr_t start, uintptr_t end,
                            const struct check *check) {
  if (muzz_is_stale(latest_stamp(page)) || is_settled(page)) return;
  races_in(page->wholes, start & -GRANULE, BYTES, check);
  if (!has_cells(page)) return;
  for (uintptr_t address = start & -GRANULE; address < end; address += GRANULE) {
    const struct cell *cell = &page->block->cells[address % MUZZ_PAGE / GRANULE];
    if (muzz_is_stale(cell->write) && muzz_is_stale(cell->read)) continue;
    uint64_t bytes = bytes_in(address, start, end);
    races_in_cell(cell, address, bytes, check);
    if (!muzz_is_stale(cell->write) && cell->write & HAS_LIST)
      races_in(find_granule(page->block, address)->entries, address, bytes, check);
  }
  muzz_view.work += (end - start) / GRANULE * CELL_COST;
}

/* Lets the current segment's later accesses go straight to the cells, if no whole access races. */
static void admit(struct page *page) {
  page->reader = page->writer = muzz_view.stamp >> STAMP_SHIFT;
  for (const struct entry *entry = page->wholes; entry; entry = entry->next) {
    if (muzz_is_before(entry->access)) continue;
    page->writer = 0;
    if (entry->access & IS_WRITE) page->reader = 0;
  }
}

static void check_in_page(uintptr_t start, uintptr_t end, const struct check *check) {
  struct page *page = open_page(start);
  if (end - start == MUZZ_PAGE) {
    compare_in_page(page, start, end, check);
    trim(&page->wholes, check->access | BYTES, check->is_precise);
    add_entry(&page->wholes, check->access | BYTES);
    note_latest(page);
    page->reader = page->writer = 0;
    if (page->is_shared) muzz_forget_recent();
    return;
  }
  bool writes = check->access & IS_WRITE;
  if ((writes ? page->writer : page->reader) != muzz_view.stamp >> STAMP_SHIFT) {
    races_in(page->wholes, start & -GRANULE, BYTES, check);
    block_of(page, start);
    note_latest(page);
    admit(page);
  }
  struct block *block = page->block;
  bool is_simple = !check->is_precise && !(check->access & IS_ATOMIC);
  for (uintptr_t address = start & -GRANULE; address < end; address += GRANULE) {
    struct cell *cell = &block->cells[address % MUZZ_PAGE / GRANULE];
    uint64_t bytes = bytes_in(address, start, end);
    uint32_t site = check->attempt->site;
    /* Within a long range, and with no race to find, a cell can simply be overwritten. */
    if (is_simple && bytes == BYTES && address > start && !page->is_shared &&
        (muzz_is_stale(cell->write) || !(cell->write & HAS_LIST))) {
      *cell = writes ? (struct cell){check->access | BYTES, 0}
                     : (struct cell){cell->write, check->access | BYTES};
      continue;
    }
    if (!is_simple ||
        !(writes ? update_cell(cell, site, bytes, true) : update_cell(cell, site, bytes, false)))
      update_granule(block, address, bytes, check);
  }
  muzz_view.work += (end - start) / GRANULE * CELL_COST;
}

static uintptr_t end_in_page(uintptr_t start, uintptr_t end) {
  uintptr_t page_end = (start & -MUZZ_PAGE) + MUZZ_PAGE;
  return end < page_end ? end : page_end;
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

void muzz_check_access(const struct muzz_attempt *attempt) {
  if (muzz_current->unchecked || attempt->size > LONGEST_RANGE) return;
  struct check check = begin_check(attempt);
  uintptr_t end = attempt->address + attempt->size;
  for (uintptr_t start = attempt->address; start < end; start = end_in_page(start, end))
    check_in_page(start, end_in_page(start, end), &check);
}

void muzz_compare_access(const struct muzz_attempt *attempt) {
  if (muzz_current->unchecked || attempt->size > LONGEST_RANGE) return;
  struct check check = begin_check(attempt);
  uintptr_t end = attempt->address + attempt->size;
  for (uintptr_t start = attempt->address; start < end; start = end_in_page(start, end))
    compare_in_page(page_entry(start), start, end_in_page(start, end), &check);
}

/* ---- The end of an object's life ---- */

/* Heap blocks, stacks and mappings all begin and end at a granule's edge, or in padding. */
static void forget_in_page(uintptr_t start, uintptr_t end, const struct check *check) {
  struct page *page = page_entry(start);
  if (muzz_is_stale(latest_stamp(page))) return;
  if (check) compare_in_page(page, start, end, check);
  if (end - start == MUZZ_PAGE) {
    drop_entries(&page->wholes);
    *page = (struct page){
        .latest = muzz_view.stamp >> STAMP_SHIFT, .is_forgotten = true, .block = page->block};
  } else if (has_cells(page)) {
    clear_cells(page->block, start & -GRANULE, end);
  }
}

static void forget(uintptr_t start, size_t size, const struct check *check) {
  uintptr_t end = start + size;
  muzz_forget_recent();
  if (size / MUZZ_PAGE <= page_count) {
    for (; start < end; start = end_in_page(start, end))
      forget_in_page(start, end_in_page(start, end), check);
    return;
  }
  /* A stack or a large buffer has far more pages than the run has touched. */
  for (uint32_t i = 0; i < page_count; i++) {
    uintptr_t from = page_list[i] > start ? page_list[i] : start;
    if (from < end && from < page_list[i] + MUZZ_PAGE)
      forget_in_page(from, end_in_page(from, end), check);
  }
}

void muzz_race_forget(const void *start, size_t size) {
  if (!__muzz_watching || !muzz_scheduling) return;
  muzz_catch_up();
  forget((uintptr_t)start, size, NULL);
}

/* The free itself need not be noted, because a later access is a use after free. */
void muzz_race_free(const void *start, size_t size) {
  if (!__muzz_watching || !muzz_scheduling) return;
  if (muzz_current->unchecked) return muzz_race_forget(start, size);
  struct muzz_attempt attempt = {__muzz_site, (uintptr_t)start, size, true, false, true};
  struct check check = begin_check(&attempt);
  forget((uintptr_t)start, size, &check);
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
