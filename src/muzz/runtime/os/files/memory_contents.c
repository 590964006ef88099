/* Open files of a scratch folder that is kept in memory. */
#include "memory_files.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/ioctl.h>

/* With this much data the copying outweighs the system calls, so real files are as fast. */
#define MAX_BYTES (16L << 20)
#define KERNEL_LARGEFILE 0100000
#define AT_OPENING (O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)
#define KEPT (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECTORY | O_NOFOLLOW)

struct file {
  struct node *node;
  int64_t offset;
  int flags;
};

static struct file *files[MUZZ_FIRST_FD];
static uint32_t open_count;
static size_t bytes_taken;

bool os_is_memory_file(long fd) { return (unsigned)fd < MUZZ_FIRST_FD && files[(unsigned)fd]; }

bool os_any_memory_file(void) { return open_count; }

static bool can_read(const struct file *file) { return (file->flags & O_ACCMODE) != O_WRONLY; }

static bool can_write(const struct file *file) { return (file->flags & O_ACCMODE) != O_RDONLY; }

/* Also copies content that is still the input's, so that it can be changed. The bytes between
 * `filled` and `room` are always zero. */
static void make_room(struct node *node, size_t size) {
  if (size <= node->room) return;
  node->room = 2 * size;
  os_imitate_only_if((bytes_taken += node->room) <= MAX_BYTES);
  char *larger = muzz_allocate(node->room);
  muzz_copy(larger, node->content, node->filled);
  node->content = larger;
}

static void note_change(struct node *node, size_t size) {
  os_imitate_only_if(!node->is_copied && size <= MAX_BYTES);
  node->size = size;
  os_memory_touch(node);
}

static void resize(struct node *node, size_t size) {
  note_change(node, size);
  if (node->backing) return os_imitate_only_if(!muzz_syscall(SYS_ftruncate, node->backing, size));
  if (size >= node->filled) return;
  if (node->room) muzz_fill(node->content + size, 0, node->filled - size);
  node->filled = size;
}

long os_memory_open(const char *path, int flags, mode_t mode) {
  flags &= ~KERNEL_LARGEFILE;
  os_imitate_only_if(!(flags & ~(AT_OPENING | KEPT)) && (flags & O_ACCMODE) != O_ACCMODE);
  os_imitate_only_if(!(flags & O_CREAT && flags & O_DIRECTORY));
  struct node *node;
  long result = os_memory_find(path, &node);
  if (result == -ENOENT && flags & O_CREAT)
    result = os_memory_make(path, S_IFREG | os_permitted(mode), &node);
  else if (!result && flags & O_CREAT && flags & O_EXCL)
    result = -EEXIST;
  if (result) return result;
  if (S_ISDIR(node->mode) && flags & (O_ACCMODE | O_CREAT | O_TRUNC)) return -EISDIR;
  if (!S_ISDIR(node->mode) && flags & O_DIRECTORY) return -ENOTDIR;
  /* A copy of an O_PATH descriptor keeps the kernel from giving the same number to another file. */
  long fd = muzz_syscall(SYS_fcntl, OS_HOME_FD, flags & O_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD);
  if (fd < 0 || fd >= MUZZ_FIRST_FD) return fd;
  if (flags & O_TRUNC) resize(node, 0);
  node->opened++;
  open_count++;
  files[fd] = muzz_allocate(sizeof **files);
  *files[fd] = (struct file){node, 0, flags & KEPT};
  return fd;
}

static long take(const struct node *node, struct iovec piece, size_t offset) {
  size_t size = offset < node->size ? OS_MIN(piece.iov_len, node->size - offset) : 0;
  if (node->backing) {
    long done = muzz_syscall(SYS_pread64, node->backing, piece.iov_base, size, offset);
    return os_imitate_only_if(done == (long)size), done;
  }
  size_t filled = offset < node->filled ? OS_MIN(size, node->filled - offset) : 0;
  muzz_copy(piece.iov_base, node->content + offset, filled);
  if (size > filled) muzz_fill((char *)piece.iov_base + filled, 0, size - filled);
  return (long)size;
}

static long put(struct node *node, struct iovec piece, size_t offset) {
  size_t end = offset + piece.iov_len;
  if (!piece.iov_len) return 0;
  os_imitate_only_if(end <= MAX_BYTES);
  if (node->backing) {
    os_write_backing(node, piece, offset);
  } else {
    make_room(node, end > node->filled ? end : node->filled);
    muzz_copy(node->content + offset, piece.iov_base, piece.iov_len);
    if (end > node->filled) node->filled = end;
  }
  note_change(node, end > node->size ? end : node->size);
  return (long)piece.iov_len;
}

static long transfer(const struct file *file, const struct iovec *pieces, size_t count,
                     int64_t *offset, bool out) {
  os_imitate_only_if(S_ISREG(file->node->mode) && (uint64_t)*offset <= UINT32_MAX);
  if (!(out ? can_write(file) : can_read(file))) return -EBADF;
  long done = 0;
  for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
    os_imitate_only_if(piece->iov_len <= INT_MAX);
    if (out && piece->iov_len && file->flags & O_APPEND) *offset = (int64_t)file->node->size;
    long moved = out ? put(file->node, *piece, *offset) : take(file->node, *piece, *offset);
    *offset += moved;
    done += moved;
  }
  return done;
}

static long seek(struct file *file, int64_t distance, int from) {
  os_imitate_only_if(S_ISREG(file->node->mode) ? (unsigned)from <= SEEK_END
                                               : from == SEEK_SET && !distance);
  int64_t origin = from == SEEK_CUR ? file->offset : from == SEEK_END ? file->node->size : 0;
  os_imitate_only_if(distance <= UINT32_MAX);
  return origin + distance < 0 ? -EINVAL : (file->offset = origin + distance);
}

/* Adds an entry to a listing, unless the reader has had it. False if it does not fit. */
static bool offer(struct file *file, int64_t *index, struct iovec *room, const struct node *node,
                  const char *name) {
  if ((*index)++ < file->offset) return true;
  size_t length = os_length(name) + 1;
  size_t size = MUZZ_ROUND_UP(offsetof(struct entry, name) + length, 8);
  if (size > room->iov_len) return false;
  struct stat status;
  os_memory_status(node, &status);
  struct entry *entry = room->iov_base;
  *entry = (struct entry){status.st_ino, ++file->offset, size, IFTODT(node->mode)};
  muzz_copy(entry->name, name, length);
  *room = (struct iovec){(char *)entry + size, room->iov_len - size};
  return true;
}

/* Its one caller reads a folder to the end, with no change to it in between. */
static long list(struct file *file, struct iovec room) {
  const struct node *folder = file->node;
  os_imitate_only_if(S_ISDIR(folder->mode) && folder->parent);
  size_t whole = room.iov_len;
  int64_t index = 0;
  bool fits =
      offer(file, &index, &room, folder, ".") && offer(file, &index, &room, folder->parent, "..");
  for (const struct node *child = folder->first; fits && child; child = child->next)
    fits = offer(file, &index, &room, child, child->name);
  return (long)(whole - room.iov_len);
}

static long control(const struct file *file, const long *a) {
  int command = (int)a[1];
  if (command == F_GETFL) return file->flags | KERNEL_LARGEFILE;
  if (command == F_GETFD || command == F_SETFD) return muzz_syscall(SYS_fcntl, a[0], command, a[2]);
  /* A process's record locks never stand in its own way. */
  struct flock *lock = (struct flock *)a[2];
  os_imitate_only_if((command == F_SETLK || command == F_GETLK) && lock->l_whence == SEEK_SET &&
                     (uint64_t)(lock->l_start | lock->l_len) <= UINT32_MAX);
  if (command == F_GETLK) {
    os_imitate_only_if(lock->l_type == F_RDLCK || lock->l_type == F_WRLCK);
    return lock->l_type = F_UNLCK, 0;
  }
  os_imitate_only_if(lock->l_type == F_RDLCK   ? can_read(file)
                     : lock->l_type == F_WRLCK ? can_write(file)
                                               : lock->l_type == F_UNLCK);
  return 0;
}

long os_memory_call(long number, const long *a) {
  struct file *file = files[(unsigned)a[number == SYS_mmap ? 4 : 0]];
  struct iovec piece = {(void *)a[1], a[2]};
  int64_t offset = a[3];
  switch (number) {
  case SYS_read:
  case SYS_write:
    return transfer(file, &piece, 1, &file->offset, number == SYS_write);
  case SYS_pread64:
  case SYS_pwrite64:
    return transfer(file, &piece, 1, &offset, number == SYS_pwrite64);
  case SYS_readv:
  case SYS_writev:
    return transfer(file, piece.iov_base, (unsigned)a[2], &file->offset, number == SYS_writev);
  case SYS_preadv:
  case SYS_pwritev:
    return transfer(file, piece.iov_base, (unsigned)a[2], &offset, number == SYS_pwritev);
  case SYS_mmap:
    return os_memory_map(file->node, file->flags & O_ACCMODE, a);
  case SYS_fstatfs:
    return muzz_syscall(SYS_statfs, os_scratch, a[1]);
  case SYS_fallocate:
    os_imitate_only_if(can_write(file) && !(int)a[1] && a[3] &&
                       (uint64_t)(a[2] | a[3]) <= UINT32_MAX);
    if ((size_t)(a[2] + a[3]) > file->node->size) resize(file->node, a[2] + a[3]);
    return os_memory_touch(file->node), 0;
  case SYS_lseek:
    return seek(file, a[1], (int)a[2]);
  case SYS_fstat:
    return os_memory_status(file->node, (struct stat *)a[1]);
  case SYS_getdents64:
    return list(file, piece);
  case SYS_ftruncate:
    os_imitate_only_if(can_write(file));
    return resize(file->node, a[1]), 0;
  case SYS_fcntl:
    return control(file, a);
  case SYS_flock: {
    int kind = (int)a[1] & ~LOCK_NB;
    os_imitate_only_if(file->node->opened == 1 &&
                       (kind == LOCK_SH || kind == LOCK_EX || kind == LOCK_UN));
    return 0;
  }
  case SYS_ioctl:
    os_imitate_only_if((unsigned)a[1] == TCGETS);
    return -ENOTTY;
  case SYS_close:
    files[(unsigned)a[0]] = NULL;
    open_count--;
    return muzz_syscall(SYS_close, a[0]);
  default:
    muzz_repeat_run();
  }
}
