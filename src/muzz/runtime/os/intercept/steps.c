/* The system calls that are scheduling points although their handlers never wait.
 *
 * They read or change what all threads share in the kernel: the table of descriptors, a file's
 * size, the working folder, the mappings, a limit, a signal's action. */
#include "steps.h"
#include "core.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

/* A loop in a prebuilt library may poll the clock. After this many calls with no step, the thread
 * yields. */
enum { POLLING_CALLS = 1000 };
enum sharing { NOTHING, ITS_DESCRIPTOR, THE_PROCESS };

/* libc asks what standard output is before it first prints, and printing is no step. */
static bool is_on_open_file(const struct call *call) {
  return (int)call->a[0] >= 0 && os_descriptor(call->a[0])->kind != OS_OUTPUT;
}

static enum sharing sharing_of(const struct call *call) {
  const char *path = (char *)call->a[1];
  switch (call->number) {
  case SYS_close: /* if it is open, the handler has the point */
    return os_descriptor(call->a[0])->kind ? NOTHING : THE_PROCESS;
  case SYS_fstat:
  case SYS_fcntl:
  case SYS_getdents64:
  case SYS_fsync:
  case SYS_fdatasync:
  case SYS_syncfs:
  case SYS_sync_file_range:
  case SYS_fadvise64:
  case SYS_readahead:
  case SYS_ftruncate:
  case SYS_fallocate:
  case SYS_fchmod:
  case SYS_fchown:
  case SYS_fstatfs:
  case SYS_fgetxattr:
  case SYS_flistxattr:
  case SYS_fsetxattr:
  case SYS_fremovexattr:
  case SYS_inotify_rm_watch:
  case SYS_getsockname:
  case SYS_getpeername:
  case SYS_getsockopt:
  case SYS_setsockopt:
    return ITS_DESCRIPTOR;
  case SYS_newfstatat: /* with a path, the handler has the point */
  case SYS_statx:
  case SYS_fchownat:
  case SYS_utimensat:
    return is_on_open_file(call) && (!path || !*path) ? ITS_DESCRIPTOR : NOTHING;
  case SYS_ioctl:
    return is_on_open_file(call) && (unsigned)call->a[1] != FIONREAD ? ITS_DESCRIPTOR : NOTHING;
  case SYS_mmap:
    return call->a[3] & MAP_ANONYMOUS ? NOTHING : THE_PROCESS;
  case SYS_madvise:
    return call->a[2] == MADV_DONTNEED || call->a[2] == MADV_REMOVE ? THE_PROCESS : NOTHING;
  case SYS_getrlimit:
  case SYS_setrlimit:
  case SYS_prlimit64:
  case SYS_inotify_init1:
  case SYS_close_range:
  case SYS_dup:
  case SYS_pipe2:
  case SYS_eventfd2:
  case SYS_epoll_create1:
  case SYS_memfd_create:
  case SYS_timerfd_create:
  case SYS_signalfd4:
  case SYS_socket:
  case SYS_socketpair:
  case SYS_getcwd:
  case SYS_fchdir:
  case SYS_umask:
  case SYS_munmap:
  case SYS_mremap:
  case SYS_mprotect:
  case SYS_rt_sigaction:
    return THE_PROCESS;
  default:
    return NOTHING;
  }
}

void os_step_before(const struct call *call) {
  static uint32_t steps_at_call, stepless_calls;
  /* This call may cause a signal, or unblock one, which cannot then have come earlier. */
  if (call->number != SYS_clock_gettime && call->number != SYS_gettimeofday) __muzz_libc_locks = 0;
  if (muzz_live_count == 1 || muzz_is_format_1()) return;
  stepless_calls = muzz_steps == steps_at_call ? stepless_calls + 1 : 0;
  steps_at_call = muzz_steps;
  enum sharing sharing = sharing_of(call);
  if (sharing != NOTHING)
    os_point(call, sharing == ITS_DESCRIPTOR ? (int)call->a[0] : -1);
  else if (stepless_calls >= POLLING_CALLS && call->number == SYS_clock_gettime)
    muzz_yield();
}
