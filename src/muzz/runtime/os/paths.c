/* Follows a path as the kernel would, but through the overlay. */
#include "paths.h"

#define MAX_LINKS 40
#define LAYER "/.o"

char *os_spell(char *buffer, const char *before, unsigned number, const char *after) {
  char *end = buffer + os_length(before);
  muzz_copy(buffer, before, end - buffer);
  for (unsigned rest = number; rest >= 10; rest /= 10) end++;
  muzz_copy(end + 1, after, os_length(after) + 1);
  do *end-- = '0' + number % 10;
  while (number /= 10);
  return buffer;
}

long os_number(const char **text, unsigned base) {
  long number = -1;
  for (;; ++*text) {
    unsigned digit = **text >= 'a' ? **text - 'a' + 10 : **text - '0';
    if (digit >= base || (**text < 'a' && digit > 9) || number > INT_MAX) return number;
    number = (number < 0 ? 0 : number * base) + digit;
  }
}

/* The buffer holds the overlay's own path and then the target's, so both are always at hand. */
static void start_at_root(struct place *place) {
  muzz_copy(place->buffer, os_scratch, os_scratch_length);
  muzz_copy(place->buffer + os_scratch_length, LAYER, sizeof LAYER);
  place->path = place->buffer + os_scratch_length + sizeof LAYER - 1;
  place->length = 0;
  place->area = OS_IN_USERS;
  place->hidden = false;
  place->copied = place->merged = os_ledger->littered & OS_LITTER_OVERLAY;
}

char *os_copy_path(struct place *place) {
  place->path[-1] = 'o';
  return place->buffer;
}

char *os_removal_path(struct place *place) {
  place->path[-1] = 'w';
  return place->buffer;
}

const char *os_real_path(struct place *place) {
  if (!place->length) return "/";
  bool ours = place->area == OS_IN_USERS && (place->hidden || (place->copied && !place->merged));
  return ours ? os_copy_path(place) : place->path;
}

static enum area area_of(const char *path) {
  if (os_within(path, os_scratch)) return OS_IN_SCRATCH;
  if (os_within(path, "/dev/shm")) return OS_IN_USERS;
  bool system = os_within(path, "/dev") || os_within(path, "/proc") || os_within(path, "/sys");
  return system ? OS_IN_SYSTEM : OS_IN_USERS;
}

static bool is_mirror_link(const char *path) {
  char start[sizeof OS_MIRROR_MARK] = "";
  muzz_syscall(SYS_readlink, path, start, sizeof start - 1);
  return os_same(start, OS_MIRROR_MARK);
}

/* The flags are still those of the parent. Where the overlay lacks a folder it has nothing below.
 */
static void look_in_overlay(struct place *place) {
  struct stat status;
  bool possible = place->copied;
  place->copied = place->merged = false;
  if (!possible || place->area == OS_IN_SCRATCH) return;
  if (!place->hidden && muzz_syscall(SYS_lstat, os_removal_path(place), &status) == 0)
    place->hidden = S_ISREG(status.st_mode);
  if (muzz_syscall(SYS_lstat, os_copy_path(place), &status) < 0) return;
  place->copied = !S_ISLNK(status.st_mode) || !is_mirror_link(os_copy_path(place));
  place->merged = S_ISDIR(status.st_mode) && !place->hidden &&
                  muzz_syscall(SYS_lstat, place->path, &status) == 0;
}

long os_descend(struct place *place, const char *name, size_t length) {
  char *end = place->path + place->length;
  if (length + 2 > (size_t)(place->buffer + sizeof place->buffer - end)) return -ENAMETOOLONG;
  *end = '/';
  if (name != end + 1) muzz_copy(end + 1, name, length);
  end[length + 1] = 0;
  place->length += length + 1;
  place->area = area_of(place->path);
  look_in_overlay(place);
  return 0;
}

/* Walks the first `length` bytes of the path anew, since only a walk can work out the flags. */
static void retrace(struct place *place, size_t length) {
  char *path = place->path;
  place->length = 0;
  place->area = OS_IN_USERS;
  place->hidden = false;
  place->copied = place->merged = os_ledger->littered & OS_LITTER_OVERLAY;
  while (place->length + 1 < length) {
    size_t end = place->length + 1;
    while (end < length && path[end] != '/') end++;
    os_descend(place, path + place->length + 1, end - place->length - 1);
  }
  path[place->length] = 0;
}

void os_ascend(struct place *place) {
  size_t length = place->length;
  while (length && place->path[length] != '/') length--;
  retrace(place, length);
}

long os_locate(struct place *place, int folder) {
  start_at_root(place);
  char name[32], *path = place->path;
  size_t prefix = path - place->buffer, room = sizeof place->buffer - prefix - 1;
  long length =
      folder == AT_FDCWD
          ? muzz_syscall(SYS_getcwd, path, room) - 1
          : muzz_syscall(SYS_readlink, os_spell(name, "/proc/self/fd/", folder, ""), path, room);
  if (length < 0) return folder == AT_FDCWD ? -ENOENT : -EBADF;
  if (*path != '/') return -ENOTDIR;
  path[length] = 0;
  if (os_within(path, os_scratch) && os_within(path + os_scratch_length, LAYER)) {
    length -= prefix;
    for (long i = 0; i <= length; i++) path[i] = path[prefix + i];
  }
  retrace(place, length);
  return 0;
}

/* The links in /proc lead to open files and not to names, so they are left to the kernel. */
static bool may_be_link(const struct place *place) {
  if (place->area == OS_IN_SCRATCH) return os_ledger->littered & OS_LITTER_LINKS;
  return !place->merged && !os_within(place->path, "/proc");
}

static long walk(struct place *place, const char *path, bool follow, int *links);

/* Kept apart so that a path without links needs no second buffer on the stack. */
__attribute__((noinline)) static long follow_link(struct place *place, int *links) {
  char target[PATH_MAX / 4];
  long length = muzz_syscall(SYS_readlink, os_real_path(place), target, sizeof target);
  if (length < 0) return length == -EINVAL ? 0 : length;
  if (length == sizeof target) return -ENAMETOOLONG;
  if (++*links > MAX_LINKS) return -ELOOP;
  target[length] = 0;
  os_ascend(place);
  return walk(place, target, true, links);
}

static long step(struct place *place, const char *name, size_t length) {
  if (name[0] == '.' && length == 1) return 0;
  if (name[0] == '.' && length == 2 && name[1] == '.') {
    os_ascend(place);
    return 0;
  }
  const char *digits = name;
  if (os_same(place->path, "/proc") && os_number(&digits, 10) == OS_PID)
    return os_descend(place, "self", 4);
  return os_descend(place, name, length);
}

static long walk(struct place *place, const char *path, bool follow, int *links) {
  if (*path == '/') start_at_root(place);
  if (os_within(path, os_scratch)) {
    os_descend(place, os_scratch + 1, os_scratch_length - 1);
    path += os_scratch_length;
  }
  for (;;) {
    while (*path == '/') path++;
    if (!*path) return 0;
    const char *name = path;
    while (*path && *path != '/') path++;
    long result = step(place, name, path - name);
    bool more = *path && path[1];
    if (!result && (follow || more) && place->length && may_be_link(place))
      result = follow_link(place, links);
    /* The last name may be that of a file yet to be made. */
    if (result && (more || result != -ENOENT)) return result;
  }
}

long os_resolve(struct place *place, int folder, const char *path, bool follow) {
  if (!path) return -EFAULT;
  if (!*path) return -ENOENT;
  long result = *path == '/' ? 0 : os_locate(place, folder);
  return result ? result : walk(place, path, follow, &(int){0});
}
