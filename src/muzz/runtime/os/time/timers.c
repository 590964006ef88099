/* Timers on the virtual clock: alarm, setitimer, timer_create and timerfd. */
#include "os/layer.h"

#include <sys/time.h>

#define INTERVAL_TIMERS 3
#define MAX_TIMERS 1024

enum use { UNUSED, SILENT, SIGNALS, COUNTS };

struct timer {
  int64_t due; /* 0 if it is not set */
  int64_t interval;
  union sigval value;
  int overrun;
  int thread; /* the id of the one to signal, or 0 for the process */
  int signal; /* or, if it COUNTS, its descriptors' channel */
  clockid_t clock;
  enum use use;
};

int64_t muzz_os_alarm = MUZZ_NEVER;
static struct timer timers[MAX_TIMERS];
static int timer_end = INTERVAL_TIMERS;

static void find_alarm(void) {
  muzz_os_alarm = MUZZ_NEVER;
  for (const struct timer *timer = timers; timer < timers + timer_end; timer++)
    if (timer->due) muzz_os_alarm = OS_MIN(muzz_os_alarm, timer->due);
}

static int descriptor_of(int channel) {
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++)
    if (os.descriptors[fd].kind == OS_TIMER && os.descriptors[fd].channel == channel) return fd;
  return -1;
}

static void fire(struct timer *timer, uint64_t times) {
  if (timer->use == COUNTS) {
    muzz_syscall(SYS_write, descriptor_of(timer->signal), &times, sizeof times);
    os_recheck();
  }
  struct muzz_thread *thread = timer->thread ? os_find_thread(timer->thread) : NULL;
  if (timer->use != SIGNALS || (timer->thread && !thread)) return;
  siginfo_t info;
  muzz_fill(&info, 0, sizeof info);
  info.si_signo = timer->signal;
  info.si_code = timer - timers < INTERVAL_TIMERS ? SI_KERNEL : SI_TIMER;
  info.si_timerid = timer - timers;
  info.si_overrun = times - 1;
  info.si_value = timer->value;
  timer->overrun = os_post(thread, &info) ? times - 1 : timer->overrun + times;
}

void muzz_os_ring(void) {
  for (struct timer *timer = timers; timer < timers + timer_end; timer++) {
    if (!timer->due || timer->due > muzz_now) continue;
    int64_t times = timer->interval ? (muzz_now - timer->due) / timer->interval + 1 : 1;
    timer->due = timer->interval ? timer->due + times * timer->interval : 0;
    fire(timer, times);
  }
  find_alarm();
}

static struct itimerspec setting(const struct timer *timer) {
  int64_t left = !timer->due ? 0 : timer->due > muzz_now ? timer->due - muzz_now : 1;
  return (struct itimerspec){os_timespec(timer->interval), os_timespec(left)};
}

static long arm(struct timer *timer, const struct itimerspec *wanted, bool absolute,
                struct itimerspec *old) {
  if (!os_valid_time(&wanted->it_value) || !os_valid_time(&wanted->it_interval)) return -EINVAL;
  struct itimerspec before = setting(timer);
  const struct timespec *time = &wanted->it_value;
  int64_t due = absolute ? muzz_os_deadline(timer->clock, time) : os_after(time);
  timer->due = !os_nanoseconds(time) ? 0 : due > 0 ? due : 1;
  timer->interval = os_nanoseconds(&wanted->it_interval);
  if (old) *old = before;
  muzz_result->flags |= MUZZ_RESULT_TIMED;
  /* What the thread did before it set the timer comes before what the expiry sets off. */
  if (timer->use == SIGNALS) muzz_release(&os_actions[timer->signal]);
  muzz_os_ring();
  return 0;
}

static struct timer *interval_timer(unsigned which) {
  static const int signals[] = {SIGALRM, SIGVTALRM, SIGPROF};
  if (which >= INTERVAL_TIMERS) return NULL;
  timers[which].use = SIGNALS;
  timers[which].signal = signals[which];
  return &timers[which];
}

static struct timeval in_microseconds(struct timespec time) {
  int64_t count = (os_nanoseconds(&time) + 999) / 1000;
  return (struct timeval){count / 1000000, count % 1000000};
}

static long use_interval_timer(struct call *call) {
  struct timer *timer = interval_timer(call->a[0]);
  if (!timer) return -EINVAL;
  bool sets = call->number == SYS_setitimer;
  struct itimerspec old = setting(timer), wanted = {0};
  if (sets && call->a[1]) {
    const struct itimerval *given = (struct itimerval *)call->a[1];
    TIMEVAL_TO_TIMESPEC(&given->it_value, &wanted.it_value);
    TIMEVAL_TO_TIMESPEC(&given->it_interval, &wanted.it_interval);
  }
  long result = sets ? arm(timer, &wanted, false, NULL) : 0;
  struct itimerval *answer = (struct itimerval *)call->a[sets ? 2 : 1];
  if (answer)
    *answer = (struct itimerval){in_microseconds(old.it_interval), in_microseconds(old.it_value)};
  return result;
}

static struct timer *new_timer(enum use use, clockid_t clock, int signal) {
  int id = INTERVAL_TIMERS;
  while (id < timer_end && timers[id].use) id++;
  if (id == MAX_TIMERS) os_limit("it had more than 1,000 timers");
  if (id == timer_end) timer_end++;
  timers[id] = (struct timer){.use = use, .clock = clock, .signal = signal, .value.sival_int = id};
  return &timers[id];
}

static long create_timer(struct call *call) {
  const struct sigevent *event = (struct sigevent *)call->a[1];
  bool silent = event && event->sigev_notify == SIGEV_NONE;
  int signal = event ? event->sigev_signo : SIGALRM;
  if (!silent && (signal < 1 || signal > 64)) return -EINVAL;
  struct timer *timer = new_timer(silent ? SILENT : SIGNALS, call->a[0], signal);
  if (event) timer->value = event->sigev_value;
  if (event && event->sigev_notify == SIGEV_THREAD_ID) timer->thread = event->_sigev_un._tid;
  *(int *)call->a[2] = timer - timers;
  return 0;
}

static long use_timer(struct call *call) {
  int id = call->a[0];
  if (id < INTERVAL_TIMERS || id >= timer_end) return -EINVAL;
  struct timer *timer = &timers[id];
  if (timer->use != SILENT && timer->use != SIGNALS) return -EINVAL;
  switch (call->number) {
  case SYS_timer_settime:
    return arm(timer, (struct itimerspec *)call->a[2], call->a[1] & TIMER_ABSTIME,
               (struct itimerspec *)call->a[3]);
  case SYS_timer_gettime:
    muzz_read_clock();
    *(struct itimerspec *)call->a[1] = setting(timer);
    return 0;
  case SYS_timer_getoverrun:
    return timer->overrun;
  default:
    os_discard_from_timer(id);
    *timer = (struct timer){0};
    find_alarm();
    return 0;
  }
}

/* A timerfd is an eventfd, to which we add at each expiry. */
static long open_timer(struct call *call) {
  long fd = os_opened(muzz_syscall(SYS_eventfd2, 0, call->a[1]), OS_TIMER, 0);
  if (fd >= 0) new_timer(COUNTS, call->a[0], os_descriptor(fd)->channel);
  return fd;
}

static struct timer *timer_on(int channel) {
  struct timer *timer = timers;
  while (timer->use != COUNTS || timer->signal != channel) timer++;
  return timer;
}

void os_close_timer(unsigned channel) {
  if (descriptor_of(channel) >= 0) return;
  *timer_on(channel) = (struct timer){0};
  find_alarm();
}

static long use_descriptor(struct call *call) {
  int fd = call->a[0];
  os_point(call, fd);
  if (os_descriptor(fd)->kind != OS_TIMER) return os_descriptor(fd)->kind ? -EINVAL : -EBADF;
  struct timer *timer = timer_on(os_descriptor(fd)->channel);
  if (call->number == SYS_timerfd_gettime) {
    muzz_read_clock();
    *(struct itimerspec *)call->a[1] = setting(timer);
    return 0;
  }
  if (os_ready(fd, POLLIN)) muzz_syscall(SYS_read, fd, &(uint64_t){0}, 8);
  os_publish(fd);
  return arm(timer, (struct itimerspec *)call->a[2], call->a[1] & TIMER_ABSTIME,
             (struct itimerspec *)call->a[3]);
}

const struct rule os_timer_rules[] = {
    RULE(setitimer, use_interval_timer, 0),
    RULE(getitimer, use_interval_timer, 0),
    RULE(timer_create, create_timer, 0),
    RULE(timer_settime, use_timer, 0),
    RULE(timer_gettime, use_timer, 0),
    RULE(timer_getoverrun, use_timer, 0),
    RULE(timer_delete, use_timer, 0),
    RULE(timerfd_create, open_timer, 0),
    RULE(timerfd_settime, use_descriptor, OS_FD),
    RULE(timerfd_gettime, use_descriptor, OS_FD),
    {0},
};
