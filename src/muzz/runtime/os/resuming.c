/* What an opening leaves outside memory, and how the runs that resume from it get that back.
 *
 * The end of each run closes its descriptors as usual, so they are opened again from copies. */
#include "files/memory_files.h"
#include "network/network.h"

#include <unistd.h>

/* With more, opening them again would take as long as many an opening. */
enum { MAX_KEPT = 32 };
/* With real files, a run's changes to the scratch folder could not be taken back. */
enum {
  COVERED = OS_TOUCHED_DESCRIPTORS | OS_TOUCHED_INPUT | OS_TOUCHED_MAPPINGS,
  COVERED_IN_MEMORY = COVERED | OS_TOUCHED_SCRATCH | OS_TOUCHED_MEMORY_FILES,
};

static struct kept {
  int fd;
  int source; /* of which it is a copy: `fd` if that is lasting, or -1 if it is closed */
  int flags;
  bool closes_on_exec;
  int64_t offset; /* negative if the kernel keeps none */
} kept[MAX_KEPT];
static uint32_t kept_count;

void os_before_call(long number) {
  switch (number) {
    /* clang-format off */
  case SYS_pipe2: case SYS_eventfd2: case SYS_epoll_create1: case SYS_timerfd_create:
  case SYS_signalfd4: case SYS_inotify_init1: case SYS_memfd_create: case SYS_socket:
  case SYS_socketpair: case SYS_clone: case SYS_chdir: case SYS_fchdir: case SYS_umask:
    /* clang-format on */
    muzz_end_opening();
  default:
    break;
  }
}

void muzz_os_drop_kept(void) {
  while (kept_count)
    if (kept[--kept_count].source > MUZZ_LAST_FD) muzz_syscall(SYS_close, kept[kept_count].source);
}

#ifdef MUZZ_FAST
static uint32_t littered;

/* Whether the descriptor differs from what the end of a run leaves. */
static bool needs_keeping(int fd) {
  struct descriptor entry = os.descriptors[fd];
  if (!(entry.flags & OS_LASTING)) return entry.kind || fd < 3;
  return entry.flags & OS_MOVED || (entry.kind == OS_INPUT && os.touched & OS_TOUCHED_INPUT);
}

bool muzz_os_can_resume(void) {
  bool in_memory = muzz_os_files_in_memory();
  bool has_real_input = !in_memory && os.touched & OS_TOUCHED_INPUT &&
                        muzz_shared->setup.delivery == MUZZ_DELIVERY_FILE;
  if (!os_resets() || os.touched & ~(in_memory ? COVERED_IN_MEMORY : COVERED) || has_real_input ||
      os_has_origins() || os_any_backing() || !os_can_keep_mappings())
    return false;
  uint32_t count = 0;
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++) {
    if (os.descriptors[fd].kind >= OS_PIPE) return false;
    count += needs_keeping((int)fd);
  }
  return count <= MAX_KEPT;
}

static bool keep(int fd) {
  struct descriptor entry = os.descriptors[fd];
  struct kept *each = &kept[kept_count++];
  *each = (struct kept){fd, -1, .offset = -1};
  if (!entry.kind) return true;
  each->closes_on_exec = muzz_syscall(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC;
  if (os_is_memory_file(fd)) return each->source = OS_HOME_FD, true;
  each->flags = (int)muzz_syscall(SYS_fcntl, fd, F_GETFL);
  if (entry.kind != OS_OUTPUT) each->offset = muzz_syscall(SYS_lseek, fd, 0, SEEK_CUR);
  each->source = entry.flags & OS_LASTING
                     ? fd
                     : (int)muzz_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, MUZZ_LAST_FD + 1);
  return each->source >= 0;
}

bool muzz_os_keep(void) {
  littered = os_ledger->littered;
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++)
    if (needs_keeping((int)fd) && !keep((int)fd)) return muzz_os_drop_kept(), false;
  os_copy_mappings();
  return true;
}

void muzz_os_resume(void) {
  os_clear_network();
  os_forget_origins();
  os_ledger->littered = littered;
  os_map_again();
  for (const struct kept *each = kept; each < kept + kept_count; each++) {
    if (each->source < 0)
      muzz_syscall(SYS_close, each->fd);
    else if (each->source != each->fd)
      muzz_syscall(SYS_dup3, each->source, each->fd, each->closes_on_exec ? O_CLOEXEC : 0);
    if (each->offset < 0) continue;
    muzz_syscall(SYS_lseek, each->fd, each->offset, SEEK_SET);
    if (each->source != each->fd) muzz_syscall(SYS_fcntl, each->fd, F_SETFL, each->flags);
  }
}
#endif
