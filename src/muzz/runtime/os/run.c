/* The layer's part in starting up, and in beginning and ending each run. */
#include "confinement.h"
#include "network/network.h"
#include "processes/deaths.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

struct ledger *os_ledger;
static long first_umask;

static bool trapping(void) { return muzz_shared->setup.threading != MUZZ_THREADING_KERNEL; }

bool os_resets(void) {
  const struct muzz_setup *setup = &muzz_shared->setup;
  return setup->threading == MUZZ_THREADING_FIBERS && !setup->fork_early && !setup->direct;
}

mode_t os_permitted(mode_t mode) {
  if (os.touched & OS_TOUCHED_UMASK || mode & (S_ISUID | S_ISGID | S_ISVTX)) os_need_real_files();
  return mode & 0777 & ~first_umask;
}

static void remember_umask(void) {
  first_umask = muzz_syscall(SYS_umask, 0);
  muzz_syscall(SYS_umask, first_umask);
}

static long set_limit(int resource, rlim_t most) {
  struct rlimit limit = {most, most};
  return muzz_syscall(SYS_setrlimit, resource, &limit);
}

void muzz_os_start(void) {
  os_ledger = (struct ledger *)muzz_syscall(SYS_mmap, 0, sizeof *os_ledger, PROT_READ | PROT_WRITE,
                                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  /* A limit of one byte also stops a core that the system would pipe to a program. */
  if (set_limit(RLIMIT_CORE, 1) < 0) set_limit(RLIMIT_CORE, 0);
  set_limit(RLIMIT_FSIZE, OS_MAX_WRITTEN);
  muzz_syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  os_start_deaths();
  os_join_tables();
  os_patch_libc();
  os_install_handlers();
  os_start_descriptors();
  os_start_network();
  os_offer_input(NULL, 0);
  os_start_scratch();
  remember_umask();
  os_start_confinement();
  if (!trapping()) os_start_untrapped();
}

void muzz_os_started(void) {
  os.printed = 0;
  os_remember_folder();
  if (!trapping()) return os_started_untrapped();
  os_preload();
  os.touched &= ~OS_TOUCHED_INPUT;
  if (os.touched & (OS_TOUCHED_SCRATCH | OS_TOUCHED_CHILDREN)) muzz_fork_early();
  remember_umask();
  os_keep_descriptors();
  os_keep_mappings();
  if (os_resets()) os.touched = 0;
}

bool muzz_os_is_as_started(void) {
  return os_resets() && !(os.touched & ~(OS_TOUCHED_DESCRIPTORS | OS_TOUCHED_MAPPINGS)) &&
         !os_has_own_descriptors() && !os_has_own_mappings();
}

void muzz_os_begin_run(const uint8_t *input, size_t size) {
  if (!muzz_shared->setup.fork_early && !muzz_shared->setup.direct) os_clear_network();
  if (muzz_shared->setup.delivery != MUZZ_DELIVERY_HARNESS) os_offer_input(input, size);
  if (muzz_unlikely(muzz_run->flags & MUZZ_RUN_RECORD)) os_print_prologue();
  if (muzz_unlikely(!trapping())) os_begin_untrapped();
}

void muzz_os_end_run(void) {
  uint32_t touched = os.touched;
  if (muzz_likely(!touched) || muzz_os_forked) return;
  if (muzz_os_has_read_input()) {
    bool unread = !trapping() && muzz_shared->setup.delivery == MUZZ_DELIVERY_STDIN &&
                  muzz_syscall(SYS_lseek, OS_STDIN_FD, 0, SEEK_CUR) == 0;
    if (!unread) muzz_result->flags |= MUZZ_RESULT_READ_INPUT;
  }
  /* Untrapped threads are still running, so the server clears up once they have gone. */
  if (!trapping()) return;
  if (touched & OS_TOUCHED_CHILDREN) os_end_children();
  if (touched & OS_TOUCHED_SCRATCH) os_keep_files();
  if (!os_resets()) return;
  if (touched & OS_TOUCHED_DESCRIPTORS) os_undo_descriptors();
  if (touched & OS_TOUCHED_MAPPINGS) os_undo_mappings();
  if (touched & OS_TOUCHED_FOLDER) muzz_syscall(SYS_fchdir, OS_HOME_FD);
  if (touched & OS_TOUCHED_UMASK) muzz_syscall(SYS_umask, first_umask);
  if (touched & OS_TOUCHED_MEMORY_FILES)
    os_end_memory_files();
  else if (touched & OS_TOUCHED_SCRATCH)
    os_empty_scratch();
}

void muzz_os_sweep(void) {
  os_end_children();
  os_clear_network();
  if (!trapping() || os_ledger->littered) os_empty_scratch();
  os_renew_isolation();
}
