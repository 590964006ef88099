/* Decides whether a run keeps its files in memory, and sends each call there or to the kernel. */
#include "memory_files.h"

#include <sys/mman.h>
#include <unistd.h>

/* After so many abandoned runs in a row, only one run in 2^MAX_SETBACKS tries again. */
enum { MAX_SETBACKS = 12 };

static enum { UNDECIDED, IN_MEMORY, REAL } files;

bool os_stages(void) {
#ifdef MUZZ_FAST
  if (files != UNDECIDED || !muzz_epoch) return files == IN_MEMORY;
  files = REAL;
  if (!os_resets() || muzz_run->flags & MUZZ_RUN_RECORD || muzz_shared->control.repeat)
    return false;
  if (os_ledger->unstaged_runs) return os_ledger->unstaged_runs--, false;
  files = IN_MEMORY;
  os.touched |= OS_TOUCHED_STAGE;
  if (muzz_shared->setup.delivery == MUZZ_DELIVERY_FILE)
    os_stage_input(muzz_shared->inputs + muzz_run->input_offset, muzz_run->input_size);
#endif
  return files == IN_MEMORY;
}

bool muzz_os_staged(void) { return files == IN_MEMORY; }

void os_need_real_files(void) {
  os_stage_only_if(files != IN_MEMORY);
  if (muzz_epoch) files = REAL;
}

void os_end_staging(void) {
  os_ledger->littered = 0;
  if (!muzz_shared->control.repeat) {
    os_ledger->setbacks -= os_ledger->setbacks > 0;
    return;
  }
  /* A handler that was cut short may have had descriptors of its own. */
  for (uint32_t fd = 3; fd < os.descriptor_end; fd++)
    if (!os.descriptors[fd].kind) muzz_syscall(SYS_close, fd);
  muzz_syscall(SYS_close_range, os.descriptor_end, MUZZ_FIRST_FD - 1);
  os_ledger->setbacks += os_ledger->setbacks < MAX_SETBACKS;
  os_ledger->unstaged_runs = (1U << os_ledger->setbacks) - 2;
}

static long pass(long number, const long *a) {
  return muzz_syscall6(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static bool is_staged_path(int folder, const char *path) {
  if (!path) return false;
  /* The kernel knows neither what a staged descriptor is open on, nor what lies below it. */
  os_stage_only_if(*path == '/' ? !os_any_staged() || !os_within(path, "/proc")
                                : !os_is_staged(folder));
  return os_within(path, os_scratch) && os_stages();
}

/* `a` begins at the path. Nothing staged is a link, so it is all one whether links are followed. */
static long use_staged_path(long number, const long *a) {
  const char *path = (char *)a[0];
  struct node *node;
  switch (number) {
  case SYS_openat:
    return os_staged_open(path, (int)a[1], a[2]);
  case SYS_mkdirat:
    return os_staged_make(path, S_IFDIR | os_permitted(a[1]), &node);
  case SYS_unlinkat:
    return os_staged_remove(path, a[1] & AT_REMOVEDIR);
  default:
    break;
  }
  long result = os_staged_find(path, &node);
  if (result) return result;
  switch (number) {
  case SYS_readlinkat:
    return -EINVAL;
  case SYS_faccessat:
    os_stage_only_if(!((int)a[1] & ~(R_OK | W_OK)));
    return 0;
  default:
    return os_staged_status(node, (struct stat *)a[1]);
  }
}

static long route(long number, const long *a) {
  switch (number) {
  case SYS_newfstatat:
    if (os_is_staged(a[0]) && a[1] && !*(char *)a[1] && a[3] & AT_EMPTY_PATH)
      return os_staged_call(SYS_fstat, (long[4]){a[0], a[2]});
    /* fall through */
  case SYS_openat:
  case SYS_mkdirat:
  case SYS_faccessat:
  case SYS_readlinkat:
  case SYS_unlinkat:
    if (is_staged_path((int)a[0], (char *)a[1])) return use_staged_path(number, a + 1);
    break;
  case SYS_renameat2:
    if (!a[4] && is_staged_path((int)a[0], (char *)a[1]) && is_staged_path((int)a[2], (char *)a[3]))
      return os_staged_rename((char *)a[1], (char *)a[3]);
    os_need_real_files();
    break;
  case SYS_mmap:
    if (!(a[3] & MAP_ANONYMOUS) && os_is_staged(a[4])) return os_staged_map(a);
    break;
    /* clang-format off */
  case SYS_read: case SYS_write: case SYS_pread64: case SYS_pwrite64: case SYS_readv:
  case SYS_writev: case SYS_lseek: case SYS_fstat: case SYS_getdents64: case SYS_ftruncate:
  case SYS_fcntl: case SYS_flock: case SYS_ioctl: case SYS_close: case SYS_dup:
    if (os_is_staged(a[0])) return os_staged_call(number, a);
    break;
  /* These have nothing to do with files. */
  case SYS_munmap: case SYS_pipe2: case SYS_eventfd2: case SYS_umask:
  case SYS_getuid: case SYS_geteuid: case SYS_getgid: case SYS_getegid: case SYS_getppid:
  case SYS_uname: case SYS_sysinfo: case SYS_membarrier:
    /* clang-format on */
    break;
  default:
    os_need_real_files();
  }
  return pass(number, a);
}

long os_kernel6(long number, const long *a) {
  return files == REAL ? pass(number, a) : route(number, a);
}
