/* Mutexes of every kind, and spin locks. */
#include "sync.h"

enum { TYPE_MASK = 3, ROBUST = 16, DESTROYED = -1 };

/* This is glibc's layout. Our fields from `site` on take the place of its list of robust mutexes.
 */
struct __attribute__((may_alias)) mutex {
  int locked;
  unsigned depth;
  int owner; /* the thread's number, plus one */
  unsigned users;
  int kind;
  int spins;
  uint32_t site;
  bool contended;
  bool inconsistent;  /* it is robust, and its holder has taken it from a thread that ended */
  bool unrecoverable; /* it was unlocked in that state */
  uint32_t serial;
};

/* Orders the end of a thread that holds a robust mutex before what the next holder does. */
static char abandoned;

static int own_mark(void) { return (int)muzz_current->number + 1; }

static int type_of(const struct mutex *mutex) { return mutex->kind & TYPE_MASK; }

static bool is_abandoned(const struct mutex *mutex) {
  if (!(mutex->kind & ROBUST)) return false;
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if ((int)muzz_live[i]->number + 1 == mutex->owner) return false;
  return true;
}

static inline __attribute__((always_inline)) bool check_usable(const struct mutex *mutex) {
  muzz_touch(mutex, false);
  if (mutex->kind == DESTROYED) muzz_misused(MUZZ_MISUSE_USE_DESTROYED, mutex);
  return mutex->kind != DESTROYED;
}

static inline __attribute__((always_inline)) void claim(struct mutex *mutex, enum muzz_op op) {
  mutex->locked = 1;
  mutex->depth = 1;
  mutex->owner = own_mark();
  mutex->site = __muzz_site;
  muzz_suspend_contenders(mutex, &mutex->contended);
  muzz_note_locked(mutex, &mutex->serial, op);
}

__attribute__((noinline)) static int wait_and_take(struct mutex *mutex, enum muzz_op op,
                                                   int64_t deadline) {
  int status = 0;
  for (;;) {
    if (!check_usable(mutex)) return EINVAL;
    if (mutex->unrecoverable) return ENOTRECOVERABLE;
    if (!mutex->locked) break;
    if (is_abandoned(mutex)) {
      muzz_acquire(&abandoned);
      mutex->inconsistent = true;
      status = EOWNERDEAD;
      break;
    }
    mutex->contended = true;
    int error = muzz_await(op, mutex, deadline);
    if (error) return error;
  }
  muzz_acquire(mutex);
  claim(mutex, op);
  return status;
}

static inline __attribute__((always_inline)) int take(struct mutex *mutex, enum muzz_op op,
                                                      int64_t deadline) {
  if (mutex->locked || mutex->unrecoverable || !muzz_retake_mutex(mutex))
    return wait_and_take(mutex, op, deadline);
  if (!check_usable(mutex)) return EINVAL;
  claim(mutex, op);
  return 0;
}

void muzz_abandon_mutexes(void) {
  muzz_release(&abandoned);
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->op == MUZZ_OP_LOCK || muzz_live[i]->op == MUZZ_OP_TRY_LOCK)
      muzz_wake(muzz_live[i], MUZZ_WOKEN);
}

static inline __attribute__((always_inline)) int lock(pthread_mutex_t *object, int64_t deadline) {
  struct mutex *mutex = (struct mutex *)object;
  enum muzz_op op = deadline == MUZZ_NEVER ? MUZZ_OP_LOCK : MUZZ_OP_TRY_LOCK;
  if (mutex->locked && mutex->owner == own_mark()) {
    if (type_of(mutex) == PTHREAD_MUTEX_RECURSIVE) return mutex->depth++, 0;
    if (type_of(mutex) == PTHREAD_MUTEX_ERRORCHECK &&
        (deadline != MUZZ_AT_ONCE || mutex->kind & ROBUST))
      return EDEADLK;
  }
  if (!mutex->locked || op != MUZZ_OP_LOCK) muzz_plain_point(op, mutex);
  return take(mutex, op, deadline);
}

static inline __attribute__((always_inline)) void release(struct mutex *mutex) {
  if (muzz_likely(mutex->owner == own_mark()))
    muzz_release_mutex(mutex);
  else
    muzz_order_release(mutex);
  if (muzz_unlikely(__muzz_has_history)) muzz_weak_release(mutex);
  muzz_note_unlocked(mutex);
  mutex->locked = mutex->owner = 0;
  mutex->depth = mutex->site = 0;
  mutex->unrecoverable = mutex->inconsistent;
  if (!mutex->contended) return;
  mutex->contended = false;
  muzz_wake_contenders(mutex);
}

/* For these kinds, unlocking what one does not hold is a defined error. */
static bool checks_owner(const struct mutex *mutex) {
  return type_of(mutex) == PTHREAD_MUTEX_RECURSIVE || type_of(mutex) == PTHREAD_MUTEX_ERRORCHECK ||
         mutex->kind & ROBUST;
}

int pthread_mutex_lock(pthread_mutex_t *mutex) {
  PASS_ON_SHARED(MUZZ_OP_LOCK, pthread_mutex_lock, mutex);
  return lock(mutex, MUZZ_NEVER);
}

int pthread_mutex_trylock(pthread_mutex_t *mutex) {
  PASS_ON_SHARED(MUZZ_OP_TRY_LOCK, pthread_mutex_trylock, mutex);
  return lock(mutex, MUZZ_AT_ONCE);
}

int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time) {
  PASS_ON_SHARED(MUZZ_OP_TRY_LOCK, pthread_mutex_timedlock, mutex, time);
  return lock(mutex, muzz_deadline(CLOCK_REALTIME, time));
}

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *time) {
  PASS_ON_SHARED(MUZZ_OP_TRY_LOCK, pthread_mutex_clocklock, mutex, clock, time);
  return lock(mutex, muzz_deadline(clock, time));
}

int pthread_mutex_unlock(pthread_mutex_t *object) {
  PASS_ON_SHARED(MUZZ_OP_UNLOCK, pthread_mutex_unlock, object);
  struct mutex *mutex = (struct mutex *)object;
  if (mutex->owner == own_mark() && mutex->depth > 1)
    return mutex->depth--, mutex->inconsistent ? ENOTRECOVERABLE : 0;
  muzz_plain_point(MUZZ_OP_UNLOCK, mutex);
  if (!check_usable(mutex)) return EINVAL;
  if (mutex->owner != own_mark()) {
    if (checks_owner(mutex)) return EPERM;
    muzz_misused(mutex->locked ? MUZZ_MISUSE_UNLOCK_FOREIGN : MUZZ_MISUSE_UNLOCK_UNLOCKED, mutex);
  }
  release(mutex);
  return 0;
}

int pthread_mutex_consistent(pthread_mutex_t *object) {
  PASS_ON_SHARED(MUZZ_OP_READ, pthread_mutex_consistent, object);
  struct mutex *mutex = (struct mutex *)object;
  if (!mutex->inconsistent || mutex->unrecoverable) return EINVAL;
  mutex->inconsistent = false;
  return 0;
}

int pthread_mutex_destroy(pthread_mutex_t *object) {
  PASS_ON_SHARED(MUZZ_OP_DESTROY, pthread_mutex_destroy, object);
  struct mutex *mutex = (struct mutex *)object;
  muzz_point(MUZZ_OP_DESTROY, mutex);
  if (mutex->locked && mutex->kind != DESTROYED && !is_abandoned(mutex)) {
    muzz_touch(mutex, false);
    muzz_misused(MUZZ_MISUSE_DESTROY_LOCKED, mutex);
    return EBUSY;
  }
  muzz_touch(mutex, true);
  mutex->kind = DESTROYED;
  return 0;
}

int muzz_give_up_mutex(pthread_mutex_t *object) {
  struct mutex *mutex = (struct mutex *)object;
  /* glibc's unlock is no step here, as nothing may come between it and the wait. */
  if (muzz_os_is_shared(object))
    return muzz_release(object), -REAL(pthread_mutex_unlock)(object) ?: 1;
  if (!check_usable(mutex)) return -EINVAL;
  if (mutex->owner != own_mark()) {
    if (checks_owner(mutex)) return -EPERM;
    muzz_misused(MUZZ_MISUSE_WAIT_UNLOCKED, mutex);
  }
  /* Like glibc, give up only one level of a recursive mutex. */
  int depth = mutex->depth ? (int)mutex->depth : 1;
  if (depth == 1) release(mutex);
  return depth;
}

/* A signalled waiter now waits for its mutex, and needs no step of its own in between. */
void muzz_queue_for_mutex(struct muzz_thread *thread) {
  struct mutex *mutex = thread->mutex;
  muzz_progress();
  MUZZ_EXPLORE(signalled(thread));
  thread->op = MUZZ_OP_LOCK;
  muzz_make_wait(thread, mutex);
  thread->deadline = MUZZ_NEVER;
  thread->mutex = NULL;
  if (!muzz_os_is_shared(mutex) && mutex->locked && mutex->owner != (int)thread->number + 1)
    mutex->contended = true;
  else
    muzz_wake(thread, MUZZ_WOKEN);
}

int muzz_regain_mutex(pthread_mutex_t *object, int depth) {
  struct mutex *mutex = (struct mutex *)object;
  if (muzz_os_is_shared(object)) return SHARED(MUZZ_OP_LOCK, pthread_mutex_lock, object);
  if (depth > 1) return 0;
  if (muzz_current->op != MUZZ_OP_LOCK && !mutex->locked) muzz_point(MUZZ_OP_LOCK, mutex);
  return take(mutex, MUZZ_OP_LOCK, MUZZ_NEVER);
}

/* A spin lock is 1 when free. While it is held we keep the negated number of its owner there. */
static int lock_spinning(pthread_spinlock_t *lock, int64_t deadline) {
  const void *object = (const void *)lock;
  while (muzz_os_is_shared(object)) {
    muzz_begin_shared(MUZZ_OP_TRY_LOCK, object);
    int error = muzz_end_shared(MUZZ_OP_TRY_LOCK, object, REAL(pthread_spin_trylock)(lock));
    if (!error || deadline == MUZZ_AT_ONCE) return error;
  }
  muzz_point(deadline == MUZZ_NEVER ? MUZZ_OP_WRITE_LOCK : MUZZ_OP_TRY_LOCK, object);
  for (muzz_touch(object, false); *lock <= 0; muzz_touch(object, false)) {
    muzz_current->argument = 1 - *lock;
    int error = muzz_await(MUZZ_OP_WRITE_LOCK, object, deadline);
    if (error) return error;
  }
  *lock = -(int)muzz_current->number;
  muzz_acquire(object);
  muzz_note_locked(object, NULL, deadline == MUZZ_NEVER ? MUZZ_OP_WRITE_LOCK : MUZZ_OP_TRY_LOCK);
  return 0;
}

int pthread_spin_lock(pthread_spinlock_t *lock) {
  PASS_ON(pthread_spin_lock, lock);
  return lock_spinning(lock, MUZZ_NEVER);
}

int pthread_spin_trylock(pthread_spinlock_t *lock) {
  PASS_ON(pthread_spin_trylock, lock);
  return lock_spinning(lock, MUZZ_AT_ONCE);
}

int pthread_spin_unlock(pthread_spinlock_t *lock) {
  PASS_ON(pthread_spin_unlock, lock);
  const void *object = (const void *)lock;
  muzz_point(MUZZ_OP_UNLOCK, object);
  muzz_touch(object, false);
  if (*lock != -(int)muzz_current->number && !muzz_os_is_shared(object))
    muzz_misused(*lock > 0 ? MUZZ_MISUSE_UNLOCK_UNLOCKED : MUZZ_MISUSE_UNLOCK_FOREIGN, object);
  muzz_release(object);
  muzz_note_unlocked(object);
  *lock = 1;
  muzz_wake_all(MUZZ_OP_WRITE_LOCK, object);
  return 0;
}

void muzz_find_holder(const struct muzz_thread *thread, struct muzz_survivor *survivor) {
  if (thread->op == MUZZ_OP_LOCK || thread->op == MUZZ_OP_TRY_LOCK) {
    const struct mutex *mutex = thread->object;
    survivor->holder = mutex->owner - 1;
    survivor->holder_site = mutex->site;
  } else if (thread->op == MUZZ_OP_JOIN) {
    survivor->holder = (int32_t)(uintptr_t)thread->object;
  } else if (thread->op == MUZZ_OP_READ_LOCK || thread->op == MUZZ_OP_WRITE_LOCK ||
             thread->op == MUZZ_OP_ONCE) {
    survivor->holder = (int32_t)thread->argument - 1;
  }
}
