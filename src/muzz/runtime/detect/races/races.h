/* The race detector, as the rest of the runtime sees it.
 *
 * Vector clocks (clocks.c) and a shadow of memory (cells.h) find every pair of accesses that the
 * synchronisation which we see leaves unordered. Such a pair is only a suspect, because a prebuilt
 * library may order it in ways that we cannot see. It becomes a race once a run has witnessed it
 * (witness.c). The other variants have no detector: others.c tells ThreadSanitizer of the order. */
#pragma once
#include "core.h"

/* The detector's own memory, which the reset between runs leaves alone. The test for a sweep
 * reads a little before the cells. */
#define MUZZ_RACES_START (MUZZ_CELLS(false) - MUZZ_PAGE)
#define MUZZ_RACES_BYTES (MUZZ_OWN_END - MUZZ_RACES_START)

#pragma GCC visibility push(hidden)

void muzz_prepare_races(void);
void muzz_begin_races(void);
void muzz_end_races(void);
/* How much memory the detector has in use. */
uint64_t muzz_race_bytes(void);
/* The run has to be made again to tell whether it has a race: see cells.h. */
bool muzz_is_in_doubt(void);

/* The current thread has created `child`, begins, ends, has joined `thread`, or hands over. */
void muzz_order_creation(struct muzz_thread *child);
void muzz_order_start(void);
void muzz_order_end(void);
void muzz_order_join(struct muzz_thread *thread);
void muzz_order_switch(const struct muzz_thread *next);

/* An atomic operation and a fence, with their muzz_atomic_flags. */
void muzz_race_atomic(uint32_t site, const void *address, uint32_t size, uint32_t flags);
void muzz_race_fence(uint32_t flags);
/* The current thread uses a lock or the like, or with `destroys` ends its life. */
void muzz_race_touch(const void *object, bool destroys);
/* As muzz_order_release, for a mutex that the current thread holds. */
void muzz_release_mutex(const void *mutex);
/* The current thread is about to take a free mutex. If releasing it is the last thing that any
 * thread did, this undoes that release, and returns true: there is nothing to acquire. */
bool muzz_retake_mutex(const void *mutex);
/* A function of libc, or the kernel, accesses this range. Another thread may go first. */
void muzz_race_any_range(const void *start, size_t size, bool writes);
static inline void muzz_race_range(const void *start, size_t size, bool writes) {
  if (muzz_scheduling && (__muzz_watching || __muzz_range_site))
    muzz_race_any_range(start, size, writes);
}
/* The current thread has allocated a block. */
void muzz_race_allocation(const void *start, size_t size);
/* The current thread frees a block, which conflicts with every access to it. */
void muzz_race_free(const void *start, size_t size);
/* The memory now holds other objects than before, so what was done to it no longer matters. */
void muzz_race_forget(const void *start, size_t size);
/* Begins (1) or ends (-1) a stretch of the current thread in which accesses are not checked. */
void muzz_race_ignore(int change);
/* The program says that races on this memory are intended. */
void muzz_race_allow(const void *start, size_t size);

/* In a run with MUZZ_RUN_HOLD, the thread that goes next in place of the scheduler's choice. */
struct muzz_thread *muzz_hold(struct muzz_thread *chosen);
/* The next step at which that can be another thread than the current one. */
uint32_t muzz_hold_step(void);
/* The access that `thread` stands before has been seen to race, so it need not be held longer. */
void muzz_end_hold(const struct muzz_thread *thread);

/* Debuggers break on this. */
__attribute__((visibility("default"))) void muzz_on_race(void);

#pragma GCC visibility pop
