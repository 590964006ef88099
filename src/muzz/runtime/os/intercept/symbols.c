/* libc functions that a trap would not catch: those that never enter the kernel, and those that
 * name a thread by an id that fibers lack. */
#undef _FORTIFY_SOURCE
#include "choices/choices.h"
#include "explore/explore.h"
#include "os/layer.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <unistd.h>

/* For functions that return their error. */
#define ERROR_OF(number, ...) (int)-os_emulate(&(struct call){number, {__VA_ARGS__}, NULL})
/* libc keeps two signals for itself, and lets no program block them. */
#define LIBC_SIGNALS (OS_BIT(32) | OS_BIT(33))

OS_DISPLACE int clock_gettime(clockid_t clock, struct timespec *time) {
  UNLESS_IN_CHARGE(clock_gettime, clock, time);
  return os_call(SYS_clock_gettime, clock, time);
}

OS_DISPLACE int gettimeofday(struct timeval *time, void *zone) {
  UNLESS_IN_CHARGE(gettimeofday, time, zone);
  return os_call(SYS_gettimeofday, time, zone);
}

OS_DISPLACE time_t time(time_t *seconds) {
  UNLESS_IN_CHARGE(time, seconds);
  struct timespec now = {0};
  os_call(SYS_clock_gettime, CLOCK_REALTIME, &now);
  if (seconds) *seconds = now.tv_sec;
  return now.tv_sec;
}

OS_DISPLACE int timespec_get(struct timespec *time, int base) {
  return base == TIME_UTC && !clock_gettime(CLOCK_REALTIME, time) ? base : 0;
}

OS_DISPLACE int getcpu(unsigned *cpu, unsigned *node) {
  return os_in_charge() ? os_call(SYS_getcpu, cpu, node) : muzz_syscall(SYS_getcpu, cpu, node);
}

OS_DISPLACE int sched_getcpu(void) {
  unsigned cpu = 0;
  getcpu(&cpu, NULL);
  return cpu;
}

OS_DISPLACE ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
  UNLESS_IN_CHARGE(getrandom, buffer, size, flags);
  return os_call(SYS_getrandom, buffer, size, flags);
}

OS_DISPLACE void arc4random_buf(void *buffer, size_t size) {
  for (ssize_t got; size && (got = getrandom(buffer, size, 0)) > 0; size -= got)
    buffer = (char *)buffer + got;
}

OS_DISPLACE uint32_t arc4random(void) {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}

OS_DISPLACE uint32_t arc4random_uniform(uint32_t end) {
  uint64_t value = 0;
  arc4random_buf(&value, sizeof value);
  return end ? value % end : 0;
}

/* In every kind of threading, or a pool on a small machine would start no threads. */
OS_DISPLACE int get_nprocs(void) { return (int)muzz_processors(); }
OS_DISPLACE int get_nprocs_conf(void) { return (int)muzz_processors(); }

long __sysconf(int name);
OS_DISPLACE long sysconf(int name) {
  return name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF ? muzz_processors()
                                                                      : __sysconf(name);
}

/* ThreadSanitizer would put off a handler until a moment of its own choosing. */
OS_DISPLACE int sigaction(int signal, const struct sigaction *wanted, struct sigaction *old) {
  int __sigaction(int, const struct sigaction *, struct sigaction *);
  if (!os_in_charge()) return __sigaction(signal, wanted, old);
  struct action given = {0}, before;
  if (wanted)
    given = (struct action){wanted->sa_handler, (unsigned)wanted->sa_flags, NULL,
                            wanted->sa_mask.__val[0]};
  if (os_call(SYS_rt_sigaction, signal, wanted ? &given : NULL, &before, 8)) return -1;
  if (!old) return 0;
  muzz_fill(old, 0, sizeof *old);
  old->sa_handler = (sighandler_t)before.handler;
  old->sa_flags = (int)before.flags;
  old->sa_mask.__val[0] = before.mask;
  return 0;
}

OS_DISPLACE sighandler_t signal(int number, sighandler_t handler) {
  struct sigaction old, wanted = {.sa_handler = handler, .sa_flags = SA_RESTART};
  return sigaction(number, &wanted, &old) ? SIG_ERR : old.sa_handler;
}

OS_DISPLACE int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
  UNLESS_IN_CHARGE(pthread_sigmask, how, set, old);
  uint64_t wanted = set ? set->__val[0] & ~LIBC_SIGNALS : 0;
  return ERROR_OF(SYS_rt_sigprocmask, how, set ? (long)&wanted : 0, (long)old, 8);
}

OS_DISPLACE int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
  int error = pthread_sigmask(how, set, old);
  if (error) errno = error;
  return error ? -1 : 0;
}

static int signal_thread(pthread_t handle, int signal, int code, union sigval value) {
  const struct muzz_thread *thread = muzz_find_thread(handle);
  if (!thread) return ESRCH;
  /* A thread that has ended, but has not been joined, is no error. */
  return os_signal(OS_PID + thread->number, signal, code, value) == -EINVAL ? EINVAL : 0;
}

OS_DISPLACE int pthread_kill(pthread_t handle, int signal) {
  UNLESS_IN_CHARGE(pthread_kill, handle, signal);
  return signal_thread(handle, signal, SI_TKILL, (union sigval){0});
}

OS_DISPLACE int pthread_sigqueue(pthread_t handle, int signal, const union sigval value) {
  UNLESS_IN_CHARGE(pthread_sigqueue, handle, signal, value);
  return signal_thread(handle, signal, SI_QUEUE, value);
}

OS_DISPLACE int pthread_setname_np(pthread_t handle, const char *name) {
  UNLESS_IN_CHARGE(pthread_setname_np, handle, name);
  struct muzz_thread *thread = muzz_find_thread(handle);
  for (size_t i = 0; name[i]; i++)
    if (i == OS_NAME_BYTES - 1) return ERANGE;
  if (thread) os_set_name(thread, name);
  return thread ? 0 : ESRCH;
}

OS_DISPLACE int pthread_getname_np(pthread_t handle, char *name, size_t size) {
  UNLESS_IN_CHARGE(pthread_getname_np, handle, name, size);
  struct muzz_thread *thread = muzz_find_thread(handle);
  if (!thread || size < OS_NAME_BYTES) return thread ? ERANGE : ESRCH;
  if (muzz_live_count > 1) muzz_withhold(MUZZ_ESCAPE_NAME);
  muzz_copy(name, os_state(thread)->name, OS_NAME_BYTES);
  return 0;
}

static long id_of(pthread_t handle) {
  const struct muzz_thread *thread = muzz_find_thread(handle);
  return thread ? OS_PID + (long)thread->number : -1;
}

OS_DISPLACE int pthread_getcpuclockid(pthread_t handle, clockid_t *clock) {
  UNLESS_IN_CHARGE(pthread_getcpuclockid, handle, clock);
  *clock = OS_THREAD_CLOCK(id_of(handle));
  return id_of(handle) < 0 ? ESRCH : 0;
}

/* glibc asks whether the kernel's thread is still there, and the one under a fiber always is. */
static bool is_gone(pthread_t handle) {
  if (!os_in_charge() || handle == pthread_self()) return false;
  muzz_withhold(MUZZ_ESCAPE_PRIORITY);
  const struct muzz_thread *thread = muzz_find_thread(handle);
  return !thread || thread->state == MUZZ_ENDED;
}

OS_DISPLACE int pthread_getschedparam(pthread_t handle, int *policy, struct sched_param *priority) {
  return is_gone(handle) ? ESRCH : REAL(pthread_getschedparam)(handle, policy, priority);
}

OS_DISPLACE int pthread_setschedparam(pthread_t handle, int policy,
                                      const struct sched_param *priority) {
  return is_gone(handle) ? ESRCH : REAL(pthread_setschedparam)(handle, policy, priority);
}

OS_DISPLACE int pthread_setschedprio(pthread_t handle, int priority) {
  return is_gone(handle) ? ESRCH : REAL(pthread_setschedprio)(handle, priority);
}

OS_DISPLACE int pthread_setaffinity_np(pthread_t handle, size_t size, const cpu_set_t *set) {
  UNLESS_IN_CHARGE(pthread_setaffinity_np, handle, size, set);
  return ERROR_OF(SYS_sched_setaffinity, id_of(handle), size, (long)set);
}

OS_DISPLACE int pthread_getaffinity_np(pthread_t handle, size_t size, cpu_set_t *set) {
  UNLESS_IN_CHARGE(pthread_getaffinity_np, handle, size, set);
  muzz_fill(set, 0, size);
  return ERROR_OF(SYS_sched_getaffinity, id_of(handle), size, (long)set) > 0 ? EINVAL : 0;
}
