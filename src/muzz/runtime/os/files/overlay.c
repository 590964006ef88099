/* Changes to the user's files, made to copies of them. */
#include "paths.h"

#include <dirent.h>
#include <linux/fs.h>
#include <unistd.h>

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

/* Copies are all ours, so it is the user's file that says whether we may make a change. */
static long check_access(const char *path, int wanted) {
  return muzz_syscall(SYS_faccessat, AT_FDCWD, path, wanted) == -EACCES ? -EACCES : 0;
}

static long check_folder_of(struct place *place) {
  if (place->area != OS_IN_USERS || os_is_root) return 0;
  char *slash = place->path + place->length;
  while (slash > place->path && *slash != '/') slash--;
  *slash = 0;
  /* A folder that has been copied for a change of mode decides for itself. */
  struct stat copy;
  bool is_ours = place->is.housed && !os_lstat(os_copy_path(place), &copy) && os_has_origin(&copy);
  long result = is_ours ? 0 : check_access(*place->path ? place->path : "/", W_OK | X_OK);
  *slash = '/';
  return result;
}

long os_prepare_creation(struct place *place) {
  if (++os.created > OS_MAX_CREATED) os_limit("it made more than 10,000 files");
  if (place->area == OS_IN_PRIVATE) {
    os_litter(OS_LITTER);
    return 0;
  }
  if (os_exists(place)) return -EEXIST;
  if (place->area == OS_IN_SYSTEM) return -EACCES;
  long result = place->is.error == -ENOENT ? check_folder_of(place) : place->is.error;
  if (!result) result = make_room(place);
  place->is.copied = true;
  return result;
}

long os_prepare_change(struct place *place, bool keep_content) {
  if (place->area == OS_IN_SYSTEM || !place->length) return -EACCES;
  if (place->area == OS_IN_PRIVATE) os_litter(OS_LITTER);
  if (place->area == OS_IN_PRIVATE || (place->is.copied && !place->is.merged)) return 0;
  long result = place->is.mode ? make_room(place) : place->is.error;
  place->is.merged = false;
  return result ?: os_copy_up(place, keep_content);
}

long os_prepare_writing(struct place *place, bool keep_content) {
  if (S_ISDIR(place->is.mode)) return -EISDIR;
  bool is_users = place->area == OS_IN_USERS && place->is.mode && !place->is.copied;
  long result = is_users && !os_is_root ? check_access(place->path, W_OK) : 0;
  return result ?: os_prepare_change(place, keep_content);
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
  if (place->dots) return !folder ? -EISDIR : place->dots == 1 ? -EINVAL : -ENOTEMPTY;
  long result = place->has_slash ? os_check_folder(place) : place->is.error;
  if (!result) result = check_folder_of(place);
  if (result) return result;
  if (place->area == OS_IN_USERS && folder != S_ISDIR(place->is.mode))
    return folder ? -ENOTDIR : -EISDIR;
  if (!is_all_ours(place)) return -ENOTEMPTY;
  result = os_prepare_change(place, false);
  if (!result && S_ISDIR(place->is.mode) && place->area == OS_IN_USERS)
    os_move_working_folder(place);
  if (!result)
    result = os_kernel(SYS_unlinkat, AT_FDCWD, os_real_path(place), folder ? AT_REMOVEDIR : 0);
  if (result) return result;
  if (folder) os_forget_working_folder();
  hide(place);
  os_date_entry(place, false);
  return 0;
}

static bool copy_entry(int folder, const struct entry *entry, void *argument);

static long copy_tree(struct place *place) {
  long result = os_prepare_change(place, true);
  if (result || place->area != OS_IN_USERS || place->is.hidden || !S_ISDIR(place->is.mode))
    return result;
  os_move_working_folder(place);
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
  if (from->dots || to->dots) return from->dots || !(flags & RENAME_NOREPLACE) ? -EBUSY : -EEXIST;
  if (from->is.error) return from->is.error;
  if (flags & RENAME_NOREPLACE && os_exists(to) && os_exists(from)) return -EEXIST;
  if (flags & RENAME_EXCHANGE && !os_exists(to)) return -ENOENT;
  long result = to->has_slash && flags & RENAME_EXCHANGE ? os_check_folder(to) : 0;
  if (!result && (from->has_slash || (to->has_slash && !(flags & RENAME_EXCHANGE))))
    result = os_check_folder(from);
  if (result) return result;
  if (os_same(from->path, to->path)) return os_exists(from) ? 0 : -ENOENT;
  if (os_within(to->path, from->path)) return -EINVAL;
  if (os_within(from->path, to->path)) return flags & RENAME_EXCHANGE ? -EINVAL : -ENOTEMPTY;
  result = check_folder_of(from) ?: check_folder_of(to) ?: copy_tree(from);
  if (result) return result;
  if (!os_exists(to))
    result = os_prepare_creation(to);
  else if (flags & RENAME_EXCHANGE || is_all_ours(to))
    result = copy_tree(to);
  else
    result = os_check_folder(from) ? -EISDIR : -ENOTEMPTY;
  if (!result)
    result =
        os_kernel(SYS_renameat2, AT_FDCWD, os_real_path(from), AT_FDCWD, os_real_path(to), flags);
  if (result) return result;
  if (!S_ISREG(from->is.mode) || flags) os_forget_working_folder();
  hide(from);
  hide(to);
  os_date_entry(from, false);
  os_date_entry(to, false);
  return 0;
}
