/* The shadow of memory: for each byte, the earlier accesses that a later one could race with.
 *
 * As in FastTrack, an access replaces those that happen before it, since whatever races with them
 * races with it too. Nothing else is ever dropped. Most granules of eight bytes then need only a
 * cell: their latest write, and their latest access of any kind, which that write happens before.
 * The others have a list.
 *
 * Once a segment has accessed a whole granule, its further accesses to it can show nothing new.
 * Instrumented code sees that in the cell, and calls nothing. To get there sooner, an access may be
 * taken for a *wide* one: to all of its granule, or in a sweep to the next granules too. Allocating
 * a block is a wide write to it. That cannot hide a race, but it can make one up. So if another
 * thread conflicts with what was only assumed, the run is in *doubt*. The site is *narrowed* for
 * the rest of the campaign, and the run is made again.
 *
 * This header has the common case, to be inlined into the hooks. */
#pragma once
#include "clocks.h"
#include "os/os.h"

/* An access is one word: its stamp, these flags, its site, and a bit for each byte it touched. */
enum { BYTES = 0xff, SITE_SHIFT = 8 };
#define IS_WRITE (1UL << 30)
#define IS_ATOMIC (1UL << 31)
/* It stands for the whole granule, and so is wide if it lacks bytes. */
#define IS_WHOLE (1UL << 32)
/* No atomic access is kept in a cell, so there this flag has another meaning: see lists.h. */
#define HAS_LIST IS_ATOMIC
_Static_assert((uint64_t)MUZZ_MAX_SITES << SITE_SHIFT == IS_WRITE, "sites fill their field");

/* Until a page is accessed in part, one cell serves all of it. So a long `memset` is quick. */
enum { GRANULE = 8, PAGE = 512 };
/* In `seen.roles`: what has been reported of a site, and how far it was narrowed. */
enum { EARLIER = 1, LATER = 2, TO_GRANULES = 4, TO_BYTES = 8 };
/* What noting an access in a cell adds to a run's cost, in about nanoseconds. */
enum { CELL_COST = 5 };
/* Accessing so many granules in a row is taken for a sweep. Fewer are often a struct's fields. */
enum { SWEEP = 4 };

/* A cell whose latest access is stale is empty. */
struct cell {
  uint64_t latest, write;
};

/* An access in a list. The thread and the step are known only where the list is precise. */
struct entry {
  uint64_t access;
  uint32_t thread, step;
};

/* The access that is being checked. */
struct muzz_attempt {
  uint32_t site;
  uintptr_t address;
  size_t size;
  bool writes, is_atomic, frees;
};

#pragma GCC visibility push(hidden)

/* shadow.c */
void muzz_check_access(const struct muzz_attempt *attempt);
/* Checks an access against earlier ones, and leaves no trace for later ones. */
void muzz_compare_access(const struct muzz_attempt *attempt);
/* This wide access may have raced. */
void muzz_doubt(uint64_t access);
/* Takes the granules from `start` on for accessed too, as far as they look alike. */
void muzz_sweep_ahead(uint32_t site, uintptr_t start, bool writes);

/* witness.c */
/* The clocks do not order `earlier`, in the granule or page at `base`, before the attempt. */
void muzz_suspect(const struct entry *earlier, uintptr_t base, const struct muzz_attempt *attempt);
/* Comes before each access at a site that has raced, and each access of a recorded run. */
void muzz_look_for_witness(const struct muzz_attempt *attempt);

#pragma GCC visibility pop

/* A cell is known by the place of its latest access. Its write is this many words further on. */
#define WRITE ((MUZZ_CELLS(true) - MUZZ_CELLS(false)) / sizeof(uint64_t))

static inline uint64_t *granule_at(uintptr_t address) {
  return (uint64_t *)MUZZ_CELLS(false) + address % MUZZ_CELLS_BYTES / GRANULE;
}

static inline uint64_t *page_at(uintptr_t address) {
  return (uint64_t *)(MUZZ_CELLS(false) + MUZZ_CELLS_BYTES + 0x400) +
         address % MUZZ_CELLS_BYTES / PAGE;
}

/* In place of a page's latest access, once each of its granules has a cell of its own. */
static inline uint64_t divided(void) {
  return (uint64_t)muzz_view.first << STAMP_SHIFT | HAS_LIST | IS_WRITE | BYTES;
}

static inline uint32_t site_of(uint64_t access) { return access % IS_WRITE >> SITE_SHIFT; }

static inline bool is_own_segment(uint64_t access) {
  return (access ^ muzz_view.stamp) <= BELOW_STAMP;
}

static inline uint64_t access_now(uint32_t site, bool writes) {
  return muzz_view.stamp | (uint64_t)site << SITE_SHIFT | (writes ? IS_WRITE : 0);
}

/* `narrowing` is TO_GRANULES or TO_BYTES. A child process's doubt would reach nobody. */
static inline bool may_widen(uint32_t site, uint8_t narrowing) {
  return muzz_view.may_widen && !(muzz_shared->seen.roles[site] & narrowing) && !muzz_os_forked;
}

static inline bool have_met(uint32_t earlier, uint32_t later) {
  const uint8_t *roles = muzz_shared->seen.roles;
  return (roles[earlier] & EARLIER && roles[later] & LATER) || muzz_flags & MUZZ_RUN_QUIET;
}

/* Whether a conflicting earlier access is neither a race nor news about which sites share data. */
static inline __attribute__((always_inline)) bool is_uneventful(uint64_t earlier, uint64_t access) {
  return muzz_is_stale(earlier) || muzz_lane_of(earlier) == muzz_view.lane ||
         (muzz_is_before(earlier) &&
          (!(earlier & access & BYTES) || have_met(site_of(earlier), site_of(access))));
}

/* Whether an access to a whole granule can simply take the place of the latest, which is not stale.
 */
static inline __attribute__((always_inline)) bool can_follow(const uint64_t *cell, uint64_t access,
                                                             bool writes) {
  uint64_t latest = *cell;
  if (latest & HAS_LIST) return !writes && !(latest & IS_WRITE) && muzz_is_before(latest);
  if (latest & IS_WRITE) return is_uneventful(latest, access);
  return (writes ? is_uneventful(latest, access) : muzz_is_before(latest)) &&
         is_uneventful(cell[WRITE], access);
}

static inline bool needs_no_check(const uint64_t *cell, bool writes) {
  return cell[writes ? WRITE : 0] >> 32 == muzz_view.ticket;
}

/* Whether the segment has accessed the granules before this one in the same way. */
static inline bool is_sweep(const uint64_t *cell, bool writes) {
  return needs_no_check(cell - 1, writes) && needs_no_check(cell - SWEEP, writes);
}

/* Does the whole check of most plain accesses to some bytes of one granule, or else returns false.
 */
static inline __attribute__((always_inline)) bool note_in_cell(uint32_t site, uintptr_t address,
                                                               uint64_t bytes, bool writes) {
  uint64_t *cell = granule_at(address), access = access_now(site, writes) | IS_WHOLE | bytes;
  if (muzz_is_stale(*cell)) {
    if (*page_at(address) != divided()) return false;
  } else {
    if (!can_follow(cell, access, writes)) return false;
    if (!writes) access |= *cell & HAS_LIST;
  }
  if (bytes != BYTES && !may_widen(site, TO_BYTES)) return false;
  *cell = access;
  if (writes) cell[WRITE] = access;
  muzz_note_use();
  muzz_view.work += CELL_COST;
  return true;
}
