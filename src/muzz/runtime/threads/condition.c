/* Condition variables. Their only state is the threads that wait on them. */
#include "sync.h"

enum { MONOTONIC_BIT = 2 }; /* where pthread_cond_init notes the clock */

static void check_same_mutex(const pthread_cond_t *condition, const pthread_mutex_t *mutex) {
  MUZZ_EACH_WAITER (thread, condition) {
    /* Each earlier waiter was compared in its turn, so one is enough. */
    if (thread->mutex != mutex) muzz_misused(MUZZ_MISUSE_WAIT_TWO_MUTEXES, condition);
    return;
  }
}

static int wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline) {
  struct muzz_thread *self = muzz_current;
  if (deadline == MUZZ_BAD_TIME) return EINVAL;
  muzz_point(MUZZ_OP_WAIT, condition);
  muzz_touch(condition, false);
  muzz_test_cancel();
  check_same_mutex(condition, mutex);
  int depth = muzz_give_up_mutex(mutex);
  if (depth < 0) return -depth;
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_TRACE) && depth == 1) muzz_record_release(mutex);
  bool timed_out = false, signalled = false;
  muzz_result->flags |= MUZZ_RESULT_WAITED;
  /* A spurious wake-up at once stands for one at any time, since the thread can then be delayed. */
  if (!muzz_decide(MUZZ_DECISION_SPURIOUS, 2)) {
    self->mutex = mutex;
    timed_out = muzz_block(MUZZ_OP_WAIT, condition, deadline, true) == MUZZ_TIMED_OUT;
    signalled = !self->mutex;
    /* However often it finds its condition unchanged, a thread that others wake does not spin. */
    if (signalled && !muzz_is_format_1()) self->spin_print = self->spins = 0;
    self->mutex = NULL;
  }
  int error = muzz_regain_mutex(mutex, depth);
  /* A cancelled waiter must not swallow a signal. */
  if (!signalled) muzz_test_cancel();
  return error ? error : timed_out ? ETIMEDOUT : 0;
}

/* Only then can a waiter be in another process. */
static bool are_shared(const pthread_cond_t *condition, const pthread_mutex_t *mutex) {
  return muzz_os_is_shared(condition) && muzz_os_is_shared(mutex);
}

#define SHARED_WAIT(name, condition, mutex, ...)                                                   \
  (muzz_point(MUZZ_OP_WAIT, condition), muzz_release(mutex),                                       \
   regained(mutex, REAL(name)(condition, mutex, ##__VA_ARGS__)))

static int regained(const pthread_mutex_t *mutex, int result) {
  muzz_acquire(mutex);
  return result;
}

int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) {
  PASS_ON(pthread_cond_wait, condition, mutex);
  if (are_shared(condition, mutex)) return SHARED_WAIT(pthread_cond_wait, condition, mutex);
  return wait_until(condition, mutex, MUZZ_NEVER);
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                           const struct timespec *time) {
  PASS_ON(pthread_cond_timedwait, condition, mutex, time);
  if (are_shared(condition, mutex))
    return SHARED_WAIT(pthread_cond_timedwait, condition, mutex, time);
  clockid_t clock = condition->__data.__wrefs & MONOTONIC_BIT ? CLOCK_MONOTONIC : CLOCK_REALTIME;
  return wait_until(condition, mutex, muzz_deadline(clock, time));
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *time) {
  PASS_ON(pthread_cond_clockwait, condition, mutex, clock, time);
  if (are_shared(condition, mutex))
    return SHARED_WAIT(pthread_cond_clockwait, condition, mutex, clock, time);
  return wait_until(condition, mutex, muzz_deadline(clock, time));
}

int pthread_cond_signal(pthread_cond_t *condition) {
  PASS_ON(pthread_cond_signal, condition);
  muzz_point(MUZZ_OP_SIGNAL, condition);
  muzz_touch(condition, false);
  struct muzz_thread *waiter = muzz_pick_waiter(MUZZ_OP_WAIT, condition);
  if (waiter) muzz_queue_for_mutex(waiter);
  return !waiter && muzz_os_is_shared(condition) ? REAL(pthread_cond_signal)(condition) : 0;
}

int pthread_cond_broadcast(pthread_cond_t *condition) {
  PASS_ON(pthread_cond_broadcast, condition);
  muzz_point(MUZZ_OP_BROADCAST, condition);
  muzz_touch(condition, false);
  MUZZ_EACH_WAITER (thread, condition)
    if (thread->op == MUZZ_OP_WAIT) muzz_queue_for_mutex(thread);
  return muzz_os_is_shared(condition) ? REAL(pthread_cond_broadcast)(condition) : 0;
}

int pthread_cond_destroy(pthread_cond_t *condition) {
  PASS_ON(pthread_cond_destroy, condition);
  muzz_point(MUZZ_OP_DESTROY, condition);
  MUZZ_EACH_WAITER (thread, condition) {
    if (thread->op != MUZZ_OP_WAIT) continue;
    muzz_misused(MUZZ_MISUSE_DESTROY_AWAITED, condition);
    return EBUSY;
  }
  muzz_touch(condition, true);
  return muzz_os_is_shared(condition) ? REAL(pthread_cond_destroy)(condition) : 0;
}
