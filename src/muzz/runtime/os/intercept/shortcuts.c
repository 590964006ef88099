/* Busy libc functions, for which a trap would cost more than the rest of a run. Under a sanitizer
 * its interceptors keep their place, and a trap comes to the same. */
#include "os/layer.h"

#include <sched.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <unistd.h>

#ifdef MUZZ_FAST
OS_SHORTCUT long syscall(long number, ...) {
  va_list list;
  long a[6];
  va_start(list, number);
  for (int i = 0; i < 6; i++) a[i] = va_arg(list, long);
  va_end(list);
  UNLESS_IN_CHARGE(syscall, number, a[0], a[1], a[2], a[3], a[4], a[5]);
  return os_call6(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

#define SHORTCUT(type, name, number, parameters, ...)                                              \
  OS_SHORTCUT type name parameters {                                                               \
    UNLESS_IN_CHARGE(name, __VA_ARGS__);                                                           \
    return os_call(number, __VA_ARGS__);                                                           \
  }
/* clang-format off */
SHORTCUT(int, nanosleep, SYS_nanosleep,
         (const struct timespec *span, struct timespec *left), span, left)
SHORTCUT(ssize_t, read, SYS_read, (int fd, void *buffer, size_t size), fd, buffer, size)
SHORTCUT(ssize_t, write, SYS_write, (int fd, const void *buffer, size_t size), fd, buffer, size)
SHORTCUT(int, close, SYS_close, (int fd), fd)
SHORTCUT(off_t, lseek, SYS_lseek, (int fd, off_t offset, int from), fd, offset, from)
SHORTCUT(int, poll, SYS_poll, (struct pollfd *set, nfds_t count, int timeout), set, count, timeout)
SHORTCUT(int, pipe, SYS_pipe, (int ends[2]), ends)
SHORTCUT(ssize_t, pread, SYS_pread64,
         (int fd, void *buffer, size_t size, off_t at), fd, buffer, size, at)
SHORTCUT(int, fsync, SYS_fsync, (int fd), fd)
SHORTCUT(int, fdatasync, SYS_fdatasync, (int fd), fd)
SHORTCUT(int, access, SYS_access, (const char *path, int mode), path, mode)
SHORTCUT(int, unlink, SYS_unlink, (const char *path), path)
SHORTCUT(int, epoll_wait, SYS_epoll_wait,
         (int fd, struct epoll_event *events, int most, int timeout), fd, events, most, timeout)
/* clang-format on */

OS_SHORTCUT int open(const char *path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  mode_t mode = va_arg(list, mode_t);
  va_end(list);
  UNLESS_IN_CHARGE(open, path, flags, mode);
  return os_call(SYS_open, path, flags, mode);
}
OS_SHORTCUT int open64(const char *path, int flags, ...) __attribute__((alias("open")));

OS_SHORTCUT int fcntl(int fd, int command, ...) {
  va_list list;
  va_start(list, command);
  long argument = va_arg(list, long);
  va_end(list);
  UNLESS_IN_CHARGE(fcntl, fd, command, argument);
  return os_call(SYS_fcntl, fd, command, argument);
}
OS_SHORTCUT int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));

OS_SHORTCUT int sched_yield(void) {
  UNLESS_IN_CHARGE(sched_yield);
  return os_call(SYS_sched_yield);
}

OS_SHORTCUT int usleep(useconds_t microseconds) {
  UNLESS_IN_CHARGE(usleep, microseconds);
  struct timespec span = os_timespec(microseconds * 1000L);
  return os_call(SYS_nanosleep, &span);
}

OS_SHORTCUT pid_t getpid(void) { return os_in_charge() ? OS_PID : muzz_syscall(SYS_getpid); }

OS_SHORTCUT int sched_getaffinity(pid_t id, size_t size, cpu_set_t *set) {
  UNLESS_IN_CHARGE(sched_getaffinity, id, size, set);
  muzz_fill(set, 0, size);
  return os_call(SYS_sched_getaffinity, id, size, set) < 0 ? -1 : 0;
}
#endif
