// Calls on files and folders. Paths are relative to a folder that has files older than the run.
#include "interpreter.h"

// The first file whose inode was noted, to tell whether a later one is the same.
static struct stat marked;

static long described(long result, const struct stat *status) {
  if (result) return result;
  note(" mode %o", status->st_mode);
  if (!S_ISDIR(status->st_mode)) note(" size %ld links %ld", status->st_size, status->st_nlink);
  // The user's files are from 1970, as are the times that a script sets.
  long age = time(NULL) - status->st_mtime;
  if (S_ISREG(status->st_mode)) note(" time %ld", age >= -1 && age < 600 ? -1 : status->st_mtime);
  return 0;
}

CALL(open) { return open(words[0], a[1], 0666); }
CALL(openat) { return openat(a[0], words[1], a[2], 0666); }
CALL(mkdir) { return mkdir(words[0], 0777); }
CALL(rmdir) { return rmdir(words[0]); }
CALL(unlink) { return unlink(words[0]); }
CALL(unlinkat) { return unlinkat(a[0], words[1], 0); }
CALL(rename) { return renameat2(AT_FDCWD, words[0], AT_FDCWD, words[1], a[2]); }
CALL(link) { return link(words[0], words[1]); }
CALL(symlink) { return symlink(words[0], words[1]); }
CALL(chdir) { return chdir(words[0]); }
CALL(chmod) { return chmod(words[0], a[1]); }
CALL(fchmod) { return fchmod(a[0], a[1]); }
CALL(truncate) { return truncate(words[0], a[1]); }
CALL(ftruncate) { return ftruncate(a[0], a[1]); }
CALL(access) { return access(words[0], a[1]); }
CALL(flock) { return flock(a[0], a[1]); }
CALL(futimens) { return futimens(a[0], a[1] ? (struct timespec[]){{1}, {a[1]}} : NULL); }
CALL(utimes) { return utimes(words[0], a[1] ? (struct timeval[]){{1}, {a[1]}} : NULL); }
CALL(lock_range) { return fcntl(a[0], F_OFD_SETLK, &(struct flock){a[1], SEEK_SET, a[2], 2}); }

// A folder's offsets are the file system's own affair.
CALL(lseek) {
  struct stat status;
  return fstat(a[0], &status) || S_ISDIR(status.st_mode) ? 0 : lseek(a[0], a[1], a[2]);
}

CALL(stat) {
  struct stat status;
  return described(fstatat(AT_FDCWD, words[0], &status, a[1] ? AT_SYMLINK_NOFOLLOW : 0), &status);
}

CALL(fstat) {
  struct stat status;
  return described(fstat(a[0], &status), &status);
}

// The descriptor that is kept open stops the file system from using the number again.
CALL(mark) { return fcntl(a[0], F_DUPFD, 50) < 0 ? -1 : fstat(a[0], &marked); }

CALL(is_marked) {
  struct stat status;
  if (stat(words[0], &status)) return -1;
  return status.st_ino == marked.st_ino && status.st_dev == marked.st_dev;
}

CALL(readlink) {
  char target[64] = "";
  long length = readlink(words[0], target, sizeof target - 1);
  return note(" %s", target), length;
}

// Of an absolute path, only the part from the user's folder on is the same on both sides.
static long show_path(const char *path) {
  if (path) note(" %s", strstr(path, "/outer") ?: path);
  return path ? 0 : -1;
}

CALL(getcwd) { return show_path(getcwd((char[4096]){0}, 4096)); }
CALL(realpath) { return show_path(realpath(words[0], (char[4096]){0})); }

CALL(list) {
  struct dirent **entries;
  int count = scandirat(a[0] ?: AT_FDCWD, words[1], &entries, NULL, alphasort);
  for (int i = 0; i < count; i++) note(" %s:%d", entries[i]->d_name, entries[i]->d_type);
  return count;
}
