/* The hooks for memory accesses, atomics and fences. */
#include "memory/shadow.h"

void __asan_load1(const void *address);
void __tsan_func_entry(void *caller);
void __tsan_func_exit(void);
void __tsan_read1(const void *address);
void __tsan_write1(const void *address);

enum { RELAXED_READS = 32 };

/* A standalone fence orders the relaxed atomics around it, which ThreadSanitizer does not model. So
 * after a release fence a thread's atomic writes count as releases, and an acquire fence acquires
 * what the thread has read. That can only add order, so it makes no race up. */
struct muzz_fences {
  bool released;
  uint32_t read_count;
  const void *reads[RELAXED_READS];
};

static uint64_t value_at(const void *address, uint64_t size) {
  if (size >= 8) return __atomic_load_n((const uint64_t *)address, __ATOMIC_RELAXED);
  if (size >= 4) return __atomic_load_n((const uint32_t *)address, __ATOMIC_RELAXED);
  if (size >= 2) return __atomic_load_n((const uint16_t *)address, __ATOMIC_RELAXED);
  return size ? __atomic_load_n((const uint8_t *)address, __ATOMIC_RELAXED) : 0;
}

static void watch(uint32_t site, const void *address, uint64_t size, bool writes, bool atomic) {
#ifdef MUZZ_FAST
  if (!(muzz_flags & MUZZ_RUN_CHECK)) return;
  muzz_count_check(site);
  /* Nothing that came before the first thread can race. */
  if (muzz_thread_count > 1 && !muzz_current->unchecked)
    muzz_check_access(site, (uintptr_t)address, size, writes, atomic);
#else
  (void)site, (void)address, (void)size, (void)writes, (void)atomic;
#endif
}

/* Looks at the memory as the access will find it, to tell a spin loop from work. */
static void point(enum muzz_op op, uint32_t site, const void *address, uint64_t size) {
  __muzz_site = site;
  muzz_point(op, address);
  struct muzz_thread *self = muzz_current;
  /* A bad pointer is for the access itself to find. */
  uint64_t value = (uintptr_t)address - MUZZ_PAGE < 1UL << 47 ? value_at(address, size) : 0;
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
  if (__muzz_program.levels[site] != MUZZ_LEVEL_POINT) return false;
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_RECORD)) muzz_shared->record.visited[site] = true;
  return true;
}

MUZZ_GUARDED __attribute__((noinline)) static void examine(uint32_t site, const void *address,
                                                           uint64_t size, bool writes) {
  if (!muzz_scheduling) return;
  if (is_point(site)) point(writes ? MUZZ_OP_WRITE : MUZZ_OP_READ, site, address, size);
  watch(site, address, size, writes, false);
}

/* Most calls are for a watched site that has nothing to show, and should save no registers. */
static inline bool is_uneventful(uint32_t site, const void *address) {
#ifdef MUZZ_FAST
  return __muzz_program.levels[site] == MUZZ_LEVEL_WATCH && !(muzz_flags & MUZZ_RUN_CHECK);
#else
  (void)site, (void)address;
  return false;
#endif
}

MUZZ_GUARDED void __muzz_read(uint32_t site, const void *address, uint64_t size) {
  if (!is_uneventful(site, address)) examine(site, address, size, false);
}

MUZZ_GUARDED void __muzz_write(uint32_t site, const void *address, uint64_t size) {
  if (!is_uneventful(site, address)) examine(site, address, size, true);
}

MUZZ_GUARDED void __muzz_free(uint32_t site, const void *address) {
  if (!muzz_scheduling || !address || !is_point(site)) return;
  __muzz_site = site;
  muzz_point(MUZZ_OP_FREE, address);
}

static bool tracking_order(void) {
#ifdef MUZZ_TSAN
  return true;
#else
  return muzz_flags & MUZZ_RUN_CHECK;
#endif
}

static struct muzz_fences *own_fences(void) {
  if (!muzz_current->fences) muzz_current->fences = muzz_allocate(sizeof(struct muzz_fences));
  return muzz_current->fences;
}

static void remember_relaxed_read(struct muzz_fences *fences, const void *address) {
  for (uint32_t i = 0; i < RELAXED_READS; i++)
    if (fences->reads[i] == address) return;
  const void **slot = &fences->reads[fences->read_count++ % RELAXED_READS];
  if (*slot) muzz_acquire(*slot);
  *slot = address;
}

/* ThreadSanitizer gets every edge from us as well, because it does not see atomics in assembly. */
static void order_read(const void *address, uint32_t flags) {
  if (muzz_delayed_futures && flags & MUZZ_ATOMIC_ACQUIRES) muzz_acquire(muzz_delayed_futures);
  if (flags & MUZZ_ATOMIC_ACQUIRES)
    muzz_acquire(address);
  else
    remember_relaxed_read(own_fences(), address);
}

static void order_write(const void *address, uint32_t flags) {
  if (flags & MUZZ_ATOMIC_RELEASES || own_fences()->released) muzz_release(address);
}

void __muzz_atomic(uint32_t site, const void *address, uint32_t size, uint32_t flags) {
  if (!muzz_scheduling) return;
  bool writes = flags & MUZZ_ATOMIC_WRITES;
  point(!writes                     ? MUZZ_OP_ATOMIC_READ
        : flags & MUZZ_ATOMIC_READS ? MUZZ_OP_ATOMIC_UPDATE
                                    : MUZZ_OP_ATOMIC_WRITE,
        site, address, size);
  if (tracking_order() && flags & MUZZ_ATOMIC_READS) order_read(address, flags);
  watch(site, address, size, writes, true);
  if (tracking_order() && writes) order_write(address, flags);
}

void __muzz_fence(uint32_t site, uint32_t flags) {
  (void)site;
  if (!muzz_scheduling || !tracking_order()) return;
  struct muzz_fences *fences = own_fences();
  fences->released |= (flags & MUZZ_ATOMIC_RELEASES) != 0;
  for (uint32_t i = 0; flags & MUZZ_ATOMIC_ACQUIRES && i < RELAXED_READS; i++) {
    if (fences->reads[i]) muzz_acquire(fences->reads[i]);
    fences->reads[i] = NULL;
  }
}

void __muzz_pause(uint32_t site) {
  if (!muzz_scheduling) return;
  __muzz_site = site;
  muzz_yield();
}

/* ThreadSanitizer remembers four accesses to a word, and which one a fifth displaces depends on how
 * many events the thread has had. Under a deterministic schedule it would miss the same races every
 * time, so the run's entropy shifts that count. */
void muzz_vary_shadow(void) {
#ifdef MUZZ_TSAN
  uint64_t events = muzz_mix(muzz_run->plan.entropy, muzz_current->key) % 4;
  while (events--) __tsan_write1(muzz_allocate(1));
#endif
}

void muzz_touch(const void *object, bool writes) {
#if defined(MUZZ_ASAN)
  (void)writes;
  __asan_load1(object);
#elif defined(MUZZ_TSAN)
  /* The caller's frame tells the user's use of a lock from a library's use of its own. */
  __tsan_func_entry(muzz_current->caller);
  (writes ? __tsan_write1 : __tsan_read1)(object);
  __tsan_func_exit();
#elif defined(MUZZ_FAST)
  muzz_check_range(object, 1, writes);
  if (muzz_flags & MUZZ_RUN_CHECK)
    muzz_check_access(__muzz_site, (uintptr_t)object, 1, writes, !writes);
#else
  (void)object, (void)writes;
#endif
}
