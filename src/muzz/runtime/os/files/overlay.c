/* Changes to the user's files, made to copies of them. */
#include "paths.h"

#include <dirent.h>
#include <linux/fs.h>

/* A large file is copied in parts, so that the limit on written bytes stops it early. */
#define COPY_CHUNK (16L << 20)

/* Makes the folders above `path`, which is in the overlay. Its first `known` bytes exist. */
static long make_parents(char *path, size_t known) {
  for (char *slash = path + known + 1; *slash; slash++) {
    if (*slash != '/') continue;
    *slash = 0;
    long result = os_kernel(SYS_mkdirat, AT_FDCWD, path, 0755);
    *slash = '/';
    if (result < 0 && result != -EEXIST) return result;
  }
  return 0;
}

static long make_room(struct place *place) {
  os_litter(OS_LITTER_OVERLAY);
  if (!place->is.housed || S_ISDIR(place->is.mode)) os_forget_folders();
  return place->is.housed ? 0 : make_parents(os_copy_path(place), os_scratch_length);
}

bool os_exists(struct place *place) {
  if (place->area == OS_IN_USERS) return place->is.mode;
  return !os_lstat(place->path, &(struct stat){0});
}

long os_prepare_creation(struct place *place) {
  if (++os.created > OS_MAX_CREATED) os_limit("it made more than 10,000 files");
  if (place->area == OS_IN_PRIVATE) {
    os_litter(OS_LITTER);
    return 0;
  }
  if (os_exists(place)) return -EEXIST;
  if (place->area == OS_IN_SYSTEM) return -EACCES;
  long result = place->is.error == -ENOENT ? make_room(place) : place->is.error;
  place->is.copied = true;
  return result;
}

static long copy_file(struct place *place, mode_t mode, bool keep_content) {
  long to = os_kernel(SYS_openat, AT_FDCWD, os_copy_path(place), O_WRONLY | O_CREAT | O_EXCL, mode);
  if (to < 0) return to;
  long from = keep_content ? os_kernel(SYS_openat, AT_FDCWD, place->path, O_RDONLY) : -1;
  long result = keep_content && from < 0 ? from : 0;
  while (from >= 0 && (result = os_kernel(SYS_sendfile, to, from, 0, COPY_CHUNK)) > 0)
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

long os_prepare_change(struct place *place, bool keep_content) {
  if (place->area == OS_IN_SYSTEM || !place->length) return -EACCES;
  if (place->area == OS_IN_PRIVATE) os_litter(OS_LITTER);
  if (place->area == OS_IN_PRIVATE || place->is.copied) {
    place->is.merged = false;
    return 0;
  }
  mode_t mode = place->is.mode;
  long result = mode ? make_room(place) : place->is.error;
  if (result) return result;
  place->is.copied = true;
  if (S_ISREG(mode)) return copy_file(place, mode & 0777, keep_content);
  if (S_ISLNK(mode)) return copy_link(place);
  if (S_ISDIR(mode)) return os_kernel(SYS_mkdirat, AT_FDCWD, os_copy_path(place), 0755);
  /* The copy of a named pipe or a socket has nobody at its other end. */
  if (S_ISCHR(mode) || S_ISBLK(mode)) return -EACCES;
  return os_kernel(SYS_mknodat, AT_FDCWD, os_copy_path(place), mode, 0);
}

static void hide(struct place *place) {
  if (place->area != OS_IN_USERS || S_ISDIR(place->is.mode)) os_forget_folders();
  if (place->area != OS_IN_USERS || place->is.hidden) return;
  if (os_lstat(place->path, &(struct stat){0}) < 0) return;
  os_litter(OS_LITTER_REMOVALS);
  make_parents(os_removal_path(place), os_scratch_length);
  os_remove_tree(os_removal_path(place));
  os_kernel(SYS_mknodat, AT_FDCWD, os_removal_path(place), S_IFREG | 0600, 0);
}

bool os_sees_users(struct place *folder, const char *name) {
  struct stat status;
  size_t length = folder->length;
  struct facts facts = folder->is;
  bool seen = !os_descend(folder, name, os_length(name)) && !folder->is.hidden &&
              !os_lstat(folder->path, &status);
  folder->path[folder->length = length] = 0;
  folder->area = OS_IN_USERS;
  folder->is = facts;
  return seen;
}

static bool is_unseen(int folder, const struct entry *entry, void *place) {
  (void)folder;
  return !os_sees_users(place, entry->name);
}

/* True if the target sees none of the user's files in this folder. */
static bool is_all_ours(struct place *place) {
  return place->area != OS_IN_USERS || place->is.hidden || !S_ISDIR(place->is.mode) ||
         os_each_entry(AT_FDCWD, place->length ? place->path : "/", is_unseen, place);
}

long os_remove(struct place *place, bool folder) {
  if (!is_all_ours(place)) return folder ? -ENOTEMPTY : -EISDIR;
  long result = os_prepare_change(place, false);
  if (!result)
    result = os_kernel(SYS_unlinkat, AT_FDCWD, os_real_path(place), folder ? AT_REMOVEDIR : 0);
  if (!result) hide(place);
  return result;
}

static bool copy_entry(int folder, const struct entry *entry, void *argument);

static long copy_tree(struct place *place) {
  long result = os_prepare_change(place, true);
  if (result || place->area != OS_IN_USERS || place->is.hidden || !S_ISDIR(place->is.mode))
    return result;
  place->is.merged = true;
  bool whole = os_each_entry(AT_FDCWD, place->path, copy_entry, place);
  place->is.merged = false;
  /* What cannot be copied has to be moved as between two file systems. */
  return whole ? 0 : -EXDEV;
}

static bool copy_entry(int folder, const struct entry *entry, void *argument) {
  (void)folder;
  struct place *place = argument;
  if (++os.created > OS_MAX_CREATED) os_limit("it moved more than 10,000 files");
  if (os_descend(place, entry->name, os_length(entry->name))) return false;
  long result = place->is.hidden ? 0 : copy_tree(place);
  os_ascend(place);
  return result == 0;
}

/* Both sides are brought into the overlay, so that the kernel can judge the rest. */
long os_rename(struct place *from, struct place *to, unsigned flags) {
  long result = copy_tree(from);
  if (result || os_same(from->path, to->path)) return result;
  if (!os_exists(to))
    result = os_prepare_creation(to);
  else if (flags & RENAME_EXCHANGE || is_all_ours(to))
    result = copy_tree(to);
  else
    result = -ENOTEMPTY;
  if (!result)
    result =
        os_kernel(SYS_renameat2, AT_FDCWD, os_real_path(from), AT_FDCWD, os_real_path(to), flags);
  if (result) return result;
  if (!S_ISREG(from->is.mode) || flags) os_forget_working_folder();
  hide(from);
  hide(to);
  return 0;
}
