/* The system calls that take a path. */
#include "os/confinement.h"
#include "paths.h"

enum intent { LOOK, CHANGE, CREATE };
enum { NONE = -1 };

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
    {SYS_newfstatat, 1, 3, true, true, LOOK}, {SYS_statx, 1, 2, true, true, LOOK},
    {SYS_faccessat, 1, NONE, true, true, LOOK}, {SYS_faccessat2, 1, 3, true, true, LOOK},
    {SYS_statfs, 0, NONE, false, true, LOOK}, {SYS_readlinkat, 1, NONE, true, false, LOOK},
    {SYS_getxattr, 0, NONE, false, true, LOOK}, {SYS_lgetxattr, 0, NONE, false, false, LOOK},
    {SYS_listxattr, 0, NONE, false, true, LOOK}, {SYS_llistxattr, 0, NONE, false, false, LOOK},
    {SYS_chdir, 0, NONE, false, true, LOOK}, {SYS_inotify_add_watch, 1, NONE, false, true, LOOK},
    {SYS_fchmodat, 1, NONE, true, true, CHANGE}, {SYS_fchownat, 1, 4, true, true, CHANGE},
    {SYS_truncate, 0, NONE, false, true, CHANGE}, {SYS_utimensat, 1, 3, true, true, CHANGE},
    {SYS_setxattr, 0, NONE, false, true, CHANGE}, {SYS_lsetxattr, 0, NONE, false, false, CHANGE},
    {SYS_removexattr, 0, NONE, false, true, CHANGE},
    {SYS_lremovexattr, 0, NONE, false, false, CHANGE}, {SYS_mkdirat, 1, NONE, true, false, CREATE},
    {SYS_mknodat, 1, NONE, true, false, CREATE}, {SYS_symlinkat, 2, NONE, true, false, CREATE},
};
/* clang-format on */

long os_reach(struct place *place, int folder, const char *path, bool follow) {
  long result = os_resolve(place, folder, path, follow);
  if (!result && muzz_shared->setup.delivery == MUZZ_DELIVERY_FILE && place->length &&
      os_within(place->path, os_scratch))
    os_deliver_input();
  return result;
}

long os_reach_file(struct place *place, int folder, const char *path, bool follow) {
  follow |= path && *path && path[os_length(path) - 1] == '/';
  long result = os_reach(place, folder, path, follow);
  return !result && place->has_slash ? os_check_folder(place) : result;
}

bool os_is_plain(int folder, const char *path) {
  if (os_ledger->littered || !path || os.touched & OS_TOUCHED_FOLDER || os_kernel_overlays())
    return false;
  if (*path != '/') return folder == AT_FDCWD;
  return !os_skip(path, "/dev/") && !os_skip(path, "/proc/") && !os_skip(path, "/sys/") &&
         !os_within(path, os_scratch) && !os_same(path, muzz_shared->setup.input_path);
}

static bool sets_time_to_now(const struct call *call) {
  const struct timespec *times = (struct timespec *)call->a[2];
  if (call->number == SYS_utimensat) return !times || times[1].tv_nsec == UTIME_NOW;
  return call->number == SYS_truncate;
}

static long change_open_file(struct call *call) {
  const struct descriptor *descriptor = os_descriptor(call->a[0]);
  /* What cannot be copied, such as a device, only seems to change. */
  if (descriptor->kind == OS_INPUT || !os_own_descriptor(call->a[0])) return 0;
  if (descriptor->kind == OS_FILE || descriptor->kind == OS_FOLDER) os_litter(OS_LITTER);
  if (descriptor->kind == OS_OUTPUT) return 0;
  long result = os_pass(call);
  if (!result && sets_time_to_now(call)) os_date(call->a[0], NULL);
  return result;
}

static long look_at_open_file(struct call *call) { return os_look(call, NULL); }

static long change_surroundings(struct call *call) {
  os.touched |= call->number == SYS_umask ? OS_TOUCHED_UMASK : OS_TOUCHED_FOLDER;
  os_forget_working_folder();
  return os_pass(call);
}

/* Returns 0 for a link that the kernel can answer for. */
__attribute__((noinline)) static long read_proc_link(struct call *call, struct place *place) {
  char target[PATH_MAX];
  long length = OS_MIN(os_proc_link(place, target, sizeof target), (int)call->a[3]);
  if (length > 0) muzz_copy((void *)call->a[2], target, length);
  return length > 0 ? length : 0;
}

static long create_at(struct call *call, struct place *place, long *path) {
  if (place->has_slash && call->number != SYS_mkdirat) return os_exists(place) ? -EEXIST : -ENOENT;
  long result = os_prepare_creation(place);
  if (result) return result;
  if (call->number == SYS_symlinkat) os_litter(OS_LITTER_LINKS);
  *path = (long)os_real_path(place);
  result = os_pass(call);
  if (!result) os_date_entry(place, call->number != SYS_linkat);
  return result;
}

static long use_path(struct call *call) {
  const struct shape *shape = shapes;
  while (shape->number != call->number) shape++;
  const char *path = (char *)call->a[shape->path];
  int folder = shape->has_folder ? call->a[shape->path - 1] : AT_FDCWD;
  long flags = shape->flags == NONE ? 0 : call->a[shape->flags];

  if (folder >= 0 && (!path || !*path) && shape->intent != CREATE) {
    if (folder >= MUZZ_FIRST_FD) return -EBADF;
    os_use(folder);
    return shape->intent == LOOK ? look_at_open_file(call) : change_open_file(call);
  }
  os_point(call, -1);
  if (shape->intent == LOOK && call->number != SYS_chdir && os_is_plain(folder, path))
    return os_look(call, NULL);
  if (path && !*path && flags & AT_EMPTY_PATH) path = ".";

  struct place place;
  if (shape->intent == CREATE)
    return os_reach(&place, folder, path, false) ?: create_at(call, &place, &call->a[shape->path]);
  long result =
      os_reach_file(&place, folder, path, shape->follows && !(flags & AT_SYMLINK_NOFOLLOW));
  if (!result && shape->intent == CHANGE)
    result = (call->number == SYS_truncate ? os_prepare_writing : os_prepare_change)(&place, true);
  if (!result && call->number == SYS_readlinkat) result = read_proc_link(call, &place);
  if (result) return result;
  call->a[shape->path] = (long)os_real_path(&place);
  if (call->number == SYS_chdir) return change_surroundings(call);
  if (shape->intent == LOOK) return os_look(call, &place);
  result = os_pass(call);
  if (!result && sets_time_to_now(call)) os_date(AT_FDCWD, os_real_path(&place));
  return result;
}

static long remove_path(struct call *call) {
  os_point(call, -1);
  struct place place;
  long result = os_reach(&place, call->a[0], (char *)call->a[1], false);
  if (result) return result;
  if (os_same(place.path, os_scratch)) return -EBUSY;
  return os_remove(&place, call->a[2] & AT_REMOVEDIR);
}

static long use_two_paths(struct call *call) {
  const long *a = call->a;
  bool links = call->number == SYS_linkat;
  unsigned flags = call->number == SYS_renameat2 || call->number == SYS_linkat ? a[4] : 0;
  os_point(call, -1);
  struct place from, to;
  long result = links ? os_reach_file(&from, a[0], (char *)a[1], flags & AT_SYMLINK_FOLLOW)
                      : os_reach(&from, a[0], (char *)a[1], false);
  if (!result && links) result = from.is.error;
  if (!result) result = os_reach(&to, a[2], (char *)a[3], false);
  if (result) return result;
  /* A link may come into the scratch folder this way. */
  if (from.area != OS_IN_PRIVATE) os_litter(OS_LITTER_LINKS);
  if (os_same(from.path, os_scratch)) return -EBUSY;
  if (!links) return os_rename(&from, &to, flags);
  /* This is how a file that was opened without a name gets one. */
  const char *digits = os_skip(from.path, "/proc/self/fd/");
  if (!digits || os_descriptor(os_number(&digits, 10))->flags & OS_USERS)
    result = os_prepare_change(&from, true);
  if (result) return result;
  struct call link = {SYS_linkat, {AT_FDCWD, (long)os_real_path(&from), AT_FDCWD, 0, flags}};
  return create_at(&link, &to, &link.a[3]);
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

#define PATH(name) RULE(name, use_path, OS_CHILD)
#define OPEN_FILE(name) RULE(name, change_open_file, OS_FD | OS_CHILD)
/* clang-format off */
const struct rule os_file_rules[] = {
    PATH(newfstatat), PATH(statx), PATH(faccessat), PATH(faccessat2), PATH(statfs),
    PATH(readlinkat), PATH(getxattr), PATH(lgetxattr), PATH(listxattr), PATH(llistxattr),
    PATH(chdir), PATH(inotify_add_watch), PATH(fchmodat), PATH(fchownat), PATH(truncate),
    PATH(utimensat), PATH(setxattr), PATH(lsetxattr), PATH(removexattr), PATH(lremovexattr),
    PATH(mkdirat), PATH(mknodat), PATH(symlinkat), OPEN_FILE(fchmod), OPEN_FILE(fchown),
    OPEN_FILE(fsetxattr), OPEN_FILE(fremovexattr), RULE(openat, os_open, OS_CHILD),
    RULE(unlinkat, remove_path, OS_CHILD), RULE(renameat, use_two_paths, OS_CHILD),
    RULE(renameat2, use_two_paths, OS_CHILD), RULE(linkat, use_two_paths, OS_CHILD),
    RULE(fstat, look_at_open_file, OS_FD | OS_CHILD), RULE(getdents64, os_list, OS_FD | OS_CHILD),
    RULE(getcwd, get_folder, OS_CHILD), RULE(fchdir, change_surroundings, OS_FD | OS_CHILD),
    RULE(umask, change_surroundings, 0), {0},
};
/* clang-format on */
