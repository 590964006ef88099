/* Decides whether a run keeps its files in memory, and sends each call there or to the kernel. */
#include "memory_files.h"
#include "detect/races/races.h"

#include <sys/mman.h>
#include <unistd.h>

/* Each abandoned run doubles the number of runs that go straight to real files, up to
 * 2^MAX_SETBACKS. A program that always needs real files thus wastes hardly any runs. */
enum { MAX_SETBACKS = 12 };

static enum { UNDECIDED, IN_MEMORY, REAL } files;

bool os_choose_memory_files(void) {
#ifdef MUZZ_FAST
  if (files != UNDECIDED || !muzz_epoch) return files == IN_MEMORY;
  files = REAL;
  if (!os_resets() || muzz_run->flags & MUZZ_RUN_RECORD || muzz_shared->control.repeat)
    return false;
  if (os_ledger->real_file_runs) return os_ledger->real_file_runs--, false;
  files = IN_MEMORY;
  os.touched |= OS_TOUCHED_MEMORY_FILES;
  if (muzz_shared->setup.delivery == MUZZ_DELIVERY_FILE)
    os_memory_add_input(muzz_shared->inputs + muzz_run->input_offset, muzz_run->input_size);
#endif
  return files == IN_MEMORY;
}

bool muzz_os_files_in_memory(void) { return files == IN_MEMORY; }

void os_need_real_files(void) {
  os_imitate_only_if(files != IN_MEMORY);
  if (muzz_epoch) files = REAL;
}

void os_end_memory_files(void) {
  os_ledger->littered = 0;
  os_empty_backings();
  if (!muzz_shared->control.repeat) {
    os_ledger->setbacks -= os_ledger->setbacks > 0;
    return;
  }
  /* A handler that was cut short may have had descriptors of its own. */
  for (uint32_t fd = 3; fd < os.descriptor_end; fd++)
    if (!os.descriptors[fd].kind) muzz_syscall(SYS_close, fd);
  muzz_syscall(SYS_close_range, os.descriptor_end, MUZZ_FIRST_FD - 1);
  if (muzz_is_in_doubt()) return;
  os_ledger->setbacks += os_ledger->setbacks < MAX_SETBACKS;
  os_ledger->real_file_runs = (1U << os_ledger->setbacks) - 2;
}

static long pass(long number, const long *a) {
  return muzz_syscall6(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static bool is_memory_path(int folder, const char *path) {
  if (!path) return false;
  /* The kernel knows neither what a memory file's descriptor is open on, nor what lies below it. */
  os_imitate_only_if(*path == '/' ? !os_any_memory_file() || !os_within(path, "/proc")
                                  : !os_is_memory_file(folder));
  return os_within(path, os_scratch) && os_choose_memory_files();
}

/* `a` begins at the path. No memory file is a link, so flags about links make no difference. */
static long use_memory_path(long number, const long *a) {
  const char *path = (char *)a[0];
  struct node *node;
  switch (number) {
  case SYS_openat:
    return os_memory_open(path, (int)a[1], a[2]);
  case SYS_mkdirat:
    return os_memory_make(path, S_IFDIR | os_permitted(a[1]), &node);
  case SYS_unlinkat:
    return os_memory_remove(path, a[1] & AT_REMOVEDIR);
  default:
    break;
  }
  long result = os_memory_find(path, &node);
  if (result) return result;
  switch (number) {
  case SYS_readlinkat:
    return -EINVAL;
  case SYS_faccessat:
    os_imitate_only_if(!((int)a[1] & ~(R_OK | W_OK)));
    return 0;
  default:
    return os_memory_status(node, (struct stat *)a[1]);
  }
}

static long route(long number, const long *a) {
  switch (number) {
  case SYS_newfstatat:
    if (os_is_memory_file(a[0]) && a[1] && !*(char *)a[1] && a[3] & AT_EMPTY_PATH)
      return os_memory_call(SYS_fstat, (long[4]){a[0], a[2]});
    /* fall through */
  case SYS_openat:
  case SYS_mkdirat:
  case SYS_faccessat:
  case SYS_readlinkat:
  case SYS_unlinkat:
    if (is_memory_path((int)a[0], (char *)a[1])) return use_memory_path(number, a + 1);
    break;
  case SYS_renameat2:
    if (!a[4] && is_memory_path((int)a[0], (char *)a[1]) && is_memory_path((int)a[2], (char *)a[3]))
      return os_memory_rename((char *)a[1], (char *)a[3]);
    os_need_real_files();
    break;
  case SYS_mmap:
    if (!(a[3] & MAP_ANONYMOUS) && os_is_memory_file(a[4])) return os_memory_call(number, a);
    break;
    /* clang-format off */
  case SYS_read: case SYS_write: case SYS_pread64: case SYS_pwrite64: case SYS_readv:
  case SYS_writev: case SYS_lseek: case SYS_fstat: case SYS_getdents64: case SYS_ftruncate:
  case SYS_fcntl: case SYS_flock: case SYS_ioctl: case SYS_close: case SYS_dup:
  case SYS_preadv: case SYS_pwritev: case SYS_fstatfs: case SYS_fallocate:
    if (os_is_memory_file(a[0])) return os_memory_call(number, a);
    break;
  /* These have nothing to do with files, or mappings.c has seen to that. */
  case SYS_munmap: case SYS_mprotect: case SYS_mremap: case SYS_madvise:
  case SYS_pipe2: case SYS_eventfd2: case SYS_umask:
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
