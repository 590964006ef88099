/* Copies one of the user's files into the overlay. Descriptors that are open on the original move
 * to the copy, so that they see its later changes and its locks. */
#include "paths.h"

#include <unistd.h>

/* A large file is copied in parts, so that the limit on written bytes stops it early. */
#define COPY_CHUNK (16L << 20)

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The first descriptor from `fd` on that is open on the user's file `original`, or -1. */
static int next_reader(uint32_t fd, const struct stat *original) {
  for (struct stat status; fd < os.descriptor_end; fd++)
    if (os.descriptors[fd].flags & OS_USERS && !muzz_syscall(SYS_fstat, fd, &status) &&
        is_same_file(&status, original))
      return (int)fd;
  return -1;
}

static long offset_of(int fd) {
  os_use(fd);
  return muzz_syscall(SYS_lseek, fd, 0, SEEK_CUR);
}

static void move_readers(struct place *place, const struct stat *original) {
  for (int first; (first = next_reader(0, original)) >= 0;) {
    os_need_real_files();
    long flags = muzz_syscall(SYS_fcntl, first, F_GETFL), offset = offset_of(first);
    long copy = muzz_open(os_copy_path(place), flags);
    if (copy < 0) return;
    if (S_ISREG(original->st_mode)) muzz_syscall(SYS_lseek, copy, offset, SEEK_SET);
    /* Duplicates must go on sharing their offset and their locks. */
    for (int fd = first; fd >= 0; fd = next_reader(fd + 1, original)) {
      struct descriptor *entry = &os.descriptors[fd];
      if (entry->channel != os.descriptors[first].channel || offset_of(fd) != offset) continue;
      if (entry->flags & OS_LASTING) muzz_taint();
      muzz_syscall(SYS_dup3, copy, fd, muzz_syscall(SYS_fcntl, fd, F_GETFD) ? O_CLOEXEC : 0);
      entry->flags = (entry->flags & ~OS_USERS) | OS_MOVED_TO_COPY;
    }
    muzz_syscall(SYS_close, copy);
  }
}

static long copy_content(struct place *place, bool keep_content, mode_t mode) {
  long from = keep_content ? os_kernel(SYS_openat, AT_FDCWD, place->path, O_RDONLY) : -1;
  if (keep_content && from < 0) return from;
  long to = os_kernel(SYS_openat, AT_FDCWD, os_copy_path(place), O_WRONLY | O_CREAT | O_EXCL, mode);
  long result = to < 0 ? to : 0;
  while (from >= 0 && to >= 0 && (result = os_kernel(SYS_sendfile, to, from, 0, COPY_CHUNK)) > 0)
    os_count_written(result);
  os_count_written(result);
  os_kernel(SYS_close, from);
  os_kernel(SYS_close, to);
  return result;
}

__attribute__((noinline)) static long copy_link(struct place *place) {
  char target[PATH_MAX];
  long length = os_kernel(SYS_readlinkat, AT_FDCWD, place->path, target, sizeof target - 1);
  if (length < 0) return length;
  target[length] = 0;
  return os_kernel(SYS_symlinkat, target, AT_FDCWD, os_copy_path(place));
}

static long make_copy(struct place *place, mode_t mode, bool keep_content) {
  if (S_ISREG(mode)) return copy_content(place, keep_content, mode & 0777);
  if (S_ISLNK(mode)) return copy_link(place);
  if (S_ISDIR(mode))
    return place->is.copied ? 0 : os_kernel(SYS_mkdirat, AT_FDCWD, os_copy_path(place), 0700);
  if (S_ISCHR(mode) || S_ISBLK(mode)) return -EACCES;
  /* The copy of a named pipe or a socket has nobody at its other end. */
  return os_kernel(SYS_mknodat, AT_FDCWD, os_copy_path(place), mode, 0);
}

long os_copy_up(struct place *place, bool keep_content) {
  struct stat original, copy;
  long result = os_lstat(place->path, &original);
  if (result) return result;
  keep_content |= next_reader(0, &original) >= 0;
  bool was_merged = place->is.copied;
  result = make_copy(place, original.st_mode, keep_content);
  if (!result) result = os_lstat(os_copy_path(place), &copy);
  if (result) return result;
  place->is.copied = true;
  if (!was_merged || !os_has_origin(&copy)) {
    os_note_origin(&copy, &original);
    if (copy.st_mode != original.st_mode)
      os_kernel(SYS_fchmodat, AT_FDCWD, os_copy_path(place), original.st_mode & 07777);
    struct stat shown = original;
    os_show_status(&shown);
    if (keep_content && !was_merged)
      os_kernel(SYS_utimensat, AT_FDCWD, os_copy_path(place),
                ((struct timespec[]){shown.st_atim, shown.st_mtim}), AT_SYMLINK_NOFOLLOW);
  }
  move_readers(place, &original);
  return 0;
}

void os_move_working_folder(struct place *place) {
  struct stat working, original;
  if (os_lstat(".", &working) || os_lstat(place->path, &original)) return;
  if (!is_same_file(&working, &original)) return;
  os.touched |= OS_TOUCHED_FOLDER;
  os_forget_working_folder();
  os_kernel(SYS_chdir, os_copy_path(place));
}

bool os_own_descriptor(int fd) {
  struct place place;
  if (!(os_descriptor(fd)->flags & OS_USERS)) return true;
  if (os_locate(&place, fd) || place.area != OS_IN_USERS) return false;
  /* Another process may have made the copy, and could not move our descriptors. */
  struct stat original;
  if (!os_prepare_change(&place, true) && !muzz_syscall(SYS_fstat, fd, &original))
    move_readers(&place, &original);
  return !(os_descriptor(fd)->flags & OS_USERS);
}

void os_follow_copies(void) {
  if (!(os_ledger->littered & OS_LITTER_OVERLAY)) return;
  struct place place;
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++)
    if (os.descriptors[fd].kind == OS_FILE && os.descriptors[fd].flags & OS_USERS &&
        !os_locate(&place, (int)fd) && place.is.copied && !place.is.hidden)
      os_own_descriptor((int)fd);
}
