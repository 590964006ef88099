/* timer_create with SIGEV_THREAD. libc would start threads for it behind the scheduler's back, so
 * we do as it does with threads of ours: one takes the timers' signals, and starts one for each. */
#include "os/layer.h"

#define TIMER_SIGNAL 32 /* the one that libc keeps for this */

struct notification {
  void (*function)(union sigval);
  union sigval value;
};

static int taker_id;

static struct muzz_thread *start_detached(void *(*routine)(void *), void *argument) {
  pthread_t handle;
  if (pthread_create(&handle, NULL, routine, argument)) return NULL;
  struct muzz_thread *thread = muzz_find_thread(handle);
  pthread_detach(handle);
  return thread;
}

static void *notify(void *argument) {
  const struct notification *notification = argument;
  notification->function(notification->value);
  return NULL;
}

static void *take_signals(void *unused) {
  uint64_t set = OS_BIT(TIMER_SIGNAL);
  siginfo_t info;
  while (os_call(SYS_rt_sigtimedwait, &set, &info, 0, sizeof set) > 0)
    start_detached(notify, info.si_value.sival_ptr);
  return unused;
}

OS_DISPLACE int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer) {
  if (!os_in_charge() || !event || event->sigev_notify != SIGEV_THREAD)
    return REAL(timer_create)(clock, event, timer);
  if (!taker_id) {
    uint64_t mask = muzz_current->signal_mask;
    os_set_mask(UINT64_MAX);
    const struct muzz_thread *taker = start_detached(take_signals, NULL);
    os_set_mask(mask);
    if (!taker) return errno = EAGAIN, -1;
    taker_id = OS_PID + taker->number;
  }
  struct notification *notification = muzz_allocate(sizeof *notification);
  *notification = (struct notification){event->sigev_notify_function, event->sigev_value};
  struct sigevent redirected = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TIMER_SIGNAL};
  redirected.sigev_value.sival_ptr = notification;
  redirected._sigev_un._tid = taker_id;
  return REAL(timer_create)(clock, &redirected, timer);
}
