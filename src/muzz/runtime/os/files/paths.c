/* Follows a path as the kernel would, but through the overlay. */
#include "paths.h"

#include "os/confinement.h"

#define MAX_LINKS 40  /* as in the kernel */
#define REMEMBERED 64 /* more folders than a run usually passes through */
#define LAYER "/.o"

/* A cache of the folders that this run has looked at, and of the working folder. Neither is used
 * once there are child processes, which could change them unseen. */
static struct {
  uint32_t generation;
  struct memory {
    uint64_t hash;
    struct facts facts;
  } folders[REMEMBERED];
} known;
static struct {
  size_t length; /* 0 if we have to ask */
  char path[PATH_MAX];
} working;

static struct users_folder {
  uint64_t hash;
  uint32_t epoch, mode;
} *users_folders;

void os_start_paths(void) { users_folders = muzz_lasting(REMEMBERED * sizeof *users_folders); }

void os_forget_folders(void) { known.generation++; }

void os_forget_working_folder(void) { working.length = 0; }

static bool can_remember(void) { return muzz_scheduling && !(os.touched & OS_TOUCHED_CHILDREN); }

static void return_to_root(struct place *place) {
  bool overlaid = os_ledger->littered & OS_LITTER_OVERLAY;
  place->length = 0;
  place->area = os_kernel_overlays() ? OS_IN_PRIVATE : OS_IN_USERS;
  place->is = (struct facts){.mode = S_IFDIR, .copied = overlaid, .merged = overlaid};
}

/* The buffer holds the overlay's own path and then the target's, so both are always at hand. */
static void start_at_root(struct place *place) {
  muzz_copy(place->buffer, os_scratch, os_scratch_length);
  muzz_copy(place->buffer + os_scratch_length, LAYER, sizeof LAYER);
  place->path = place->buffer + os_scratch_length + sizeof LAYER - 1;
  place->thread = NULL;
  return_to_root(place);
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
  if (place->thread && os_same(place->path, "/proc/self")) return "/proc/self/"; /* no link */
  bool ours =
      place->area == OS_IN_USERS && (place->is.hidden || (place->is.copied && !place->is.merged));
  return ours ? os_copy_path(place) : place->path;
}

static enum area area_of(const char *path) {
  if (os_within(path, os_scratch)) return OS_IN_PRIVATE;
  bool system = os_within(path, "/dev") || os_within(path, "/proc") || os_within(path, "/sys");
  if (system && !os_within(path, "/dev/shm")) return OS_IN_SYSTEM;
  return os_kernel_overlays() ? OS_IN_PRIVATE : OS_IN_USERS;
}

static long mode_of(const char *path) {
  struct stat status;
  long result = os_lstat(path, &status);
  return result ? result : status.st_mode;
}

/* No run can change the user's own folders, and each passes through the same few. They are looked
 * at again after so many runs, and by each recorded one, in case the user has changed them. */
static long users_mode_of(const struct place *place) {
  enum { TRUSTED_RUNS = 256 };
  if (!muzz_epoch || muzz_flags & MUZZ_RUN_RECORD || !can_remember() || place->area != OS_IN_USERS)
    return mode_of(place->path);
  uint64_t hash = os_hash(place->path, place->length);
  struct users_folder *folder = &users_folders[(hash >> 32) % REMEMBERED];
  if (folder->hash == hash && muzz_epoch - folder->epoch < TRUSTED_RUNS) return folder->mode;
  long mode = mode_of(place->path);
  if (mode > 0 && S_ISDIR(mode)) *folder = (struct users_folder){hash, muzz_epoch, mode};
  return mode;
}

/* Works out the facts for a path from those of its parent, which `place` still holds. Where the
 * overlay lacks the parent, it need not be asked about the child. */
static void look(struct place *place) {
  struct facts is = {.hidden = place->is.hidden, .housed = place->is.copied};
  bool all_ours = place->is.copied && !place->is.merged;
  if (is.housed && !all_ours && os_ledger->littered & OS_LITTER_REMOVALS) {
    long removal = mode_of(os_removal_path(place));
    is.hidden = removal > 0 && S_ISREG(removal);
  }
  is.hidden |= all_ours;
  long mode = is.housed ? mode_of(os_copy_path(place)) : -ENOENT;
  is.copied = mode > 0;
  if (!is.hidden && (!is.copied || S_ISDIR(mode))) {
    long users = users_mode_of(place);
    is.merged = is.copied && users > 0;
    if (!is.copied) mode = users;
  }
  if (mode > 0)
    is.mode = mode;
  else
    is.error = mode;
  place->is = is;
}

static void find_facts(struct place *place) {
  /* In the private area only links concern us, and those in /proc are looked for later. */
  if (place->area == OS_IN_PRIVATE || os_within(place->path, "/proc")) {
    bool links = place->area == OS_IN_PRIVATE &&
                 (os_ledger->littered & OS_LITTER_LINKS || os_kernel_overlays());
    long mode = links ? mode_of(place->path) : 0;
    place->is = (struct facts){.mode = mode > 0 ? mode : 0};
    return;
  }
  uint64_t hash = os_hash(place->path, place->length);
  struct memory *memory = &known.folders[(hash >> 32) % REMEMBERED];
  hash += known.generation;
  if (memory->hash == hash && can_remember()) {
    place->is = memory->facts;
    return;
  }
  look(place);
  if (S_ISDIR(place->is.mode) && can_remember()) *memory = (struct memory){hash, place->is};
}

long os_descend(struct place *place, const char *name, size_t length) {
  char *end = place->path + place->length;
  if (length + 2 > (size_t)(place->buffer + sizeof place->buffer - end)) return -ENAMETOOLONG;
  *end = '/';
  if (name != end + 1) muzz_copy(end + 1, name, length);
  end[length + 1] = 0;
  place->length += length + 1;
  place->area = area_of(place->path);
  find_facts(place);
  return 0;
}

/* Walks the first `length` bytes of the path anew, since only a walk can work out the flags. */
static void retrace(struct place *place, size_t length) {
  char *path = place->path;
  return_to_root(place);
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

static long ask_for_working_folder(char *path, size_t room) {
  if (working.length && can_remember()) {
    muzz_copy(path, working.path, working.length);
    return working.length;
  }
  long length = muzz_syscall(SYS_getcwd, path, room) - 1;
  if (length > 0 && can_remember()) muzz_copy(working.path, path, working.length = length);
  return length;
}

long os_hide_overlay(char *path, long length) {
  path[length] = 0;
  if (!os_within(path, os_scratch) || !os_within(path + os_scratch_length, LAYER)) return length;
  long prefix = (long)(os_scratch_length + sizeof LAYER - 1);
  for (long i = prefix; i <= length; i++) path[i - prefix] = path[i];
  return length - prefix;
}

long os_check_folder(struct place *place) {
  if (S_ISDIR(place->is.mode)) return 0;
  if (place->area == OS_IN_USERS) return place->is.error ?: -ENOTDIR;
  struct stat status;
  int flags = place->area == OS_IN_PRIVATE ? AT_SYMLINK_NOFOLLOW : 0;
  long result = os_kernel(SYS_newfstatat, AT_FDCWD, os_real_path(place), &status, flags);
  return result ?: S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

static long walk(struct place *place, const char *path, bool follow, int *links);

/* The kernel names our folder in /proc by our real id, which a walk turns back into "self". */
__attribute__((noinline)) static long walk_again(struct place *place) {
  char path[PATH_MAX];
  muzz_copy(path, place->path, os_length(place->path) + 1);
  return walk(place, path, false, &(int){0});
}

long os_locate(struct place *place, int folder) {
  start_at_root(place);
  char name[32], *path = place->path;
  size_t room = place->buffer + sizeof place->buffer - path - 1;
  long length = folder == AT_FDCWD
                    ? ask_for_working_folder(path, room)
                    : os_kernel(SYS_readlinkat, AT_FDCWD,
                                os_spell(name, "/proc/self/fd/", folder, ""), path, room);
  if (length < 0) return folder == AT_FDCWD ? -ENOENT : -EBADF;
  if (*path != '/') return -ENOTDIR;
  length = os_hide_overlay(path, length);
  if (os_within(path, "/proc")) return walk_again(place);
  retrace(place, length);
  /* The kernel adds a mark to the path of what has been removed, so there is no such file. */
  return place->is.error;
}

/* Kept apart so that a path without links needs no second buffer on the stack. */
__attribute__((noinline)) static long follow_link(struct place *place, int *links) {
  char target[PATH_MAX / 4];
  bool in_proc = os_within(place->path, "/proc");
  long length =
      in_proc ? os_proc_link(place, target, sizeof target)
              : os_kernel(SYS_readlinkat, AT_FDCWD, os_real_path(place), target, sizeof target);
  if (length <= 0 || (in_proc && *target != '/')) return OS_MIN(length, 0);
  if (length == sizeof target) return -ENAMETOOLONG;
  if (++*links > MAX_LINKS) return -ELOOP;
  target[length] = 0;
  os_ascend(place);
  return walk(place, target, true, links);
}

static long step(struct place *place, const char *name, size_t length) {
  place->dots = name[0] == '.' && length <= 2 && name[length - 1] == '.' ? length : 0;
  if (length > NAME_MAX) return -ENAMETOOLONG;
  if (!place->dots)
    return os_within(place->path, "/proc") ? os_descend_in_proc(place, name, length)
                                           : os_descend(place, name, length);
  long result = os_check_folder(place);
  if (!result && place->dots == 2) os_ascend(place);
  return result;
}

static long walk(struct place *place, const char *path, bool follow, int *links) {
  if (*path == '/') start_at_root(place);
  place->has_slash = place->dots = 0;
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
    while (*path == '/' && path[1] == '/') path++;
    /* The last name may be that of a file yet to be made. */
    bool more = *path && path[1];
    place->has_slash = false;
    bool may_be_link = S_ISLNK(place->is.mode) || os_within(place->path, "/proc");
    if (!result && (follow || more) && may_be_link) result = follow_link(place, links);
    if (!result && more && (place->is.mode || place->is.error)) result = os_check_folder(place);
    if (result) return result;
    place->has_slash |= *path == '/';
  }
}

long os_resolve(struct place *place, int folder, const char *path, bool follow) {
  if (!path) return -EFAULT;
  if (!*path) return -ENOENT;
  struct stat status;
  if (*path != '/' && folder >= 0 && os_descriptor(folder)->kind != OS_FOLDER &&
      !os_kernel(SYS_fstat, folder, &status) && !S_ISDIR(status.st_mode))
    return -ENOTDIR;
  long result = *path == '/' ? 0 : os_locate(place, folder);
  return result ? result : walk(place, path, follow, &(int){0});
}
