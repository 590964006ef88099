/* Takes accesses of any kind and size to the cells of their pages and granules. */
#ifdef MUZZ_FAST
#include "detect/memory/shadow.h"
#include "lists.h"

/* What a check adds to a run's cost, in about nanoseconds. */
enum { ACCESS_COST = 10, CELLS_A_NANOSECOND = 2, DIVISION_COST = 40 };
/* A run with exact accesses only can take several times as long, so that is the last resort. */
enum { WIDE_REPEATS = 4 };
/* A wide access hides the sites of those that follow it. So one run in this many has none, and
 * shows all the sites that share data. */
enum { EXACT_RUNS = 32 };
/* A sweep is taken to go on to the next multiple of this. Threads seldom split an array finer. */
enum { AHEAD = 256 };
/* A larger block may well be used only in part. */
enum { LARGEST_WIDE_BLOCK = 256 << 10 };
/* A longer range can only come from a wrong size, and the call that was given it will crash. */
#define LONGEST_RANGE (1UL << 34)

/* So that a stack or a large buffer is soon forgotten, a table has for each chunk of memory the
 * latest `muzz_view.first` under which any of it was accessed. */
enum { CHUNK = 64 << 10 };

static bool is_in_doubt;

void muzz_empty_shadow(void) {
  bool is_exact = muzz_flags & (MUZZ_RUN_RECORD | MUZZ_RUN_EXPLORE) ||
                  muzz_mix(muzz_run->plan.seed, 0) % EXACT_RUNS == 0;
  muzz_view.may_widen = muzz_on_fibers && muzz_shared->control.repeats <= WIDE_REPEATS && !is_exact;
}

void muzz_doubt(uint64_t access) {
  muzz_shared->seen.roles[site_of(access)] |= TO_GRANULES | (access & BYTES ? TO_BYTES : 0);
  is_in_doubt = true;
}

bool muzz_is_in_doubt(void) { return is_in_doubt; }

/* ---- Pages ---- */

static uint32_t *chunk_at(uintptr_t address) {
  return (uint32_t *)CHUNKS_START + address % MUZZ_CELLS_BYTES / CHUNK;
}

static void open_chunk(uintptr_t address) {
  if (*chunk_at(address) == muzz_view.first) return;
  *chunk_at(address) = muzz_view.first;
  muzz_note_race_memory(CHUNK / PAGE * sizeof(struct cell));
}

/* Gives each granule a copy of its page's cell. Until then theirs are all stale. */
static __attribute__((noinline)) void divide_page(uintptr_t address) {
  struct cell value = value_of(page_at(address));
  open_chunk(address);
  /* The kernel's pages are larger than ours, and each takes one in both tables. */
  bool is_first = true;
  for (size_t i = 0; i < MUZZ_PAGE / PAGE; i++)
    is_first &= page_at(address & -MUZZ_PAGE)[i] != divided();
  if (is_first) muzz_note_race_memory(2 * MUZZ_PAGE);
  set_cell(page_at(address), (struct cell){divided()});
  muzz_view.work += DIVISION_COST;
  if (!value.latest) return;
  for (size_t i = 0; i < PAGE / GRANULE; i++) set_cell(granule_at(address & -PAGE) + i, value);
  if (list_of(value)) list_of(value)->users += PAGE / GRANULE - 1;
}

static void divide(uintptr_t address) {
  if (*page_at(address) != divided()) divide_page(address);
}

/* The end of the unit that `start` lies in, or `end` if that comes first. */
static uintptr_t end_in(uintptr_t unit, uintptr_t start, uintptr_t end) {
  uintptr_t next = (start & -unit) + unit;
  return end < next ? end : next;
}

struct muzz_channel **muzz_channels_at(const void *object, bool create) {
  uint64_t *cell = granule_at((uintptr_t)object);
  if (create) {
    divide((uintptr_t)object);
    set_cell(cell, muzz_with_own_list(value_of(cell)));
  }
  struct list *list = list_of((struct cell){*cell, cell[WRITE]});
  return list ? &list->channels : NULL;
}

/* ---- Ranges ---- */

/* What to do to each cell of a range. */
enum action { READ, WRITE_OVER, COMPARE, FORGET };

/* Deals with up to `count` cells in a row, for as long as the access can simply follow what they
 * hold. Returns how many those were. */
static inline __attribute__((always_inline)) size_t follow(uint64_t *cells, size_t count,
                                                           uint64_t access, enum action action) {
  uint64_t oldest = (uint64_t)muzz_view.first << STAMP_SHIFT, passed = 0;
  size_t i = 0;
  for (; i < count; i++) {
    uint64_t latest = cells[i];
    if (latest < oldest) {
      if (action >= COMPARE) continue;
      latest = 0;
    } else if (latest != passed) {
      if (!can_follow(cells + i, access, action != READ)) break;
      passed = latest;
    }
    if (action == READ) cells[i] = access | (latest & HAS_LIST);
    if (action == WRITE_OVER) cells[i] = cells[i + WRITE] = access;
    if (action == FORGET) cells[i] = cells[i + WRITE] = 0;
  }
  muzz_view.work += i / CELLS_A_NANOSECOND;
  return i;
}

/* Deals with any one cell. */
static __attribute__((noinline)) void treat(uint64_t *cell, uintptr_t base, uint64_t bytes,
                                            const struct check *check, enum action action) {
  struct cell value = value_of(cell);
  if (action < COMPARE) return set_cell(cell, muzz_update_cell(value, base, bytes, check));
  if (check->attempt) muzz_find_races(value, base, bytes, check);
  if (action == FORGET) muzz_drop_cell(value), set_cell(cell, (struct cell){0});
}

static uint64_t bytes_in(uintptr_t granule, uintptr_t start, uintptr_t end) {
  uint64_t bytes = BYTES;
  if (start > granule) bytes &= BYTES << (start - granule);
  if (end < granule + GRANULE) bytes &= BYTES >> (granule + GRANULE - end);
  return bytes;
}

/* `whole` is the access for `follow`, or 0 if each cell has to be treated. */
static inline __attribute__((always_inline)) void walk_granules(uintptr_t start, uintptr_t end,
                                                                uint64_t whole,
                                                                const struct check *check,
                                                                enum action action) {
  /* An access that may be wide covers the granules at its ends too. */
  bool is_wide = action >= COMPARE || check->access & IS_WHOLE;
  divide(start);
  for (uintptr_t at = start & -GRANULE; at < end; at += GRANULE) {
    if (whole && at >= start)
      at += follow(granule_at(at), (end - at) / GRANULE, whole, action) * GRANULE;
    if (at >= end) break;
    uint64_t bytes = bytes_in(at, start, end),
             access = action < COMPARE ? (whole & ~BYTES) | bytes : whole;
    if (!(whole && is_wide && bytes != BYTES && follow(granule_at(at), 1, access, action)))
      treat(granule_at(at), at, bytes, check, action);
  }
}

static inline __attribute__((always_inline)) void walk(uintptr_t start, uintptr_t end,
                                                       uint64_t whole, const struct check *check,
                                                       enum action action) {
  for (uintptr_t stop; start < end; start = stop) {
    stop = end_in(CHUNK, start, end);
    if (action < COMPARE)
      open_chunk(start);
    else if (*chunk_at(start) != muzz_view.first)
      continue;
    size_t pages =
        start % PAGE || !whole ? 0 : follow(page_at(start), (stop - start) / PAGE, whole, action);
    if (pages) {
      stop = start + pages * PAGE;
      continue;
    }
    uint64_t *page = page_at(start);
    stop = end_in(PAGE, start, end);
    if (action >= COMPARE && muzz_is_stale(*page)) continue;
    if (stop - start == PAGE && *page != divided()) {
      treat(page, start, BYTES, check, action);
      continue;
    }
    walk_granules(start, stop, whole, check, action);
    if (action == FORGET && stop - start == PAGE) *page = 0;
  }
}

/* ---- Accesses ---- */

static inline __attribute__((always_inline)) struct check
begin_check(const struct muzz_attempt *attempt) {
  muzz_use_segment();
  bool has_raced = __muzz_program.levels[attempt->site];
  if (muzz_unlikely(has_raced || muzz_flags & MUZZ_RUN_RECORD)) muzz_look_for_witness(attempt);
  muzz_view.work += ACCESS_COST;
  uint64_t access = access_now(attempt->site, attempt->writes);
  if (attempt->is_atomic)
    access |= IS_ATOMIC;
  else if (!has_raced && may_widen(attempt->site, TO_BYTES))
    access |= IS_WHOLE;
  return (struct check){attempt, access, has_raced};
}

void muzz_check_access(const struct muzz_attempt *attempt) {
  if (muzz_current->unchecked || attempt->size > LONGEST_RANGE) return;
  const struct check check = begin_check(attempt);
  uint64_t whole = check.has_raced || attempt->is_atomic ? 0 : check.access | IS_WHOLE | BYTES;
  uintptr_t start = attempt->address, end = start + attempt->size;
  if (attempt->writes)
    walk(start, end, whole, &check, WRITE_OVER);
  else
    walk(start, end, whole, &check, READ);
}

void muzz_compare_access(const struct muzz_attempt *attempt) {
  if (muzz_current->unchecked || attempt->size > LONGEST_RANGE) return;
  const struct check check = begin_check(attempt);
  walk(attempt->address, attempt->address + attempt->size, check.access, &check, COMPARE);
}

__attribute__((noinline)) void muzz_sweep_ahead(uint32_t site, uintptr_t start, bool writes) {
  uint64_t access = access_now(site, writes) | IS_WHOLE, *cells = granule_at(start);
  size_t count = -start % AHEAD / GRANULE;
  uintptr_t poisoned = muzz_first_poisoned(start, count * GRANULE);
  if (poisoned) count = (poisoned - start) / GRANULE;
  if (!count || needs_no_check(cells, writes)) return;
  writes ? follow(cells, count, access, WRITE_OVER) : follow(cells, count, access, READ);
  muzz_view.work += ACCESS_COST;
}

/* Nearly every use of a lock or an atomic follows one just like it. The clocks must have caught up.
 */
static inline __attribute__((always_inline)) void check_atomic(uint32_t site, const void *object,
                                                               uint32_t size, bool writes) {
  uintptr_t address = (uintptr_t)object, offset = address % GRANULE;
  if (offset + size > GRANULE || __muzz_levels[site] || muzz_current->unchecked ||
      muzz_flags & MUZZ_RUN_RECORD ||
      !muzz_note_in_list(granule_at(address),
                         access_now(site, writes) | IS_ATOMIC | ((1UL << size) - 1) << offset))
    muzz_check_access(&(struct muzz_attempt){site, address, size, writes, true});
}

/* Using a lock only needs it to exist, so it counts as an atomic read of its first byte. */
__attribute__((noinline)) static void check_touch(const void *object, bool destroys) {
  muzz_catch_up();
  muzz_view.touched = destroys || muzz_current->unchecked ? NULL : object;
  if (destroys)
    muzz_check_access(&(struct muzz_attempt){__muzz_site, (uintptr_t)object, 1, true});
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

/* ---- The beginning and the end of an object's life ---- */

void muzz_race_allocation(const void *block, size_t size) {
  if (!__muzz_watching || !muzz_scheduling || size > LARGEST_WIDE_BLOCK ||
      !may_widen(__muzz_site, TO_GRANULES))
    return;
  muzz_use_segment();
  struct muzz_attempt attempt = {__muzz_site, (uintptr_t)block, size, true};
  const struct check check = {&attempt, access_now(__muzz_site, true) | IS_WHOLE};
  walk(attempt.address, attempt.address + MUZZ_ROUND_UP(size, GRANULE), check.access, &check,
       WRITE_OVER);
}

/* Heap blocks, stacks and mappings all begin and end at a granule's edge, or in padding. */
static void forget(uintptr_t start, size_t size, const struct check *check) {
  muzz_view.touched = NULL;
  walk(start, start + size, muzz_view.stamp, check, FORGET);
}

void muzz_race_forget(const void *start, size_t size) {
  if (!__muzz_watching || !muzz_scheduling) return;
  muzz_catch_up();
  forget((uintptr_t)start, size, &(struct check){0});
}

/* The free itself need not be noted, because a later access is a use after free. */
void muzz_race_free(const void *start, size_t size) {
  if (!__muzz_watching || !muzz_scheduling || muzz_current->unchecked)
    return muzz_race_forget(start, size);
  struct muzz_attempt attempt = {__muzz_site, (uintptr_t)start, size, true, false, true};
  const struct check check = begin_check(&attempt);
  forget((uintptr_t)start, size, &check);
}
#endif
