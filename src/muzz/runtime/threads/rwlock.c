/* Reader-writer locks. As in glibc, readers are preferred unless the lock's kind says otherwise. */
#include "sync.h"

struct __attribute__((may_alias)) rwlock {
  unsigned readers;
  unsigned waiting_writers;
  int writer;      /* the thread's number, plus one */
  int last_reader; /* likewise, to name someone in a deadlock */
  /* Readers acquire only the lock itself. What they release goes here, for the next writer. */
  int read_order;
  uint32_t serial;
};

static bool prefers_writers(const pthread_rwlock_t *lock) {
  return lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP;
}

static int lock_for(enum muzz_op op, pthread_rwlock_t *object, int64_t deadline) {
  struct rwlock *lock = (struct rwlock *)object;
  int own_mark = (int)muzz_current->number + 1;
  bool writes = op == MUZZ_OP_WRITE_LOCK;
  if (deadline == MUZZ_BAD_TIME) return EINVAL;
  muzz_point(op, lock);
  if (lock->writer == own_mark && deadline != MUZZ_AT_ONCE) return EDEADLK;
  for (;;) {
    muzz_touch(lock, false);
    bool readers_in_the_way =
        writes ? lock->readers : prefers_writers(object) && lock->waiting_writers;
    if (!lock->writer && !readers_in_the_way) break;
    muzz_current->argument = lock->writer ? lock->writer : lock->last_reader;
    lock->waiting_writers += writes;
    int error = muzz_await(op, lock, deadline);
    lock->waiting_writers -= writes;
    if (error == ETIMEDOUT) muzz_wake_all(MUZZ_OP_READ_LOCK, lock);
    if (error) return error;
  }
  muzz_acquire(lock);
  if (writes) {
    muzz_acquire(&lock->read_order);
    lock->writer = own_mark;
  } else {
    lock->readers++;
    lock->last_reader = own_mark;
  }
  muzz_note_locked(lock, &lock->serial, deadline == MUZZ_NEVER ? op : MUZZ_OP_TRY_LOCK);
  return 0;
}

#define DEFINE_LOCKS(side, op)                                                                     \
  int pthread_rwlock_##side##lock(pthread_rwlock_t *lock) {                                        \
    PASS_ON_SHARED(op, pthread_rwlock_##side##lock, lock);                                         \
    return lock_for(op, lock, MUZZ_NEVER);                                                         \
  }                                                                                                \
  int pthread_rwlock_try##side##lock(pthread_rwlock_t *lock) {                                     \
    PASS_ON_SHARED(op, pthread_rwlock_try##side##lock, lock);                                      \
    return lock_for(op, lock, MUZZ_AT_ONCE);                                                       \
  }                                                                                                \
  int pthread_rwlock_timed##side##lock(pthread_rwlock_t *lock, const struct timespec *time) {      \
    PASS_ON_SHARED(op, pthread_rwlock_timed##side##lock, lock, time);                              \
    return lock_for(op, lock, muzz_deadline(CLOCK_REALTIME, time));                                \
  }                                                                                                \
  int pthread_rwlock_clock##side##lock(pthread_rwlock_t *lock, clockid_t clock,                    \
                                       const struct timespec *time) {                              \
    PASS_ON_SHARED(op, pthread_rwlock_clock##side##lock, lock, clock, time);                       \
    return lock_for(op, lock, muzz_deadline(clock, time));                                         \
  }
DEFINE_LOCKS(rd, MUZZ_OP_READ_LOCK)
DEFINE_LOCKS(wr, MUZZ_OP_WRITE_LOCK)

int pthread_rwlock_unlock(pthread_rwlock_t *object) {
  PASS_ON_SHARED(MUZZ_OP_UNLOCK, pthread_rwlock_unlock, object);
  struct rwlock *lock = (struct rwlock *)object;
  muzz_point(MUZZ_OP_UNLOCK, lock);
  muzz_touch(lock, false);
  if (lock->writer) {
    if (lock->writer != (int)muzz_current->number + 1)
      muzz_misused(MUZZ_MISUSE_UNLOCK_FOREIGN, lock);
    muzz_release(lock);
    lock->writer = 0;
  } else if (lock->readers) {
    muzz_release(&lock->read_order);
    lock->readers--;
  } else {
    muzz_misused(MUZZ_MISUSE_UNLOCK_UNLOCKED, lock);
  }
  muzz_note_unlocked(lock);
  if (lock->readers) return 0;
  lock->last_reader = 0;
  muzz_wake_all(MUZZ_OP_WRITE_LOCK, lock);
  muzz_wake_all(MUZZ_OP_READ_LOCK, lock);
  return 0;
}

int pthread_rwlock_destroy(pthread_rwlock_t *object) {
  PASS_ON_SHARED(MUZZ_OP_DESTROY, pthread_rwlock_destroy, object);
  struct rwlock *lock = (struct rwlock *)object;
  muzz_point(MUZZ_OP_DESTROY, lock);
  bool locked = lock->writer || lock->readers;
  muzz_touch(lock, !locked);
  if (locked) muzz_misused(MUZZ_MISUSE_DESTROY_LOCKED, lock);
  return 0;
}
