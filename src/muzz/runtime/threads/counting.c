/* Barriers and semaphores. */
#include "sync.h"

#include <limits.h>
#include <semaphore.h>

struct __attribute__((may_alias)) barrier {
  unsigned arrived, round, count;
};

int pthread_barrier_wait(pthread_barrier_t *object) {
  PASS_ON_SHARED(MUZZ_OP_BARRIER, pthread_barrier_wait, object);
  struct barrier *barrier = (struct barrier *)object;
  struct muzz_thread *self = muzz_current;
  muzz_point(MUZZ_OP_BARRIER, barrier);
  muzz_touch(barrier, false);
  muzz_release(barrier);
  if (++barrier->arrived < barrier->count) {
    /* A woken thread leaves the barrier alone, as another may have destroyed it by then. */
    unsigned round = barrier->round;
    while (muzz_block(MUZZ_OP_BARRIER, barrier, MUZZ_NEVER, true) == MUZZ_INTERRUPTED)
      if (barrier->round != round) return muzz_acquire(barrier), 0;
    muzz_acquire(&self->wake);
    return 0;
  }
  barrier->arrived = 0;
  barrier->round++;
  muzz_acquire(barrier);
  MUZZ_EACH_WAITER (thread, barrier) muzz_release(&thread->wake);
  muzz_wake_all(MUZZ_OP_BARRIER, barrier);
  return PTHREAD_BARRIER_SERIAL_THREAD;
}

int pthread_barrier_destroy(pthread_barrier_t *object) {
  PASS_ON_SHARED(MUZZ_OP_DESTROY, pthread_barrier_destroy, object);
  struct barrier *barrier = (struct barrier *)object;
  muzz_point(MUZZ_OP_DESTROY, barrier);
  muzz_touch(barrier, !barrier->arrived);
  if (barrier->arrived) muzz_misused(MUZZ_MISUSE_DESTROY_AWAITED, barrier);
  return barrier->arrived ? EBUSY : 0;
}

/* A semaphore's first word is its value. */
typedef unsigned __attribute__((may_alias)) value_t;

static int fail_with(int error) {
  errno = error == EBUSY ? EAGAIN : error;
  return -1;
}

static int decrement(sem_t *semaphore, int64_t deadline) {
  value_t *value = (value_t *)semaphore;
  if (deadline == MUZZ_BAD_TIME) return fail_with(EINVAL);
  muzz_point(MUZZ_OP_SEMAPHORE_WAIT, semaphore);
  for (;;) {
    if (deadline != MUZZ_AT_ONCE) muzz_test_cancel();
    muzz_touch(semaphore, false);
    if (*value) break;
    muzz_os_interrupted(true);
    int error = muzz_await(MUZZ_OP_SEMAPHORE_WAIT, semaphore, deadline);
    if (!error && !*value && muzz_os_interrupted(deadline == MUZZ_NEVER)) error = EINTR;
    if (error) return fail_with(error);
  }
  --*value;
  muzz_acquire(semaphore);
  return 0;
}

int sem_wait(sem_t *semaphore) {
  PASS_ON_SHARED(MUZZ_OP_SEMAPHORE_WAIT, sem_wait, semaphore);
  return decrement(semaphore, MUZZ_NEVER);
}

int sem_trywait(sem_t *semaphore) {
  PASS_ON_SHARED(MUZZ_OP_SEMAPHORE_WAIT, sem_trywait, semaphore);
  return decrement(semaphore, MUZZ_AT_ONCE);
}

int sem_timedwait(sem_t *semaphore, const struct timespec *time) {
  PASS_ON_SHARED(MUZZ_OP_SEMAPHORE_WAIT, sem_timedwait, semaphore, time);
  return decrement(semaphore, muzz_deadline(CLOCK_REALTIME, time));
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time) {
  PASS_ON_SHARED(MUZZ_OP_SEMAPHORE_WAIT, sem_clockwait, semaphore, clock, time);
  return decrement(semaphore, muzz_deadline(clock, time));
}

int sem_post(sem_t *semaphore) {
  PASS_ON_SHARED(MUZZ_OP_SEMAPHORE_POST, sem_post, semaphore);
  value_t *value = (value_t *)semaphore;
  muzz_point(MUZZ_OP_SEMAPHORE_POST, semaphore);
  muzz_touch(semaphore, false);
  if (*value == SEM_VALUE_MAX) return fail_with(EOVERFLOW);
  muzz_release(semaphore);
  ++*value;
  muzz_wake_all(MUZZ_OP_SEMAPHORE_WAIT, semaphore);
  return 0;
}

int sem_getvalue(sem_t *semaphore, int *result) {
  PASS_ON(sem_getvalue, semaphore, result);
  muzz_point(MUZZ_OP_ATOMIC_READ, semaphore);
  muzz_touch(semaphore, false);
  muzz_acquire(semaphore);
  *result = (int)*(value_t *)semaphore;
  muzz_observe(semaphore, *result);
  return 0;
}

int sem_destroy(sem_t *semaphore) {
  PASS_ON(sem_destroy, semaphore);
  muzz_point(MUZZ_OP_DESTROY, semaphore);
  MUZZ_EACH_WAITER (thread, semaphore)
    return muzz_misused(MUZZ_MISUSE_DESTROY_AWAITED, semaphore), 0;
  muzz_touch(semaphore, true);
  return 0;
}
