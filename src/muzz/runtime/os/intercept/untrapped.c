/* Runs under the kernel's scheduler. Nothing is trapped, so they are always isolated. */
#include "os/confinement.h"
#include "os/files/paths.h"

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
