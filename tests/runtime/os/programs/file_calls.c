// Makes the file calls that the file named by its argument spells, four bytes each. Its exit status
// is a hash of all that they gave, with bit 0 set if its files were kept in memory.
#include "cases.h"
#include <stdbool.h>
#include <sys/statfs.h>
#include <sys/uio.h>

enum { SLOTS = 4, PAGE = 4096 };

static const char *paths[] = {"a", "b", "d", "d/a", "d/b", "d/e", "d/e/a", "a/b", "data", NULL};
static const int ways[] = {O_RDONLY, O_WRONLY | O_CREAT, O_RDWR | O_CREAT | O_EXCL,
                           O_RDWR | O_CREAT | O_TRUNC, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC,
                           O_RDWR | O_CREAT, O_RDONLY | O_DIRECTORY, O_RDWR};
static unsigned hash;
static bool has_written_view; // POSIX leaves open when that changes the file's time.

static void note(long value) { hash = (hash ^ value) * 16777619 + (hash >> 13); }

static long done(long result) { return note(result < 0 ? -errno : result), result; }

static void note_bytes(const char *bytes, long size) {
  for (long i = 0; i < size; i++) note(bytes[i]);
}

static void note_status(long result, const struct stat *status) {
  if (done(result)) return;
  note(status->st_mode);
  if (S_ISREG(status->st_mode)) note(status->st_size), note(status->st_nlink);
  if (S_ISREG(status->st_mode) && !has_written_view) note(status->st_mtime);
}

static void list(const char *path) {
  DIR *folder = opendir(path);
  if (done(folder ? 0 : -1)) return;
  for (int pass = 0; pass < 2; pass++, rewinddir(folder))
    for (struct dirent *entry; (entry = readdir(folder));)
      note_bytes(entry->d_name, strlen(entry->d_name));
  closedir(folder);
}

static void map(int fd) {
  struct stat status;
  if (fstat(fd, &status) || !S_ISREG(status.st_mode) || !status.st_size) return;
  char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
  if (done(bytes == MAP_FAILED ? -1 : 0)) return;
  note_bytes(bytes, status.st_size);
  munmap(bytes, status.st_size);
}

// This mapping stays while other calls change its file, and may reach past the end of that.
static char *view;
static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, signal); }

static void keep_view(int fd, unsigned way) {
  if (view) munmap(view, 2 * PAGE);
  view = mmap(NULL, 2 * PAGE, way & 1 ? PROT_READ : PROT_READ | PROT_WRITE,
              way & 6 ? MAP_SHARED : MAP_PRIVATE, fd, way & 56 ? 0 : PAGE);
  if (done(view == MAP_FAILED ? -1 : 0)) view = NULL;
}

static void use_view(unsigned offset, bool writes) {
  if (!view) return;
  int signal = sigsetjmp(recovery, 1);
  if (signal) return note(signal);
  note(view[offset]);
  if (writes) has_written_view = true, view[offset]++;
}

static void call(const unsigned char *word, int *fd) {
  const char *path = paths[word[2] % 10], *other = paths[word[3] % 10];
  char buffer[256];
  struct iovec pieces[] = {{buffer, word[2] / 2}, {buffer + 128, word[3] / 2}};
  struct stat status;
  struct statfs system;
  struct flock lock = {F_WRLCK};
  memset(buffer, word[1], sizeof buffer);
  switch (word[0] % 32) {
  default:
    done(close(*fd));
    *fd = done(open(word[0] % 32 ? path : paths[word[2] % 2], ways[word[3] % 8], 0666));
    break;
  case 4: done(write(*fd, buffer, word[2])); break;
  case 5: done(pwrite(*fd, buffer, word[2], word[3] * 20)); break;
  case 6: done(writev(*fd, pieces, 2)); break;
  case 7: note_bytes(buffer, done(read(*fd, buffer, word[2]))); break;
  case 8: note_bytes(buffer, done(pread(*fd, buffer, word[2], word[3]))); break;
  case 9: done(readv(*fd, pieces, 2)), note_bytes(buffer, sizeof buffer); break;
  case 10: done(lseek(*fd, word[2] - 50, word[3] % 3)); break;
  case 11: done(ftruncate(*fd, word[2])); break;
  case 12: note_status(fstat(*fd, &status), &status); break;
  case 13: note_status(stat(path, &status), &status); break;
  case 14: done(mkdir(path, 0777)); break;
  case 15: done(mkdir("d", 0750)); break;
  case 16: done(word[3] % 2 ? unlink(path) : rmdir(path)); break;
  case 17: done(rename(path, other)); break;
  case 18: list(word[3] % 2 ? path : "."); break;
  case 19: done(access(path, R_OK)), done(isatty(*fd)); break;
  case 20: done(fcntl(*fd, F_GETFL)), done(fcntl(*fd, F_GETFD)); break;
  case 21: done(fcntl(*fd, F_SETLK, &(struct flock){F_UNLCK})), done(flock(*fd, LOCK_SH)); break;
  case 22: map(*fd); break;
  case 24: done(pwritev(*fd, pieces, 2, word[3] * 20)); break;
  case 25: done(preadv(*fd, pieces, 2, word[3])), note_bytes(buffer, sizeof buffer); break;
  case 26:
    done(fallocate(*fd, 0, word[2], 1 + word[3] * 20));
    if (!done(fstatfs(*fd, &system))) note(system.f_bsize);
    done(fcntl(*fd, F_GETLK, &lock)), note(lock.l_type);
    break;
  case 27: if (*fd >= 0) keep_view(*fd, word[2]); break;
  case 28: case 29: use_view(word[2] * (word[3] & 2 ? 1 : 32), word[3] & 1); break;
  case 23:
    if (word[3] == 4 && view) done(mprotect(view, PAGE, PROT_READ | PROT_WRITE));
    if (word[3] < 4) done(link(path, other));
    if (word[3] > 250) done(dup(*fd)), done(write(*fd, NULL, 1));
  }
}

// Memory files are numbered from their folder on, whereas the kernel's numbers keep growing.
static int is_in_memory(int input) {
  struct stat file, folder;
  return !fstat(input, &file) && !stat(getenv("TMPDIR"), &folder) && file.st_ino == folder.st_ino + 1;
}

int main(int count, char **arguments) {
  unsigned char script[256];
  int input = open(paths[9] = arguments[1], O_RDONLY), fds[SLOTS] = {-1, -1, -1, -1};
  signal(SIGBUS, recover), signal(SIGSEGV, recover);
  long size = read(input, script, sizeof script);
  for (long at = 0; at + 4 <= size; at += 4) call(script + at, &fds[script[at + 1] % SLOTS]);
  return (hash & 0x7ffffffe) | is_in_memory(input);
}
