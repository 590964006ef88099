/* Runs under the kernel's scheduler. Nothing is trapped, so they are always isolated. */
#include "os/confinement.h"
#include "os/files/paths.h"

#include <stdlib.h>
#include <unistd.h>

void os_start_untrapped(void) {
  os_limit_tasks(2 * MUZZ_MAX_LIVE_THREADS);
  pthread_atfork(NULL, NULL, os_become_child);
}

static bool stop_at_once(int folder, const struct entry *entry, void *argument) {
  return (void)folder, (void)entry, (void)argument, false;
}

void os_started_untrapped(void) {
  if (muzz_shared->setup.fork_early || muzz_shared->setup.direct) return;
  if (os_renew_isolation() || !os_each_entry(AT_FDCWD, os_scratch, stop_at_once, NULL))
    muzz_fork_early();
}

void os_begin_untrapped(void) {
  /* A signal that the run sends to its process group must not end the server. */
  if (!muzz_shared->setup.direct) muzz_syscall(SYS_setpgid, 0, 0);
  os_forget_input();
  os_deliver_input();
  if (!(muzz_run->flags & MUZZ_RUN_RECORD)) os_silence();
}

/* A program finds its data files by these, so they have to name the user's own build here too. */
static bool is_own_executable(const char *path) {
  return !muzz_scheduling && muzz_shared && path && os_same(path, "/proc/self/exe");
}

OS_DISPLACE ssize_t readlink(const char *path, char *target, size_t room) {
  if (!is_own_executable(path)) return readlinkat(AT_FDCWD, path, target, room);
  size_t length = OS_MIN(os_length(muzz_shared->setup.program), room);
  muzz_copy(target, muzz_shared->setup.program, length);
  return (ssize_t)length;
}

char *__realpath_chk(const char *path, char *resolved, size_t room);
OS_DISPLACE char *realpath(const char *path, char *resolved) {
  return __realpath_chk(is_own_executable(path) ? muzz_shared->setup.program : path, resolved,
                        PATH_MAX);
}
