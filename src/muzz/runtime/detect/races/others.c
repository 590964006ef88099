/* The variants that lack our race detector. ThreadSanitizer is told of all the order that we know,
 * because it sees neither our threading calls nor atomics in assembly. */
#ifndef MUZZ_FAST
#include "core.h"
#include "races.h"

#pragma clang diagnostic ignored "-Wunused-parameter"

uint32_t __muzz_watching;
uint8_t __muzz_unseen;

void muzz_prepare_races(void) {}
void muzz_begin_races(void) {}
void muzz_end_races(void) {}
uint64_t muzz_race_bytes(void) { return 0; }
bool muzz_is_in_doubt(void) { return false; }
void muzz_order_switch(const struct muzz_thread *next) {}
void muzz_race_forget(const void *start, size_t size) {}
void muzz_race_ignore(int change) {}
void muzz_race_allow(const void *start, size_t size) {}

void muzz_release_mutex(const void *mutex) { muzz_order_release(mutex); }
bool muzz_retake_mutex(const void *mutex) { return false; }

void muzz_order_creation(struct muzz_thread *child) { muzz_order_release(&child->routine); }
void muzz_order_end(void) { muzz_order_release(&muzz_current->value); }
void muzz_order_join(struct muzz_thread *thread) { muzz_order_acquire(&thread->value); }

#ifdef MUZZ_TSAN
void __tsan_acquire(const void *address);
void __tsan_release(const void *address);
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

void muzz_order_acquire(const void *object) { __tsan_acquire(object); }
void muzz_order_release(const void *object) { __tsan_release(object); }

/* ThreadSanitizer remembers four accesses to a word, and which one a fifth displaces depends on how
 * many events the thread has had. Under a deterministic schedule it would miss the same races every
 * time, so the run's entropy shifts that count. */
void muzz_order_start(void) {
  muzz_order_acquire(&muzz_current->routine);
  uint64_t events = muzz_mix(muzz_run->plan.entropy, muzz_current->key) % 4;
  while (events--) __tsan_write1(muzz_allocate(1));
}

static struct muzz_fences *own_fences(void) {
  if (!muzz_current->fences) muzz_current->fences = muzz_allocate(sizeof(struct muzz_fences));
  return muzz_current->fences;
}

static void remember_relaxed_read(struct muzz_fences *fences, const void *address) {
  for (uint32_t i = 0; i < RELAXED_READS; i++)
    if (fences->reads[i] == address) return;
  const void **slot = &fences->reads[fences->read_count++ % RELAXED_READS];
  if (*slot) muzz_order_acquire(*slot);
  *slot = address;
}

void muzz_race_atomic(uint32_t site, const void *address, uint32_t size, uint32_t flags) {
  if (flags & MUZZ_ATOMIC_READS && flags & MUZZ_ATOMIC_ACQUIRES) {
    if (muzz_delayed_futures) muzz_order_acquire(muzz_delayed_futures);
    muzz_order_acquire(address);
  } else if (flags & MUZZ_ATOMIC_READS) {
    remember_relaxed_read(own_fences(), address);
  }
  if (flags & MUZZ_ATOMIC_WRITES && (flags & MUZZ_ATOMIC_RELEASES || own_fences()->released))
    muzz_order_release(address);
}

void muzz_race_fence(uint32_t flags) {
  struct muzz_fences *fences = own_fences();
  fences->released |= (flags & MUZZ_ATOMIC_RELEASES) != 0;
  for (uint32_t i = 0; flags & MUZZ_ATOMIC_ACQUIRES && i < RELAXED_READS; i++) {
    if (fences->reads[i]) muzz_order_acquire(fences->reads[i]);
    fences->reads[i] = NULL;
  }
}

void muzz_race_touch(const void *object, bool destroys) {
  /* The caller's frame tells the user's use of a lock from a library's use of its own. */
  __tsan_func_entry(muzz_current->caller);
  (destroys ? __tsan_write1 : __tsan_read1)(object);
  __tsan_func_exit();
}
#else
void muzz_order_acquire(const void *object) {}
void muzz_order_release(const void *object) {}
void muzz_order_start(void) {}
void muzz_race_atomic(uint32_t site, const void *address, uint32_t size, uint32_t flags) {}
void muzz_race_fence(uint32_t flags) {}
void muzz_race_touch(const void *object, bool destroys) {}
#endif
#endif
