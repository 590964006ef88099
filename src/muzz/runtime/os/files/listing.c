/* Listing a folder. It is read whole and sorted, since the kernel's order differs from one file
 * system, and one release, to the next. */
#include "choices/choices.h"
#include "paths.h"

#include <dirent.h>
#include <unistd.h>

enum { LARGEST_ENTRY = sizeof(struct entry) + NAME_MAX + 1 };

/* The entries of each descriptor that has OS_LISTED. The next folder that is opened under the same
 * number reuses the memory. */
static struct listing {
  char *bytes;
  size_t size, room;
  const struct entry **sorted;
  size_t count, next;
} *listings[MUZZ_FIRST_FD];

static void make_room(struct listing *listing) {
  if (listing->room - listing->size >= LARGEST_ENTRY) return;
  listing->room = 2 * listing->room + 2 * sizeof(char[LARGEST_ENTRY]);
  char *larger = muzz_allocate(listing->room);
  muzz_copy(larger, listing->bytes, listing->size);
  listing->bytes = larger;
  listing->sorted = muzz_allocate(listing->room / sizeof(struct entry) * sizeof(void *));
}

/* Adds a folder's entries to the listing. If the folder is `merged` from the user's and the
 * overlay's, `users` picks either the user's entries that remain, or only the new ones. */
static long gather(struct listing *listing, long fd, struct place *merged, bool users) {
  for (;;) {
    make_room(listing);
    char *at = listing->bytes + listing->size;
    long size = os_kernel(SYS_getdents64, fd, at, listing->room - listing->size);
    if (size <= 0) return size;
    for (const char *end = at + size; at < end;) {
      const struct entry *entry = (struct entry *)at;
      uint16_t length = entry->size;
      at += length;
      if (merged && os_sees_users(merged, entry->name) != users) continue;
      muzz_copy(listing->bytes + listing->size, entry, length);
      listing->size += length;
    }
  }
}

static bool precedes(const struct entry *first, const struct entry *second) {
  const char *a = first->name, *b = second->name;
  /* Some programs skip the first two entries without looking. */
  bool a_leads = os_same(a, ".") || os_same(a, ".."), b_leads = os_same(b, ".") || os_same(b, "..");
  if (a_leads != b_leads) return a_leads;
  while (*a && *a == *b) a++, b++;
  return (uint8_t)*a < (uint8_t)*b;
}

/* Shell's sort, since the sanitizers watch qsort. */
static void sort(const struct entry **entries, size_t count) {
  for (size_t gap = count; gap > 1;) {
    gap = gap < 5 ? 1 : gap * 4 / 9 | 1;
    for (size_t i = gap; i < count; i++) {
      const struct entry *entry = entries[i];
      size_t at = i;
      for (; at >= gap && precedes(entry, entries[at - gap]); at -= gap)
        entries[at] = entries[at - gap];
      entries[at] = entry;
    }
  }
}

static long gather_path(struct listing *listing, const char *path, struct place *merged,
                        bool users) {
  long fd = os_kernel(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  if (fd < 0) return fd;
  long result = gather(listing, fd, merged, users);
  os_kernel(SYS_close, fd);
  return result;
}

static void add_entry(struct listing *listing, const char *name, uint8_t type) {
  make_room(listing);
  size_t length = os_length(name) + 1;
  struct entry *entry = (struct entry *)(listing->bytes + listing->size);
  *entry = (struct entry){.inode = listing->size + 1,
                          .size = MUZZ_ROUND_UP(offsetof(struct entry, name) + length, 8),
                          .type = type};
  muzz_copy(entry->name, name, length);
  listing->size += entry->size;
}

/* The kernel would list its own threads, and the runtime's descriptors among the target's. */
static bool gather_from_proc(struct listing *listing, const char *path) {
  char name[16];
  bool tasks = os_same(path, OS_TASKS);
  if (muzz_os_forked || (!tasks && !os_same(path, "/proc/self/fd"))) return false;
  add_entry(listing, ".", DT_DIR);
  add_entry(listing, "..", DT_DIR);
  for (uint32_t i = 0; i < (tasks ? muzz_live_count : os.descriptor_end); i++)
    if (tasks)
      add_entry(listing, os_spell(name, "", OS_PID + muzz_live[i]->number, ""), DT_DIR);
    else if (os.descriptors[i].kind)
      add_entry(listing, os_spell(name, "", i, ""), DT_LNK);
  return true;
}

static bool gather_processors(struct listing *listing, const char *path) {
  char name[16];
  if (!os_same(path, "/sys/devices/system/cpu")) return false;
  static const char *const folders[] = {".", ".."}, *const files[] = {"online", "possible",
                                                                      "present"};
  for (size_t i = 0; i < MUZZ_COUNT(folders); i++) add_entry(listing, folders[i], DT_DIR);
  for (size_t i = 0; i < MUZZ_COUNT(files); i++) add_entry(listing, files[i], DT_REG);
  for (uint32_t i = 0; i < muzz_processors(); i++)
    add_entry(listing, os_spell(name, "cpu", i, ""), DT_DIR);
  return true;
}

static long gather_all(struct listing *listing, int fd) {
  struct place place;
  unsigned flags = os_descriptor(fd)->flags;
  bool overlaid = os_ledger->littered & OS_LITTER_OVERLAY && flags & (OS_USERS | OS_MOVED_TO_COPY);
  if ((!overlaid && !(flags & OS_SYSTEM)) || os_locate(&place, fd))
    return gather(listing, fd, NULL, true);
  if (gather_from_proc(listing, place.path) || gather_processors(listing, place.path)) return 0;
  if (!place.is.merged || place.area != OS_IN_USERS) return gather(listing, fd, NULL, true);
  long result = gather_path(listing, place.length ? place.path : "/", &place, true);
  return result ?: gather_path(listing, os_copy_path(&place), &place, false);
}

static long read_folder(struct listing *listing, int fd) {
  listing->size = listing->count = listing->next = 0;
  long result = gather_all(listing, fd);
  if (result) return result;
  for (size_t at = 0; at < listing->size; at += listing->sorted[listing->count++]->size)
    listing->sorted[listing->count] = (struct entry *)(listing->bytes + at);
  sort(listing->sorted, listing->count);
  os_descriptor(fd)->flags |= OS_LISTED;
  return 0;
}

long os_list(struct call *call) {
  int fd = (int)call->a[0];
  if (os_descriptor(fd)->kind != OS_FOLDER) return os_pass(call);
  if (!listings[fd]) listings[fd] = muzz_allocate(sizeof **listings);
  struct listing *listing = listings[fd];
  long result = os_descriptor(fd)->flags & OS_LISTED ? 0 : read_folder(listing, fd);
  for (; result >= 0 && listing->next < listing->count; listing->next++) {
    const struct entry *entry = listing->sorted[listing->next];
    if (result + entry->size > (unsigned)call->a[2]) return result ? result : -EINVAL;
    struct entry *copy = (struct entry *)(call->a[1] + result);
    muzz_copy(copy, entry, entry->size);
    copy->next = (int64_t)listing->next + 1;
    result += entry->size;
  }
  return result;
}

long os_seek_in_listing(struct call *call) {
  int fd = (int)call->a[0], from = (int)call->a[2];
  int64_t offset = call->a[1] + (from == SEEK_CUR ? (int64_t)listings[fd]->next : 0);
  if (offset < 0 || (from != SEEK_SET && from != SEEK_CUR)) return -EINVAL;
  listings[fd]->next = offset;
  if (offset) return offset;
  os_descriptor(fd)->flags &= ~OS_LISTED;
  return os_kernel(SYS_lseek, fd, 0, SEEK_SET);
}
