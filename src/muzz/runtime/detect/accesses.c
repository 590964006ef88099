/* The hooks for plain accesses to memory. */
#include "accesses.h"

#include "atomics/atomics.h"
#include "explore/explore.h"
#include "memory/shadow.h"
#include "races/races.h"
#ifdef MUZZ_FAST
#include "races/grants.h"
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
  muzz_point(op, address);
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
static inline __attribute__((always_inline)) void check_race(uint32_t site, uintptr_t address,
                                                             uint64_t size, bool writes) {
  if (muzz_likely(!__muzz_levels[site] && size <= SHORT)) {
    if (__muzz_watching == MUZZ_SUSPENDED && muzz_scheduling) muzz_catch_up();
    if (!__muzz_watching || !size || is_granted(address, size, writes)) return;
    if (muzz_view.ticket != UINT32_MAX && muzz_scheduling && size <= PAGE - address % PAGE &&
        check_and_grant(site, address, size, writes))
      return;
  }
  examine(site, (const void *)address, size, writes);
}

MUZZ_GUARDED MUZZ_ALIGNS_STACK __attribute__((noinline)) static void
check_memory(uintptr_t address, uint64_t size, bool writes) {
  muzz_check_range((const void *)address, size, writes);
}

static inline bool is_surely_usable(uintptr_t address, uint64_t size) {
  int64_t usable = *(const int8_t *)muzz_shadow(address) ?: (int64_t)MUZZ_GRANULE;
  return (int64_t)(address % MUZZ_GRANULE + size) <= usable;
}

_Static_assert((uint32_t)MUZZ_ACCESS_UNIT == MUZZ_MAX_SITES, "a site lies below the fields");

/* The memory is checked last, as another thread may free it while this one stands at a point. */
#define DEFINE_HOOKS(name, short_name, writes)                                                     \
  MUZZ_GUARDED void __muzz_##name(uint32_t site, const void *address, uint64_t size) {             \
    check_race(site, (uintptr_t)address, size, writes);                                            \
  }                                                                                                \
  MUZZ_GUARDED void __muzz_##short_name(uint32_t access, uintptr_t address) {                      \
    uint32_t site = access % MUZZ_ACCESS_UNIT, fields = access / MUZZ_ACCESS_UNIT;                 \
    uint32_t size = fields & MUZZ_ACCESS_SIZE;                                                     \
    if (site) check_race(site, address, size, writes);                                             \
    if (fields & MUZZ_ACCESS_MEMORY && !is_surely_usable(address, size))                           \
      check_memory(address, size, writes);                                                         \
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
