/* What the replacements for the synchronisation calls share.
 *
 * Each keeps its state in the object itself, where glibc would. So the real init functions and the
 * static initialisers serve as they are, and a forked child can go on with glibc's own calls. */
#pragma once
#include "core.h"
#include "detect/lock_order.h"
#include "detect/races/races.h"
#include "explore/explore.h"
#include "os/os.h"
#include "scheduler/sets.h"

#include <errno.h>

/* Begins a replacement: hands the call on unless our scheduler is in charge. */
#define PASS_ON(name, ...)                                                                         \
  if (muzz_unlikely(!muzz_scheduling)) return REAL(name)(__VA_ARGS__);                             \
  NOTE_CALLER()
#ifdef MUZZ_TSAN
#define NOTE_CALLER() (muzz_current->caller = __builtin_return_address(0))
#else
#define NOTE_CALLER() (void)0
#endif

/* The same for a call on an object, which is also handed on if the object is in shared memory. */
#define PASS_ON_SHARED(op, name, object, ...)                                                      \
  PASS_ON(name, object, ##__VA_ARGS__);                                                            \
  if (muzz_unlikely(muzz_os_is_shared(object))) return SHARED(op, name, object, ##__VA_ARGS__)
#define SHARED(op, name, object, ...)                                                              \
  (muzz_begin_shared(op, object), muzz_end_shared(op, object, REAL(name)(object, ##__VA_ARGS__)))

/* Deadlines that no clock gives. */
#define MUZZ_AT_ONCE INT64_MIN        /* a try form */
#define MUZZ_BAD_TIME (INT64_MIN + 1) /* an error, but only if the call has to wait */

#pragma GCC visibility push(hidden)

/* Scheduling points name a thread by its number. */
static inline void *as_object(const struct muzz_thread *thread) {
  return (void *)(uintptr_t)thread->number;
}

static inline int64_t muzz_deadline(clockid_t clock, const struct timespec *time) {
  if (time->tv_nsec < 0 || time->tv_nsec >= 1000000000) return MUZZ_BAD_TIME;
  return muzz_os_deadline(clock, time);
}

/* Waits once for a chance to try again. Returns the error that ends the call, or 0. */
static inline int muzz_await(enum muzz_op op, const void *object, int64_t deadline) {
  if (deadline == MUZZ_AT_ONCE) {
    muzz_observe(object, 0);
    return EBUSY;
  }
  if (deadline == MUZZ_BAD_TIME) return EINVAL;
  return muzz_block(op, object, deadline, true) == MUZZ_TIMED_OUT ? ETIMEDOUT : 0;
}

/* takings.c */
void muzz_record_taking(const void *lock);
void muzz_record_unlock(const void *lock);

static inline __attribute__((always_inline)) void
muzz_note_locked(const void *lock, uint32_t *serial, enum muzz_op op) {
  struct muzz_thread *self = muzz_current;
  if (muzz_unlikely(muzz_flags & (MUZZ_RUN_LOCK_ORDER | MUZZ_RUN_RECORD))) {
    if (muzz_flags & MUZZ_RUN_LOCK_ORDER) muzz_note_acquisition(lock, serial, op);
    if (muzz_flags & MUZZ_RUN_RECORD) muzz_record_taking(lock);
  }
  MUZZ_EXPLORE(lock(lock, op));
  if (self->locks_held++ && muzz_flags & MUZZ_RUN_CHECK && muzz_thread_count > 1)
    muzz_note_pair(MUZZ_PAIR_NESTED, self->lock_site, __muzz_site);
  self->lock_site = __muzz_site;
}

static inline void muzz_note_unlocked(const void *lock) {
  if (muzz_unlikely(muzz_flags & (MUZZ_RUN_LOCK_ORDER | MUZZ_RUN_RECORD))) {
    if (muzz_flags & MUZZ_RUN_LOCK_ORDER) muzz_note_release(lock);
    if (muzz_flags & MUZZ_RUN_RECORD) muzz_record_unlock(lock);
  }
  MUZZ_EXPLORE(unlock(lock));
  muzz_current->locks_held -= muzz_current->locks_held > 0;
}

/* mutex.c, for condition waits. The first returns how deeply the mutex was locked, or -errno. */
int muzz_give_up_mutex(pthread_mutex_t *mutex);
int muzz_regain_mutex(pthread_mutex_t *mutex, int depth);
void muzz_queue_for_mutex(struct muzz_thread *thread);
/* The current thread is ending with locks held, and some may be robust. */
void muzz_abandon_mutexes(void);

/* shared.c */
void muzz_begin_shared(enum muzz_op op, const void *object);
/* Takes the result of glibc's call, and returns it. */
int muzz_end_shared(enum muzz_op op, const void *object, int result);
void muzz_find_robust_list(void);
void muzz_abandon_shared_mutexes(void);

#pragma GCC visibility pop
