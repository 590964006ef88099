/* Opening a file, and finding out what kind of descriptor that gives. */
#include "os/confinement.h"
#include "paths.h"

#include <sys/sysmacros.h>

/* Major and minor device numbers. */
enum { MEMORY_DEVICES = 1, NULL_DEVICE = 3, ZERO = 5, FULL = 7, RANDOM = 8, URANDOM = 9 };
enum { TERMINAL_DEVICES = 5, OWN_TERMINAL = 0, NEW_TERMINAL = 2 };

/* /dev/stdin, /dev/fd/N and their kin. */
static long reopen(const char *path, long fd, int flags, bool writes) {
  if (fd >= MUZZ_FIRST_FD) return -ENOENT;
  os_use(fd);
  const struct descriptor *original = os_descriptor(fd);
  if (original->kind == OS_OUTPUT || original->kind >= OS_PIPE)
    return os_copied(fd, os_kernel(SYS_fcntl, fd, flags & O_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD));
  if (writes && (original->kind == OS_INPUT || original->flags & OS_USERS)) return -EACCES;
  return os_copied(fd, os_kernel(SYS_openat, AT_FDCWD, path, flags & ~O_CREAT));
}

static long try_writing_end(const struct attempt *attempt) {
  long fd = os_kernel(SYS_openat, AT_FDCWD, attempt->a[0], attempt->a[1] | O_NONBLOCK);
  return fd == -ENXIO ? -EAGAIN : os_opened(fd, OS_PIPE, 0);
}

/* tee consumes nothing, and finds the end of the data only if there is no writer. */
static long find_writer(const struct attempt *attempt) {
  int fd = attempt->a[0], sink[2] = {-1, -1};
  if (os_ready(fd, POLLIN)) return fd;
  os_kernel(SYS_pipe2, sink);
  long result = os_kernel(SYS_tee, fd, sink[1], 1, SPLICE_F_NONBLOCK);
  os_kernel(SYS_close, sink[0]);
  os_kernel(SYS_close, sink[1]);
  return result ? fd : -EAGAIN;
}

/* Opening one end of a named pipe waits for the other. */
static long open_named_pipe(const struct call *call, const char *path, int flags) {
  bool waits = !(flags & O_NONBLOCK) && (flags & O_ACCMODE) != O_RDWR && !muzz_os_forked;
  bool writes = (flags & O_ACCMODE) == O_WRONLY;
  long fd = waits && writes
                ? os_persist(call, (struct attempt){try_writing_end, {(long)path, flags}, 0})
                : os_opened(os_kernel(SYS_openat, AT_FDCWD, path, flags | (waits ? O_NONBLOCK : 0)),
                            OS_PIPE, 0);
  if (fd < 0) return fd;
  os.descriptors[fd].channel = OS_NETWORK;
  os_recheck();
  if (!waits) return fd;
  os_kernel(SYS_fcntl, fd, F_SETFL, flags);
  long result = writes ? fd : os_persist(call, (struct attempt){find_writer, {fd}, 0});
  if (result < 0) os_call(SYS_close, fd);
  return result;
}

/* The kind of a device that no other program is affected by, or OS_CLOSED for any other. */
static enum kind harmless_device(const struct stat *status) {
  unsigned family = S_ISCHR(status->st_mode) ? major(status->st_rdev) : 0;
  unsigned device = minor(status->st_rdev);
  if (family == TERMINAL_DEVICES)
    return device == OWN_TERMINAL || device == NEW_TERMINAL ? OS_FOREIGN : OS_CLOSED;
  if (family != MEMORY_DEVICES) return OS_CLOSED;
  if (device == RANDOM || device == URANDOM) return OS_RANDOM;
  return device == NULL_DEVICE || device == ZERO || device == FULL ? OS_FILE : OS_CLOSED;
}

static long open_existing(const struct call *call, const char *path, int flags, unsigned traits) {
  struct stat status;
  long result = os_kernel(SYS_newfstatat, AT_FDCWD, path, &status,
                          flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
  if (result) return result;
  mode_t mode = flags & O_PATH && !S_ISDIR(status.st_mode) ? S_IFREG : status.st_mode;
  if (S_ISFIFO(mode) && !(traits & OS_USERS)) return open_named_pipe(call, path, flags);
  enum kind kind = S_ISDIR(mode) ? OS_FOLDER : OS_FILE;
  if (S_ISCHR(mode) || S_ISBLK(mode) || S_ISFIFO(mode)) kind = harmless_device(&status);
  if (kind == OS_CLOSED) {
    /* Another program may be at the other end, unless the namespaces keep that away. */
    os_need_isolation(os_name(call));
    os_need_real_files();
    kind = OS_FOREIGN;
  }
  return os_opened(os_kernel(SYS_openat, AT_FDCWD, path, flags, 0), kind, traits);
}

static long open_system(const struct call *call, struct place *place, int flags, bool writes) {
  const char *path = os_real_path(place);
  long described = writes ? -ENOSYS : os_open_in_proc(place, flags);
  if (described == -ENOSYS && !writes) described = os_open_processor_file(path, flags);
  if (described != -ENOSYS) return described;
  const char *digits = os_skip(path, "/proc/self/fd/");
  long fd = digits ? os_number(&digits, 10) : -1;
  if (fd >= 0 && !*digits) return reopen(path, fd, flags, writes);
  /* What a program sets in /proc and /sys would outlast the run. */
  struct stat status;
  if (writes && !os_lstat(path, &status) && S_ISREG(status.st_mode)) path = "/dev/null";
  return open_existing(call, path, flags, OS_USERS | OS_SYSTEM);
}

static long create(struct place *place, int flags, mode_t mode) {
  long result = os_prepare_creation(place);
  if (!result) result = os_kernel(SYS_openat, AT_FDCWD, os_real_path(place), flags, mode);
  if (result == -ENOSPC) os_count_written(result);
  if (result >= 0) os_date_entry(place, true);
  return os_opened(result, OS_FILE, 0);
}

long os_open(struct call *call) {
  int folder = call->a[0], flags = call->a[2];
  const char *path = (char *)call->a[1];
  mode_t mode = call->a[3];
  if (flags & O_PATH) flags &= O_PATH | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW;
  bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & (O_CREAT | O_TRUNC);
  bool exclusive = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  os_point(call, -1);
  if (!writes && os_is_plain(folder, path)) return open_existing(call, path, flags, OS_USERS);

  struct place place;
  bool follow = !(flags & O_NOFOLLOW) && !exclusive;
  long result = (flags & O_CREAT ? os_reach : os_reach_file)(&place, folder, path, follow);
  if (result) return result;
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    result = os_check_folder(&place);
    if (result) return result;
    os_litter(OS_LITTER);
    return os_opened(os_kernel(SYS_openat, AT_FDCWD, os_scratch, flags, mode), OS_FILE, 0);
  }
  if (flags & O_CREAT && place.has_slash && !place.dots) return -EISDIR;
  if (place.area == OS_IN_SYSTEM) return open_system(call, &place, flags, writes);
  if (!writes && os_same(place.path, muzz_shared->setup.input_path) && !os_ledger->littered)
    return os_opened(os_kernel(SYS_openat, AT_FDCWD, place.path, flags), OS_FILE, 0);
  if (flags & O_CREAT && !os_exists(&place)) return create(&place, flags, mode);
  if (exclusive) return -EEXIST;
  if (place.is.error) return place.is.error;
  if (flags & O_DIRECTORY && (result = os_check_folder(&place))) return result;
  if (writes && ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC))
    result = os_prepare_writing(&place, !(flags & O_TRUNC));
  if (result) return result;
  const char *real = os_real_path(&place);
  unsigned traits = place.area == OS_IN_PRIVATE || os_within(real, os_scratch) ? 0 : OS_USERS;
  long fd =
      S_ISREG(place.is.mode)
          ? os_opened(os_kernel(SYS_openat, AT_FDCWD, real, flags & ~O_CREAT), OS_FILE, traits)
          : open_existing(call, real, flags, traits);
  if (fd >= 0 && flags & O_TRUNC && !traits) os_date(fd, NULL);
  return fd;
}
