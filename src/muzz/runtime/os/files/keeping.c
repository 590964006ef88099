/* Hands the files that a run has left to Python, which compares them with another run's. */
#include "os/confinement.h"
#include "paths.h"

static bool move_entry(int folder, const struct entry *entry, void *kept) {
  muzz_syscall(SYS_renameat, folder, entry->name, *(long *)kept, entry->name);
  return true;
}

void os_keep_files(void) {
  /* The kernel's overlay keeps a run's changes where we cannot move them from. */
  if (!*muzz_shared->setup.kept_files || os_kernel_overlays()) return;
  long kept = muzz_open(muzz_shared->setup.kept_files, O_PATH | O_DIRECTORY);
  os_each_entry(AT_FDCWD, os_scratch, move_entry, &kept);
  muzz_syscall(SYS_close, kept);
}
