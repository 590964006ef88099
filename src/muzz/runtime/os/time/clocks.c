/* Virtual time: every clock is the scheduler's, from an origin of its own, and a sleep costs
 * nothing. */
#include "choices/choices.h"
#include "os/layer.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#define WALL_ORIGIN (1767225600 * OS_SECOND) /* the start of 2026 */
#define BOOT_ORIGIN (1000 * OS_SECOND)
#define TICKS_A_SECOND 100
/* Programs say "for ever" with a huge time, and a wait of 30 years is no timeout to explore. */
#define FOR_EVER_SECONDS 1000000000L

static bool valid_clock(clockid_t clock) { return clock <= CLOCK_TAI; }

static int64_t origin(clockid_t clock) {
  switch (clock) {
  case CLOCK_REALTIME:
  case CLOCK_REALTIME_COARSE:
  case CLOCK_REALTIME_ALARM:
  case CLOCK_TAI:
    return WALL_ORIGIN;
  case CLOCK_PROCESS_CPUTIME_ID:
  case CLOCK_THREAD_CPUTIME_ID:
    return 0;
  default: /* a negative id is some thread's processor time */
    return clock < 0 ? 0 : BOOT_ORIGIN;
  }
}

bool os_valid_time(const struct timespec *time) {
  return time->tv_sec >= 0 && (unsigned long)time->tv_nsec < OS_SECOND;
}

int64_t os_nanoseconds(const struct timespec *time) {
  return OS_MIN(time->tv_sec, FOR_EVER_SECONDS) * OS_SECOND + time->tv_nsec;
}

struct timespec os_timespec(int64_t nanoseconds) {
  if (nanoseconds < 0) nanoseconds = 0;
  return (struct timespec){nanoseconds / OS_SECOND, nanoseconds % OS_SECOND};
}

int64_t os_after(const struct timespec *span) {
  if (!span || span->tv_sec >= FOR_EVER_SECONDS) return MUZZ_NEVER;
  return muzz_now + os_nanoseconds(span);
}

int64_t muzz_os_deadline(clockid_t clock, const struct timespec *time) {
  int64_t first = origin(clock) / OS_SECOND;
  if (time->tv_sec < first) return 0;
  if (time->tv_sec - first - muzz_now / OS_SECOND >= FOR_EVER_SECONDS) return MUZZ_NEVER;
  int64_t deadline = (time->tv_sec - first) * OS_SECOND + time->tv_nsec;
  if (first) deadline -= muzz_clock_offset();
  return deadline > 0 ? deadline : 0;
}

struct timespec os_wall_time(int64_t moment) {
  return os_timespec(WALL_ORIGIN + (moment ? muzz_clock_offset() + moment : 0));
}

static struct timespec read_clock(clockid_t clock) {
  int64_t now = muzz_read_clock();
  if (origin(clock)) return os_timespec(origin(clock) + muzz_clock_offset() + now);
  if (muzz_is_format_1()) return os_timespec(now);
  const struct muzz_thread *thread = clock == CLOCK_THREAD_CPUTIME_ID ? muzz_current : NULL;
  if (clock < 0 && clock == OS_THREAD_CLOCK(~(clock >> 3))) thread = os_find_thread(~(clock >> 3));
  return os_timespec(thread ? thread->busy : muzz_busy);
}

static long get_time(struct call *call) {
  if (!valid_clock(call->a[0])) return -EINVAL;
  *(struct timespec *)call->a[1] = read_clock(call->a[0]);
  return 0;
}

static long get_resolution(struct call *call) {
  if (!valid_clock(call->a[0])) return -EINVAL;
  if (call->a[1]) *(struct timespec *)call->a[1] = os_timespec(1);
  return 0;
}

static struct timeval read_microseconds(clockid_t clock) {
  struct timespec now = read_clock(clock);
  return (struct timeval){now.tv_sec, now.tv_nsec / 1000};
}

static long get_time_of_day(struct call *call) {
  if (call->a[0]) *(struct timeval *)call->a[0] = read_microseconds(CLOCK_REALTIME);
  if (call->a[1]) *(struct timezone *)call->a[1] = (struct timezone){0};
  return 0;
}

static long get_ticks(struct call *call) {
  int64_t now = muzz_read_clock(), tick = OS_SECOND / TICKS_A_SECOND;
  int64_t busy = muzz_is_format_1() ? now : muzz_busy;
  if (call->a[0]) *(struct tms *)call->a[0] = (struct tms){.tms_utime = busy / tick};
  return (BOOT_ORIGIN + now) / tick;
}

static long get_usage(struct call *call) {
  struct rusage *usage = (struct rusage *)call->a[1];
  muzz_fill(usage, 0, sizeof *usage);
  if ((int)call->a[0] != RUSAGE_CHILDREN)
    usage->ru_utime =
        read_microseconds(call->a[0] ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID);
  return 0;
}

static long yield(struct call *call) {
  (void)call;
  muzz_yield();
  return 0;
}

static long sleep_until(struct call *call, int64_t deadline, struct timespec *left) {
  if (deadline <= muzz_now) return yield(call);
  long result;
  do result = os_wait(call, MUZZ_OP_SLEEP, NULL, deadline, false);
  while (result == 0);
  if (result == -ETIMEDOUT) return 0;
  if (left) *left = os_timespec(deadline - muzz_now);
  return result;
}

static long sleep_for(struct call *call) {
  const struct timespec *span = (struct timespec *)call->a[0];
  if (!span) return -EFAULT;
  if (!os_valid_time(span)) return -EINVAL;
  return sleep_until(call, os_after(span), (struct timespec *)call->a[1]);
}

static long sleep_on_clock(struct call *call) {
  const struct timespec *time = (struct timespec *)call->a[2];
  if (!time) return -EFAULT;
  if (!valid_clock(call->a[0]) || !os_valid_time(time)) return -EINVAL;
  if (call->a[1] & TIMER_ABSTIME)
    return sleep_until(call, muzz_os_deadline(call->a[0], time), NULL);
  return sleep_until(call, os_after(time), (struct timespec *)call->a[3]);
}

const struct rule os_clock_rules[] = {
    RULE(clock_gettime, get_time, 0),
    RULE(clock_getres, get_resolution, 0),
    RULE(gettimeofday, get_time_of_day, 0),
    RULE(times, get_ticks, 0),
    RULE(getrusage, get_usage, 0),
    RULE(sched_yield, yield, 0),
    RULE(nanosleep, sleep_for, 0),
    RULE(clock_nanosleep, sleep_on_clock, 0),
    {0},
};
