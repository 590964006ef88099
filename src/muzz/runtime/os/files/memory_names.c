/* The names in a scratch folder that is kept in memory. */
#include "memory_files.h"

/* A lookup goes through a folder's names one by one, so beyond MAX_NODES real files are faster.
 * tmpfs, which holds the real ones, gives a folder TMPFS_ENTRY_BYTES of size for each entry. */
enum { MAX_NODES = 512, TMPFS_ENTRY_BYTES = 20 };

static struct stat real_folder;
static struct node root = {.mode = S_IFDIR | 0700};
static uint32_t node_count;

/* Where a path leads: the folder, the last name, and the link to what has that name, or to null. */
struct spot {
  struct node *folder;
  const char *name;
  struct node **link;
};

void os_start_memory_files(void) {
  muzz_syscall(SYS_newfstatat, AT_FDCWD, os_scratch, &real_folder);
}

static long find_spot(const char *path, struct spot *spot) {
  const char *name = path + os_scratch_length;
  for (struct node *folder = &root;; folder = *spot->link) {
    size_t length = 0;
    for (name++; name[length] && name[length] != '/';) length++;
    os_imitate_only_if(length <= NAME_MAX);
    if (!S_ISDIR(folder->mode)) return -ENOTDIR;
    *spot = (struct spot){folder, name, &folder->first};
    while (*spot->link && os_skip(name, (*spot->link)->name) != name + length)
      spot->link = &(*spot->link)->next;
    name += length;
    if (!*name) return 0;
    if (!*spot->link) return -ENOENT;
  }
}

long os_memory_find(const char *path, struct node **found) {
  *found = &root;
  if (!path[os_scratch_length]) return 0;
  struct spot spot;
  long result = find_spot(path, &spot);
  if (result) return result;
  *found = *spot.link;
  return *found ? 0 : -ENOENT;
}

void os_memory_touch(struct node *node) { node->changed = muzz_now; }

static void attach(struct node *node, const struct spot *spot) {
  size_t length = os_length(spot->name);
  char *name = muzz_allocate(length + 1);
  muzz_copy(name, spot->name, length);
  node->name = name;
  node->parent = spot->folder;
  node->next = spot->folder->first;
  spot->folder->first = node;
  os_memory_touch(spot->folder);
}

static void detach(struct node *node) {
  struct node **link = &node->parent->first;
  while (*link != node) link = &(*link)->next;
  *link = node->next;
  os_memory_touch(node->parent);
  node->parent = NULL;
}

long os_memory_make(const char *path, mode_t mode, struct node **made) {
  if (!path[os_scratch_length]) return -EEXIST;
  struct spot spot;
  long result = find_spot(path, &spot);
  if (result || *spot.link) return result ? result : -EEXIST;
  /* No later call has to check a permission. */
  mode_t needed = S_ISDIR(mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
  os_imitate_only_if((mode & needed) == needed && ++node_count <= MAX_NODES);
  *made = muzz_allocate(sizeof **made);
  **made = (struct node){.mode = mode, .number = node_count};
  os_memory_touch(*made);
  attach(*made, &spot);
  return 0;
}

void os_memory_add_input(const uint8_t *input, size_t size) {
  const char *name = muzz_shared->setup.input_path + os_length(muzz_shared->setup.scratch) + 1;
  struct node *node = muzz_allocate(sizeof *node);
  *node = (struct node){.mode = S_IFREG | 0600,
                        .number = ++node_count,
                        .content = (char *)input,
                        .size = size,
                        .filled = size,
                        .changed = -1};
  attach(node, &(struct spot){&root, name, NULL});
}

long os_memory_remove(const char *path, bool folder) {
  struct node *node;
  long result = os_memory_find(path, &node);
  if (result) return result;
  os_imitate_only_if(node != &root);
  if (folder != S_ISDIR(node->mode)) return folder ? -ENOTDIR : -EISDIR;
  if (node->first) return -ENOTEMPTY;
  detach(node);
  return 0;
}

long os_memory_rename(const char *from, const char *to) {
  os_imitate_only_if(from[os_scratch_length] && to[os_scratch_length]);
  struct spot source, target;
  long result = find_spot(from, &source);
  if (!result) result = find_spot(to, &target);
  if (result || !*source.link) return result ? result : -ENOENT;
  struct node *node = *source.link, *replaced = *target.link;
  os_imitate_only_if(!os_within(to, from) && !(replaced && S_ISDIR(node->mode)));
  os_imitate_only_if(!replaced || S_ISREG(replaced->mode));
  if (replaced) detach(replaced);
  detach(node);
  attach(node, &target);
  return 0;
}

long os_memory_status(const struct node *node, struct stat *status) {
  bool folder = S_ISDIR(node->mode);
  *status = real_folder;
  status->st_ino += node->number;
  status->st_mode = node->mode;
  status->st_nlink = node->parent || node == &root ? 1 + folder : 0;
  status->st_size = folder ? 2L * TMPFS_ENTRY_BYTES : (off_t)node->size;
  for (const struct node *child = node->first; child; child = child->next) {
    status->st_nlink += S_ISDIR(child->mode);
    status->st_size += TMPFS_ENTRY_BYTES;
  }
  status->st_blocks = (blkcnt_t)MUZZ_ROUND_UP(node->size, MUZZ_PAGE) / 512;
  /* As for a real file: os_date has set one time, unless it is the input, and the kernel the rest.
   */
  status->st_atim = status->st_ctim = os_real_start;
  status->st_mtim = node->changed < 0 ? os_real_start : os_wall_time(node->changed);
  return 0;
}
