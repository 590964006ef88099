/* The system calls that take a path. */
#include "paths.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

enum intent { LOOK, CHANGE, CREATE };
enum { NONE = -1, MEMORY_DEVICES = 1, RANDOM_DEVICE = 8, URANDOM_DEVICE = 9 };

/* Which of a call's arguments say what. Where there is a folder, it comes just before the path. */
struct shape {
  uint16_t number;
  int8_t path;
  int8_t flags;
  bool has_folder;
  bool follows;
  uint8_t intent;
};

/* clang-format off */
static const struct shape shapes[] = {
    {SYS_newfstatat, 1, 3, true, true, LOOK},       {SYS_statx, 1, 2, true, true, LOOK},
    {SYS_stat, 0, NONE, false, true, LOOK},         {SYS_lstat, 0, NONE, false, false, LOOK},
    {SYS_access, 0, NONE, false, true, LOOK},       {SYS_faccessat, 1, NONE, true, true, LOOK},
    {SYS_faccessat2, 1, 3, true, true, LOOK},       {SYS_statfs, 0, NONE, false, true, LOOK},
    {SYS_readlink, 0, NONE, false, false, LOOK},    {SYS_readlinkat, 1, NONE, true, false, LOOK},
    {SYS_getxattr, 0, NONE, false, true, LOOK},     {SYS_lgetxattr, 0, NONE, false, false, LOOK},
    {SYS_listxattr, 0, NONE, false, true, LOOK},    {SYS_llistxattr, 0, NONE, false, false, LOOK},
    {SYS_chdir, 0, NONE, false, true, LOOK},  {SYS_inotify_add_watch, 1, NONE, false, true, LOOK},
    {SYS_chmod, 0, NONE, false, true, CHANGE},      {SYS_fchmodat, 1, NONE, true, true, CHANGE},
    {SYS_chown, 0, NONE, false, true, CHANGE},      {SYS_lchown, 0, NONE, false, false, CHANGE},
    {SYS_fchownat, 1, 4, true, true, CHANGE},       {SYS_truncate, 0, NONE, false, true, CHANGE},
    {SYS_utime, 0, NONE, false, true, CHANGE},      {SYS_utimes, 0, NONE, false, true, CHANGE},
    {SYS_utimensat, 1, 3, true, true, CHANGE},      {SYS_futimesat, 1, NONE, true, true, CHANGE},
    {SYS_setxattr, 0, NONE, false, true, CHANGE},   {SYS_lsetxattr, 0, NONE, false, false, CHANGE},
    {SYS_removexattr, 0, NONE, false, true, CHANGE},
    {SYS_lremovexattr, 0, NONE, false, false, CHANGE},
    {SYS_mkdir, 0, NONE, false, false, CREATE},     {SYS_mkdirat, 1, NONE, true, false, CREATE},
    {SYS_mknod, 0, NONE, false, false, CREATE},     {SYS_mknodat, 1, NONE, true, false, CREATE},
    {SYS_symlink, 1, NONE, false, false, CREATE},   {SYS_symlinkat, 2, NONE, true, false, CREATE},
};
/* clang-format on */

static long resolve(struct place *place, int folder, const char *path, bool follow) {
  long result = os_resolve(place, folder, path, follow);
  if (!result && place->area == OS_IN_SCRATCH && muzz_shared->setup.delivery == MUZZ_DELIVERY_FILE)
    os_deliver_input();
  return result;
}

/* Until something is changed, the kernel sees the user's files as the target should. */
static bool is_plain(int folder, const char *path) {
  if (os_ledger->littered || !path || os.touched & OS_TOUCHED_FOLDER) return false;
  if (*path != '/') return folder == AT_FDCWD;
  return !os_skip(path, "/dev/") && !os_skip(path, "/proc/") && !os_skip(path, "/sys/") &&
         !os_within(path, os_scratch) && !os_same(path, muzz_shared->setup.input_path);
}

static long change_open_file(struct call *call) {
  const struct descriptor *descriptor = os_descriptor(call->a[0]);
  if (descriptor->flags & OS_USERS || descriptor->kind == OS_INPUT) return 0;
  if (descriptor->kind == OS_FILE || descriptor->kind == OS_FOLDER) os_litter(OS_LITTER);
  return descriptor->kind == OS_OUTPUT ? 0 : os_pass(call);
}

static long use_path(struct call *call) {
  const struct shape *shape = shapes;
  while (shape->number != call->number) shape++;
  const char *path = (char *)call->a[shape->path];
  int folder = shape->has_folder ? call->a[shape->path - 1] : AT_FDCWD;
  long flags = shape->flags == NONE ? 0 : call->a[shape->flags];
  if (call->number == SYS_chdir) os.touched |= OS_TOUCHED_FOLDER;
  if (folder >= 0 && (!path || !*path) && shape->intent != CREATE) {
    if (folder >= MUZZ_FIRST_FD) return -EBADF;
    os_use(folder);
    return shape->intent == LOOK ? os_pass(call) : change_open_file(call);
  }
  if (shape->intent == LOOK && is_plain(folder, path)) return os_pass(call);
  if (path && !*path && flags & AT_EMPTY_PATH) path = ".";

  os_point(call, -1);
  struct place place;
  long result = resolve(&place, folder, path, shape->follows && !(flags & AT_SYMLINK_NOFOLLOW));
  if (!result && shape->intent == CHANGE) result = os_prepare_change(&place, true);
  if (!result && shape->intent == CREATE) result = os_prepare_creation(&place);
  if (result) return result;
  if (call->number == SYS_symlink || call->number == SYS_symlinkat) os_litter(OS_LITTER_LINKS);
  call->a[shape->path] = (long)os_real_path(&place);
  return os_pass(call);
}

static long open_text(const char *text) {
  long fd = muzz_syscall(SYS_memfd_create, "text", MFD_CLOEXEC);
  muzz_syscall(SYS_pwrite64, fd, text, os_length(text), 0);
  return os_opened(fd, OS_FILE, OS_USERS);
}

/* /dev/stdin, /dev/fd/N and their kin. */
static long reopen(const char *path, long fd, int flags, bool writes) {
  if (fd >= MUZZ_FIRST_FD) return -ENOENT;
  os_use(fd);
  const struct descriptor *original = os_descriptor(fd);
  if (original->kind == OS_OUTPUT || original->kind >= OS_PIPE)
    return os_copied(fd,
                     muzz_syscall(SYS_fcntl, fd, flags & O_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD));
  if (writes && (original->kind == OS_INPUT || original->flags & OS_USERS)) return -EACCES;
  return os_copied(fd, muzz_syscall(SYS_open, path, flags & ~O_CREAT));
}

static long open_existing(const struct call *call, const char *path, int flags, unsigned traits) {
  struct stat status;
  long result = muzz_syscall(flags & O_NOFOLLOW ? SYS_lstat : SYS_stat, path, &status);
  if (result) return result;
  enum kind kind = S_ISDIR(status.st_mode) ? OS_FOLDER : OS_FILE;
  if (S_ISFIFO(status.st_mode) && !(flags & O_PATH)) {
    /* Opening one end waits for the other. */
    bool waits = !(flags & O_NONBLOCK) && (flags & O_ACCMODE) != O_RDWR;
    if (waits && !muzz_os_forked) os_uncontrolled(call);
    kind = traits & OS_USERS ? OS_FOREIGN : OS_PIPE;
  } else if (S_ISBLK(status.st_mode) && (flags & O_ACCMODE) != O_RDONLY) {
    return -EACCES;
  } else if (S_ISCHR(status.st_mode)) {
    unsigned device = minor(status.st_rdev);
    if (major(status.st_rdev) != MEMORY_DEVICES)
      kind = OS_FOREIGN;
    else if (device == RANDOM_DEVICE || device == URANDOM_DEVICE)
      kind = OS_RANDOM;
  }
  long fd = os_opened(muzz_syscall(SYS_open, path, flags, 0), kind, traits);
  if (fd >= 0 && kind == OS_PIPE) os.descriptors[fd].channel = OS_NETWORK;
  os_recheck();
  return fd;
}

static long open_system(const struct call *call, const char *path, int flags, bool writes) {
  const char *digits = os_skip(path, "/proc/self/fd/");
  long fd = digits ? os_number(&digits, 10) : -1;
  if (fd >= 0 && !*digits) return reopen(path, fd, flags, writes);
  const char *cpus = os_skip(path, "/sys/devices/system/cpu/");
  if (cpus && (os_same(cpus, "online") || os_same(cpus, "possible") || os_same(cpus, "present")))
    return open_text("0-3\n");
  /* What a program sets in /proc and /sys would outlast the run. */
  if (writes && !os_within(path, "/dev")) path = "/dev/null";
  return open_existing(call, path, flags, OS_USERS);
}

static long open_path(struct call *call) {
  const long *a = call->a + (call->number == SYS_openat);
  int folder = call->number == SYS_openat ? call->a[0] : AT_FDCWD;
  const char *path = (char *)a[0];
  int flags = call->number == SYS_creat ? O_WRONLY | O_CREAT | O_TRUNC : a[1];
  mode_t mode = call->number == SYS_creat ? a[1] : a[2];
  if (flags & O_PATH) flags &= O_PATH | O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW;
  bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & (O_CREAT | O_TRUNC);
  bool exclusive = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
  os_point(call, -1);
  if (!writes && is_plain(folder, path)) return open_existing(call, path, flags, OS_USERS);
  if ((flags & O_TMPFILE) == O_TMPFILE) {
    os_litter(OS_LITTER);
    return os_opened(muzz_syscall(SYS_open, os_scratch, flags, mode), OS_FILE, 0);
  }

  struct place place;
  long result = resolve(&place, folder, path, !(flags & O_NOFOLLOW) && !exclusive);
  if (result) return result;
  if (place.area == OS_IN_SYSTEM) return open_system(call, place.path, flags, writes);
  if (!writes && place.area == OS_IN_SCRATCH && !os_ledger->littered && !(flags & O_DIRECTORY) &&
      place.length > os_scratch_length)
    return os_opened(muzz_syscall(SYS_open, place.path, flags), OS_FILE, 0); /* the input */
  if (flags & O_CREAT && muzz_syscall(SYS_lstat, os_real_path(&place), &(struct stat){0}) < 0) {
    result = os_prepare_creation(&place);
    if (!result) result = muzz_syscall(SYS_open, os_real_path(&place), flags, mode);
    if (result == -ENOSPC) os_count_written(result);
    return os_opened(result, OS_FILE, 0);
  }
  if (exclusive) return -EEXIST;
  if (writes) result = os_prepare_change(&place, !(flags & O_TRUNC));
  if (result) return result;
  const char *real = os_real_path(&place);
  return open_existing(call, real, flags, os_within(real, os_scratch) ? 0 : OS_USERS);
}

static long remove_path(struct call *call) {
  bool relative = call->number == SYS_unlinkat;
  os_point(call, -1);
  struct place place;
  long result = resolve(&place, relative ? call->a[0] : AT_FDCWD, (char *)call->a[relative], false);
  if (result) return result;
  if (os_same(place.path, os_scratch)) return -EBUSY;
  return os_remove(&place, relative ? call->a[2] & AT_REMOVEDIR : call->number == SYS_rmdir);
}

static long use_two_paths(struct call *call) {
  const long *a = call->a;
  bool relative = call->number != SYS_rename && call->number != SYS_link;
  bool links = call->number == SYS_link || call->number == SYS_linkat;
  unsigned flags = call->number == SYS_renameat2 || call->number == SYS_linkat ? a[4] : 0;
  os_point(call, -1);
  struct place from, to;
  long result = resolve(&from, relative ? a[0] : AT_FDCWD, (char *)a[relative],
                        links && flags & AT_SYMLINK_FOLLOW);
  if (!result)
    result = resolve(&to, relative ? a[2] : AT_FDCWD, (char *)a[relative ? 3 : 1], false);
  if (result) return result;
  /* A link may come into the scratch folder this way. */
  if (from.area != OS_IN_SCRATCH) os_litter(OS_LITTER_LINKS);
  if (os_same(from.path, os_scratch)) return -EBUSY;
  if (!links) return os_rename(&from, &to, flags);
  /* This is how a file that was opened without a name gets one. */
  const char *digits = os_skip(from.path, "/proc/self/fd/");
  if (!digits || os_descriptor(os_number(&digits, 10))->flags & OS_USERS)
    result = os_prepare_change(&from, true);
  if (!result) result = os_prepare_creation(&to);
  if (result) return result;
  return muzz_syscall(SYS_linkat, AT_FDCWD, os_real_path(&from), AT_FDCWD, os_real_path(&to),
                      flags);
}

static long get_folder(struct call *call) {
  struct place place;
  long result = os_locate(&place, AT_FDCWD);
  const char *path = place.length ? place.path : "/";
  if (result) return result;
  size_t size = os_length(path) + 1;
  if (size > (size_t)call->a[1]) return -ERANGE;
  muzz_copy((void *)call->a[0], path, size);
  return size;
}

static long change_surroundings(struct call *call) {
  os.touched |= call->number == SYS_umask ? OS_TOUCHED_UMASK : OS_TOUCHED_FOLDER;
  return os_pass(call);
}

#define PATH(name) RULE(name, use_path, OS_CHILD)
#define OPEN_FILE(name) RULE(name, change_open_file, OS_FD | OS_CHILD)
/* clang-format off */
const struct rule os_file_rules[] = {
    PATH(newfstatat), PATH(statx), PATH(stat), PATH(lstat), PATH(access), PATH(faccessat),
    PATH(faccessat2), PATH(statfs), PATH(readlink), PATH(readlinkat), PATH(getxattr),
    PATH(lgetxattr), PATH(listxattr), PATH(llistxattr), PATH(chdir), PATH(inotify_add_watch),
    PATH(chmod), PATH(fchmodat), PATH(chown), PATH(lchown), PATH(fchownat), PATH(truncate),
    PATH(utime), PATH(utimes), PATH(utimensat), PATH(futimesat), PATH(setxattr), PATH(lsetxattr),
    PATH(removexattr), PATH(lremovexattr), PATH(mkdir), PATH(mkdirat), PATH(mknod), PATH(mknodat),
    PATH(symlink), PATH(symlinkat),
    OPEN_FILE(fchmod), OPEN_FILE(fchown), OPEN_FILE(fsetxattr), OPEN_FILE(fremovexattr),
    RULE(open, open_path, OS_CHILD), RULE(openat, open_path, OS_CHILD),
    RULE(creat, open_path, OS_CHILD),
    RULE(unlink, remove_path, OS_CHILD), RULE(unlinkat, remove_path, OS_CHILD),
    RULE(rmdir, remove_path, OS_CHILD),
    RULE(rename, use_two_paths, OS_CHILD), RULE(renameat, use_two_paths, OS_CHILD),
    RULE(renameat2, use_two_paths, OS_CHILD), RULE(link, use_two_paths, OS_CHILD),
    RULE(linkat, use_two_paths, OS_CHILD),
    RULE(fstat, os_pass, OS_FD), RULE(getdents64, os_list, OS_FD | OS_CHILD),
    RULE(getcwd, get_folder, OS_CHILD), RULE(fchdir, change_surroundings, OS_FD | OS_CHILD),
    RULE(umask, change_surroundings, 0),
    {0},
};
/* clang-format on */
