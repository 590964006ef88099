/* The hooks for plain accesses to memory. */
#include "accesses.h"

#include "atomics/atomics.h"
#include "explore/explore.h"
#include "memory/shadow.h"
#include "races/races.h"
#ifdef MUZZ_FAST
#include "races/lists.h"
#endif

void __asan_load1(const void *address);

uint32_t __muzz_range_site;

/* Looks at the memory as the access will find it, to tell a spin loop from work. */
void muzz_access_point(enum muzz_op op, uint32_t site, const void *address, uint64_t size,
                       bool writes) {
  struct muzz_thread *self = muzz_current;
  __muzz_site = site;
  self->access_bytes = size;
  self->access_writes = writes;
  muzz_plain_point(op, address);
  self->access_bytes = 0;
  if (op == MUZZ_OP_WRITE) muzz_weak_racy_write();
  uint64_t value = muzz_may_be_mapped(address) ? muzz_value_at(address, size) : 0;
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_TRACE))
    muzz_shared->record.steps[muzz_shared->record.step_count - 1].value = value;
  if (op == MUZZ_OP_WRITE || op == MUZZ_OP_ATOMIC_WRITE || op == MUZZ_OP_ATOMIC_UPDATE) {
    uint64_t print = muzz_mix(value, (uintptr_t)address);
    if (print != self->update_print) self->spins = 0;
    self->update_print = print;
    if (op != MUZZ_OP_ATOMIC_UPDATE) return;
  }
  muzz_observe(address, value);
}

static bool is_point(uint32_t site) {
  if (!__muzz_program.levels[site]) return false;
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_RECORD)) muzz_shared->record.visited[site] = true;
  return true;
}

MUZZ_GUARDED MUZZ_ALIGNS_STACK __attribute__((noinline)) static void
examine(uint32_t site, const void *address, uint64_t size, bool writes) {
  if (!muzz_scheduling) return;
  if (is_point(site))
    muzz_access_point(writes ? MUZZ_OP_WRITE : MUZZ_OP_READ, site, address, size, writes);
#ifdef MUZZ_FAST
  if (!__muzz_watching) return;
  muzz_leave_unseen_code();
  muzz_check_access(&(struct muzz_attempt){site, (uintptr_t)address, size, writes, false});
#endif
}

#ifdef MUZZ_FAST
/* The bits for the bytes of an access this long fit in one word, wherever it begins. */
enum { SHORT = 56 };

static inline bool is_usual(uint32_t site) {
  return !__muzz_levels[site] && __muzz_watching == muzz_view.ticket;
}

static inline __attribute__((always_inline)) bool read_in_list(uint32_t site, uintptr_t address,
                                                               uint64_t bytes) {
  bool is_whole = bytes == BYTES || may_widen(site, TO_BYTES);
  return muzz_note_in_list(granule_at(address),
                           access_now(site, false) | bytes | (is_whole ? IS_WHOLE : 0));
}

static inline __attribute__((always_inline)) void check_race(uint32_t site, uintptr_t address,
                                                             uint64_t size, bool writes) {
  if (!__muzz_levels[site]) {
    if (!__muzz_watching || !size) return;
    if (__muzz_watching == MUZZ_SUSPENDED && muzz_scheduling) muzz_catch_up();
  }
  if (size > SHORT || !is_usual(site)) return examine(site, (const void *)address, size, writes);
  uintptr_t at = address & -GRANULE;
  bool is_news = false;
  for (uint64_t bytes = ((1UL << size) - 1) << address % GRANULE; bytes;
       bytes >>= GRANULE, at += GRANULE) {
    if (needs_no_check(granule_at(at), writes)) continue;
    if (!note_in_cell(site, at, bytes & BYTES, writes) &&
        (writes || !read_in_list(site, at, bytes & BYTES)))
      return examine(site, (const void *)address, size, writes);
    is_news = true;
  }
  if (is_news && is_sweep(granule_at(at), writes) && may_widen(site, TO_GRANULES))
    muzz_sweep_ahead(site, at, writes);
}

_Static_assert((uint32_t)MUZZ_ACCESS_UNIT == MUZZ_MAX_SITES, "a site lies below the fields");

static inline uint32_t size_of(uint32_t access) {
  return access / MUZZ_ACCESS_UNIT & MUZZ_ACCESS_SIZE;
}

/* Does the whole check of most accesses within one granule. It calls nothing, so that its caller
 * has few registers to save. */
static inline __attribute__((always_inline)) bool check_quickly(uint32_t access, uintptr_t address,
                                                                bool writes) {
  uint32_t site = access % MUZZ_ACCESS_UNIT, size = size_of(access), offset = address % GRANULE;
  if ((int)(offset + size) > (*(const int8_t *)muzz_shadow(address) ?: GRANULE)) return false;
  if (!site) return true;
  if (!__muzz_watching) return !__muzz_levels[site];
  return is_usual(site) &&
         (needs_no_check(granule_at(address), writes) ||
          (!(is_sweep(granule_at(address), writes) && may_widen(site, TO_GRANULES)) &&
           note_in_cell(site, address, ((1U << size) - 1) << offset, writes)));
}

/* The memory is checked last, as another thread may free it while this one stands at a point. */
#define DEFINE_HOOKS(name, short_name, writes)                                                     \
  MUZZ_GUARDED MUZZ_ALIGNS_STACK void __muzz_##name(uint32_t site, const void *address,            \
                                                    uint64_t size) {                               \
    check_race(site, (uintptr_t)address, size, writes);                                            \
  }                                                                                                \
  MUZZ_GUARDED MUZZ_ALIGNS_STACK __attribute__((noinline)) static void check_##short_name(         \
      uint32_t access, uintptr_t address) {                                                        \
    if (access % MUZZ_ACCESS_UNIT)                                                                 \
      check_race(access % MUZZ_ACCESS_UNIT, address, size_of(access), writes);                     \
    if (access / MUZZ_ACCESS_UNIT & MUZZ_ACCESS_MEMORY)                                            \
      muzz_check_range((const void *)address, size_of(access), writes);                            \
  }                                                                                                \
  MUZZ_GUARDED void __muzz_##short_name(uint32_t access, uintptr_t address) {                      \
    if (!check_quickly(access, address, writes)) __attribute__                                     \
      ((musttail)) return check_##short_name(access, address);                                     \
  }
#else
#define DEFINE_HOOKS(name, short_name, writes)                                                     \
  MUZZ_GUARDED void __muzz_##name(uint32_t site, const void *address, uint64_t size) {             \
    examine(site, address, size, writes);                                                          \
  }
#endif
DEFINE_HOOKS(read, load, false)
DEFINE_HOOKS(write, store, true)

#ifdef MUZZ_FAST
/* A range that has no site belongs to a prebuilt library or to the kernel. It can race with the
 * program's own accesses. But it is not noted, as two such ranges may be ordered by unseen locks.
 */
void muzz_race_any_range(const void *start, size_t size, bool writes) {
  uint32_t site = __muzz_range_site;
  if (!size) return;
  if (!site) {
    muzz_compare_access(&(struct muzz_attempt){__muzz_site, (uintptr_t)start, size, writes, false});
    return MUZZ_EXPLORE(hidden_access(start, size, writes));
  }
  /* A signal handler may run at the scheduling point. */
  __muzz_range_site = 0;
  examine(site, start, size, writes);
  __muzz_range_site = site;
}
#endif

MUZZ_GUARDED MUZZ_ALIGNS_STACK void __muzz_free(uint32_t site, const void *address) {
  if (!muzz_scheduling || !address || !is_point(site)) return;
  __muzz_site = site;
  muzz_point(MUZZ_OP_FREE, address);
}

MUZZ_ALIGNS_STACK void __muzz_pause(uint32_t site) {
  if (!muzz_scheduling) return;
  __muzz_site = site;
  muzz_yield();
}

void muzz_touch(const void *object, bool writes) {
#if defined(MUZZ_ASAN)
  __asan_load1(object);
#elif defined(MUZZ_FAST)
  muzz_check_range(object, 1, writes);
#endif
  muzz_race_touch(object, writes);
}
