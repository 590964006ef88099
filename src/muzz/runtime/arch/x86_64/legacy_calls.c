/* Turns the system calls that only older architectures have into their modern forms, so that the
 * rest of the runtime handles each operation once: open becomes openat, poll becomes ppoll. */
#include "os/layer.h"

#include <sched.h>
#include <sys/time.h>
#include <utime.h>

/* Makes the modern call in place of `call`. Messages still name the call that the program made. */
#define INSTEAD(modern, ...)                                                                       \
  os_emulate(&(struct call){SYS_##modern, {__VA_ARGS__}, call->context, os_name(call)})

/* Defines the handler for a call whose modern form only takes its arguments in another order. */
#define SAME_AS(old, modern, ...)                                                                  \
  static long legacy_##old(struct call *call) {                                                    \
    __attribute__((unused)) const long *a = call->a;                                               \
    return INSTEAD(modern, __VA_ARGS__);                                                           \
  }
SAME_AS(open, openat, AT_FDCWD, a[0], a[1], a[2])
SAME_AS(creat, openat, AT_FDCWD, a[0], O_WRONLY | O_CREAT | O_TRUNC, a[1])
SAME_AS(stat, newfstatat, AT_FDCWD, a[0], a[1])
SAME_AS(lstat, newfstatat, AT_FDCWD, a[0], a[1], AT_SYMLINK_NOFOLLOW)
SAME_AS(access, faccessat, AT_FDCWD, a[0], a[1])
SAME_AS(readlink, readlinkat, AT_FDCWD, a[0], a[1], a[2])
SAME_AS(chmod, fchmodat, AT_FDCWD, a[0], a[1])
SAME_AS(chown, fchownat, AT_FDCWD, a[0], a[1], a[2])
SAME_AS(lchown, fchownat, AT_FDCWD, a[0], a[1], a[2], AT_SYMLINK_NOFOLLOW)
SAME_AS(mkdir, mkdirat, AT_FDCWD, a[0], a[1])
SAME_AS(mknod, mknodat, AT_FDCWD, a[0], a[1], a[2])
SAME_AS(symlink, symlinkat, a[0], AT_FDCWD, a[1])
SAME_AS(unlink, unlinkat, AT_FDCWD, a[0])
SAME_AS(rmdir, unlinkat, AT_FDCWD, a[0], AT_REMOVEDIR)
SAME_AS(rename, renameat, AT_FDCWD, a[0], AT_FDCWD, a[1])
SAME_AS(link, linkat, AT_FDCWD, a[0], AT_FDCWD, a[1])
SAME_AS(pipe, pipe2, a[0])
SAME_AS(eventfd, eventfd2, a[0])
SAME_AS(signalfd, signalfd4, a[0], a[1], a[2])
SAME_AS(inotify_init, inotify_init1, 0)
SAME_AS(epoll_wait, epoll_pwait, a[0], a[1], a[2], a[3])
SAME_AS(getpgrp, getpgid, 0)
SAME_AS(fork, clone, SIGCHLD)
SAME_AS(vfork, clone, CLONE_VM | CLONE_VFORK | SIGCHLD)
SAME_AS(pause, rt_sigsuspend, (long)&(uint64_t){muzz_current->signal_mask}, sizeof(uint64_t))

static long legacy_epoll_create(struct call *call) {
  return (int)call->a[0] > 0 ? INSTEAD(epoll_create1, 0) : -EINVAL;
}

static long legacy_dup2(struct call *call) {
  int fd = call->a[0], copy = call->a[1];
  if (fd != copy) return INSTEAD(dup3, fd, copy);
  return INSTEAD(fcntl, fd, F_GETFD) < 0 ? -EBADF : fd;
}

static long legacy_poll(struct call *call) {
  int milliseconds = call->a[2];
  struct timespec span = os_timespec(milliseconds * (OS_SECOND / 1000));
  return INSTEAD(ppoll, call->a[0], call->a[1], milliseconds < 0 ? 0 : (long)&span);
}

static long legacy_select(struct call *call) {
  const long *a = call->a;
  struct timeval *given = (struct timeval *)a[4];
  struct timespec span;
  if (given) TIMEVAL_TO_TIMESPEC(given, &span);
  long result = INSTEAD(pselect6, a[0], a[1], a[2], a[3], given ? (long)&span : 0);
  if (given) TIMESPEC_TO_TIMEVAL(given, &span);
  return result;
}

static long legacy_time(struct call *call) {
  struct timespec now = {0};
  INSTEAD(clock_gettime, CLOCK_REALTIME, (long)&now);
  if (call->a[0]) *(time_t *)call->a[0] = now.tv_sec;
  return now.tv_sec;
}

static long legacy_alarm(struct call *call) {
  struct itimerval old = {0}, wanted = {.it_value.tv_sec = (unsigned)call->a[0]};
  INSTEAD(setitimer, ITIMER_REAL, (long)&wanted, (long)&old);
  return old.it_value.tv_sec + (old.it_value.tv_usec > 0);
}

static long set_times(struct call *call, long folder, long path, const struct timeval *given) {
  struct timespec times[2];
  for (int i = 0; given && i < 2; i++) TIMEVAL_TO_TIMESPEC(&given[i], &times[i]);
  return INSTEAD(utimensat, folder, path, given ? (long)times : 0);
}

static long legacy_futimesat(struct call *call) {
  return set_times(call, call->a[0], call->a[1], (struct timeval *)call->a[2]);
}

static long legacy_utimes(struct call *call) {
  return set_times(call, AT_FDCWD, call->a[0], (struct timeval *)call->a[1]);
}

static long legacy_utime(struct call *call) {
  const struct utimbuf *given = (struct utimbuf *)call->a[1];
  return set_times(call, AT_FDCWD, call->a[0],
                   given ? (struct timeval[]){{given->actime, 0}, {given->modtime, 0}} : NULL);
}

#define LEGACY(name, flags) RULE(name, legacy_##name, OS_LEGACY | (flags))
/* clang-format off */
const struct rule os_legacy_rules[] = {
    LEGACY(open, OS_CHILD), LEGACY(creat, OS_CHILD), LEGACY(stat, OS_CHILD),
    LEGACY(lstat, OS_CHILD), LEGACY(access, OS_CHILD), LEGACY(readlink, OS_CHILD),
    LEGACY(chmod, OS_CHILD), LEGACY(chown, OS_CHILD), LEGACY(lchown, OS_CHILD),
    LEGACY(mkdir, OS_CHILD), LEGACY(mknod, OS_CHILD), LEGACY(symlink, OS_CHILD),
    LEGACY(unlink, OS_CHILD), LEGACY(rmdir, OS_CHILD), LEGACY(rename, OS_CHILD),
    LEGACY(link, OS_CHILD), LEGACY(utime, OS_CHILD), LEGACY(utimes, OS_CHILD),
    LEGACY(futimesat, OS_CHILD), LEGACY(dup2, OS_CHILD),
    LEGACY(pipe, 0), LEGACY(eventfd, 0), LEGACY(signalfd, 0), LEGACY(inotify_init, 0),
    LEGACY(epoll_create, OS_CHILD), LEGACY(epoll_wait, OS_CHILD), LEGACY(poll, OS_CHILD),
    LEGACY(select, OS_CHILD),
    LEGACY(getpgrp, 0), LEGACY(time, 0), LEGACY(alarm, 0),
    LEGACY(fork, OS_CHILD | OS_TRAPPED), LEGACY(vfork, OS_CHILD | OS_TRAPPED),
    LEGACY(pause, OS_TRAPPED),
    RULE(arch_prctl, os_pass_and_taint, 0), RULE(modify_ldt, os_pass_and_taint, 0),
    {0},
};
/* clang-format on */
