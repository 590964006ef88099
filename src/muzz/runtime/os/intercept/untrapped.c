/* Runs under the kernel's scheduler. Nothing is trapped, so the target works in a mirror of the
 * working folder, and we look afterwards at whether it changed anything. */
#include "os/files/paths.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/mman.h>

/* The scratch folder's own folders are dated to the epoch, so that any change to one shows. */
static bool stamp(int base, const struct entry *entry, void *checking) {
  if (entry && entry->type != DT_DIR && entry->type != DT_UNKNOWN) return true;
  const char *path = entry ? entry->name : os_scratch;
  struct stat status = {0};
  muzz_syscall(SYS_newfstatat, base, path, &status, AT_SYMLINK_NOFOLLOW);
  if (!S_ISDIR(status.st_mode)) return true;
  if (checking && status.st_mtime) return false;
  static const struct timespec epoch[2];
  if (!checking) muzz_syscall(SYS_utimensat, base, path, epoch, 0);
  return os_each_entry(base, path, stamp, checking);
}

static bool is_unchanged(void) { return stamp(AT_FDCWD, NULL, &(bool){true}); }

static void furnish(void) {
  muzz_syscall(SYS_fchdir, OS_HOME_FD);
  os_enter_mirror();
  if (muzz_shared->setup.delivery == MUZZ_DELIVERY_FILE)
    muzz_syscall(SYS_mknodat, AT_FDCWD, muzz_shared->setup.input_path, S_IFREG | 0600, 0);
  stamp(AT_FDCWD, NULL, NULL);
}

void os_start_untrapped(void) {
  furnish();
  os_confine(2 * MUZZ_MAX_LIVE_THREADS);
  pthread_atfork(NULL, NULL, os_become_child);
}

void os_started_untrapped(void) {
  if (!is_unchanged()) muzz_fork_early();
}

void os_begin_untrapped(void) {
  os_forget_input();
  os_deliver_input();
  if (!(muzz_run->flags & MUZZ_RUN_RECORD)) os_silence();
}

void os_sweep_untrapped(void) {
  if (is_unchanged()) return;
  os_empty_scratch();
  furnish();
}

/* libc's would write to /tmp, whatever TMPDIR says. */
OS_SHORTCUT FILE *tmpfile(void) {
  if (muzz_scheduling || !os_scratch_length) return REAL(tmpfile)();
  return fdopen(memfd_create("tmpfile", 0), "w+");
}
