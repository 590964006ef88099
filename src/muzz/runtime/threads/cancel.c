/* Cancellation. glibc never hears of a request: we act on it ourselves, by pthread_exit. */
#include "atomics/atomics.h"
#include "sync.h"

#include <unistd.h>

/* From instrument/untrapped.ld. */
extern const char __muzz_text_start[], __muzz_text_end[];

static bool is_due(void) {
  const struct muzz_thread *self = muzz_current;
  return muzz_unlikely(self->cancelled) && !self->cancel_disabled && !self->exiting;
}

void muzz_test_cancel(void) {
  if (is_due()) pthread_exit(PTHREAD_CANCELED);
}

/* The address of the system call that we are handling. */
static uintptr_t find_call_site(void) {
  struct muzz_stack stack;
  muzz_scheduling = false; /* the unwinder's own locks are no steps of the run */
  muzz_capture_stack(&stack, 0);
  muzz_scheduling = true;
  for (uint32_t i = 0; i < stack.depth; i++)
    if (stack.frames[i] - (uintptr_t)__muzz_text_start >
        (size_t)(__muzz_text_end - __muzz_text_start))
      return stack.frames[i];
  return 0;
}

/* A call's number does not tell whether it is a cancellation point: close is one, but not within
 * fclose or dlopen. So we ask glibc. Up to version 2.40, it makes cancellation asynchronous around
 * such a call. Since then it makes them all at one address, which a harmless call reveals. */
void muzz_test_cancel_in_call(void) {
  static uintptr_t cancellable_site;
  static bool probing;
  if (probing) cancellable_site = find_call_site();
  if (probing || !is_due()) return;
  int state, type, error = errno;
  REAL(pthread_setcancelstate)(PTHREAD_CANCEL_DISABLE, &state);
  REAL(pthread_setcanceltype)(PTHREAD_CANCEL_DEFERRED, &type);
  REAL(pthread_setcancelstate)(state, NULL);
  if (state == PTHREAD_CANCEL_ENABLE && !cancellable_site) {
    probing = true;
    REAL(fsync)(-1);
    probing = false;
    errno = error;
  }
  if (state == PTHREAD_CANCEL_ENABLE &&
      (type == PTHREAD_CANCEL_ASYNCHRONOUS || find_call_site() == cancellable_site))
    pthread_exit(PTHREAD_CANCELED);
  REAL(pthread_setcanceltype)(type, NULL);
}

int pthread_cancel(pthread_t handle) {
  PASS_ON(pthread_cancel, handle);
  struct muzz_thread *thread = muzz_find_thread(handle);
  if (!thread) return ESRCH;
  muzz_point(MUZZ_OP_CANCEL, as_object(thread));
  if (muzz_find_thread(handle) != thread) return ESRCH;
  thread->cancelled = true;
  muzz_weak_pass_on(thread);
  if (thread == muzz_current && thread->cancel_at_once) muzz_test_cancel();
  if (thread->interruptible && !thread->cancel_disabled) muzz_wake(thread, MUZZ_INTERRUPTED);
  return 0;
}

void pthread_testcancel(void) {
  if (!muzz_scheduling) return REAL(pthread_testcancel)();
  muzz_point(MUZZ_OP_ATOMIC_READ, &muzz_current->cancelled);
  muzz_test_cancel();
  muzz_observe(&muzz_current->cancelled, 0);
}

static int set_cancel_mode(uint8_t *mode, int wanted, int *old) {
  if (wanted != 0 && wanted != 1) return EINVAL;
  if (old) *old = *mode;
  *mode = wanted;
  if (muzz_current->cancel_at_once) muzz_test_cancel();
  return 0;
}

int pthread_setcancelstate(int state, int *old) {
  PASS_ON(pthread_setcancelstate, state, old);
  return set_cancel_mode(&muzz_current->cancel_disabled, state, old);
}

int pthread_setcanceltype(int type, int *old) {
  PASS_ON(pthread_setcanceltype, type, old);
  return set_cancel_mode(&muzz_current->cancel_at_once, type, old);
}
