/* The layer's part in starting up, and in beginning and ending each run. */
#include "layer.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

struct ledger *os_ledger;
static long first_umask;

static bool trapping(void) { return muzz_shared->setup.threading != MUZZ_THREADING_KERNEL; }

static void remember_surroundings(void) {
  first_umask = muzz_syscall(SYS_umask, 0);
  muzz_syscall(SYS_umask, first_umask);
  long home = muzz_syscall(SYS_open, ".", O_PATH | O_DIRECTORY);
  muzz_syscall(SYS_dup3, home, OS_HOME_FD, O_CLOEXEC);
  muzz_syscall(SYS_close, home);
}

void muzz_os_start(void) {
  os_ledger = (struct ledger *)muzz_syscall(SYS_mmap, 0, MUZZ_PAGE, PROT_READ | PROT_WRITE,
                                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  /* A limit of one byte also stops a core that the system would pipe to a program. */
  if (muzz_syscall(SYS_setrlimit, RLIMIT_CORE, &((struct rlimit){1, 1})) < 0)
    muzz_syscall(SYS_setrlimit, RLIMIT_CORE, &((struct rlimit){0, 0}));
  muzz_syscall(SYS_setrlimit, RLIMIT_FSIZE, &((struct rlimit){OS_MAX_WRITTEN, OS_MAX_WRITTEN}));
  muzz_syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  os_join_tables();
  os_install_handlers();
  os_start_descriptors();
  os_start_scratch();
  remember_surroundings();
  os_offer_input(NULL, 0);
  if (trapping()) return;
  os_enter_mirror();
  os_confine();
}

void muzz_os_started(void) {
  if (!trapping()) return;
  if (os.touched & (OS_TOUCHED_SCRATCH | OS_TOUCHED_CHILDREN | OS_TOUCHED_INPUT)) muzz_fork_early();
  if (os.touched & (OS_TOUCHED_FOLDER | OS_TOUCHED_UMASK)) remember_surroundings();
  os_keep_descriptors();
  os_keep_mappings();
  if (!muzz_shared->setup.fork_early && !muzz_shared->setup.direct) os.touched = 0;
  os.printed = 0;
}

/* Without traps, the only way to drop a run's output is to send it elsewhere. */
static void silence(void) {
  long null = muzz_syscall(SYS_open, "/dev/null", O_WRONLY);
  muzz_syscall(SYS_dup2, null, 1);
  muzz_syscall(SYS_dup2, null, 2);
  muzz_syscall(SYS_close, null);
}

void muzz_os_begin_run(const uint8_t *input, size_t size) {
  if (muzz_shared->setup.delivery != MUZZ_DELIVERY_HARNESS) os_offer_input(input, size);
  if (muzz_likely(trapping())) return;
  os_deliver_input();
  os_litter();
  if (!(muzz_run->flags & MUZZ_RUN_RECORD)) silence();
}

void muzz_os_end_run(void) {
  uint32_t touched = os.touched;
  if (muzz_likely(!touched)) return;
  if (touched & OS_TOUCHED_INPUT) {
    bool unread = !trapping() && muzz_shared->setup.delivery == MUZZ_DELIVERY_STDIN &&
                  muzz_syscall(SYS_lseek, OS_STDIN_FD, 0, SEEK_CUR) == 0;
    if (!unread) muzz_result->flags |= MUZZ_RESULT_READ_INPUT;
  }
  /* Untrapped threads are still running, so the server clears up once they have gone. */
  if (!trapping()) return;
  if (touched & OS_TOUCHED_CHILDREN) os_end_children();
  if (touched & OS_TOUCHED_DESCRIPTORS) os_undo_descriptors();
  if (touched & OS_TOUCHED_MAPPINGS) os_undo_mappings();
  if (touched & OS_TOUCHED_FOLDER) muzz_syscall(SYS_fchdir, OS_HOME_FD);
  if (touched & OS_TOUCHED_UMASK) muzz_syscall(SYS_umask, first_umask);
  if (touched & OS_TOUCHED_SCRATCH) os_empty_scratch();
}

void muzz_os_sweep(void) {
  os_end_children();
  if (os_ledger->littered) os_empty_scratch();
}
