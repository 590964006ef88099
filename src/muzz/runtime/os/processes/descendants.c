/* Finds the target's descendants. Their orphans come to us, so a look through /proc finds them all.
 * Unless the program is isolated they also stay in our process group, which is quicker to test. */
#include "descendants.h"
#include "os/files/paths.h"

/* A child that has computed for this long is left to it. Unlike real time, processor time is the
 * same on a busy machine. */
#define COMPUTING_NS (OS_SECOND / 20)
/* The kernel's id for the processor-time clock of a process. */
#define CLOCK_OF(pid) ((clockid_t)(~(unsigned)(pid) << 3 | 2))
/* Only so that a process id that is reused during the walk cannot make it loop. */
#define MAX_GENERATIONS 1024

struct visit {
  long ancestor, group;
  int signal; /* to send to each, or 0 */
  enum activity activity;
};

static long read_about(long pid, const char *file, char *text, size_t room) {
  char path[48];
  long fd = muzz_open(os_spell(path, "/proc/", pid, file), O_RDONLY);
  long size = muzz_syscall(SYS_read, fd, text, room - 1);
  muzz_syscall(SYS_close, fd);
  text[size > 0 ? size : 0] = 0;
  return size;
}

/* Returns the process's parent, or 0 if it is gone. */
static long read_state(long pid, char *state) {
  char text[80];
  long size = read_about(pid, "/stat", text, sizeof text);
  while (size > 0 && text[size] != ')') size--;
  if (size <= 0) return 0;
  *state = text[size + 2];
  return os_number(&(const char *){text + size + 4}, 10);
}

bool os_descends_from(long pid, long ancestor) {
  for (int i = 0; i < MAX_GENERATIONS && pid > 1; i++)
    if ((pid = read_state(pid, &(char){0})) == ancestor) return true;
  return false;
}

/* A state in /proc is only that of the first thread. The `task` folder has one link for each
 * thread, and two more. */
static bool has_threads(long pid) {
  char path[32];
  struct stat status = {0};
  muzz_syscall(SYS_newfstatat, AT_FDCWD, os_spell(path, "/proc/", pid, "/task"), &status);
  return status.st_nlink > 3;
}

static bool is_stuck(long pid) {
  char text[32], path[64], folder[32];
  const char *field = text;
  if (has_threads(pid)) return false;
  read_about(pid, "/syscall", text, sizeof text);
  long number = os_number(&field, 10);
  if (number == SYS_wait4 || number == SYS_waitid) return true;
  if ((number != SYS_read && number != SYS_write) || !(field = os_skip(field, " 0x"))) return false;
  os_spell(path, os_spell(folder, "/proc/", pid, "/fd/"), os_number(&field, 16), "");
  char target[sizeof "pipe:"] = "";
  muzz_syscall(SYS_readlinkat, AT_FDCWD, path, target, sizeof target - 1);
  return os_same(target, "pipe:");
}

int64_t os_real_clock(clockid_t clock) {
  struct timespec now = {0};
  muzz_syscall(SYS_clock_gettime, clock, &now);
  return os_nanoseconds(&now);
}

static enum activity activity_of(long pid, char state) {
  if (state == 'R' || state == 'D' || state == 'Z')
    return os_real_clock(CLOCK_OF(pid)) < COMPUTING_NS ? BUSY : AT_LARGE;
  return is_stuck(pid) ? STUCK : AT_LARGE;
}

/* A child's private memory, in bytes. Python watches only the worker's. */
static uint64_t own_memory(long pid) {
  char text[64];
  read_about(pid, "/statm", text, sizeof text);
  const char *field = text;
  long pages[3] = {0}; /* mapped, resident, and of those shared */
  for (int i = 0; i < 3 && *field; i++, field += *field != 0) pages[i] = os_number(&field, 10);
  return pages[1] > pages[2] ? (pages[1] - pages[2]) * MUZZ_PAGE : 0;
}

static bool visit_process(int folder, const struct entry *entry, void *argument) {
  (void)folder;
  struct visit *visit = argument;
  long pid = os_number(&(const char *){entry->name}, 10);
  if (pid <= 0) return true;
  if (!muzz_shared->setup.isolated && muzz_syscall(SYS_getpgid, pid) != visit->group) return true;
  char state = 'Z';
  long parent = read_state(pid, &state);
  if ((state == 'Z' && !has_threads(pid)) || state == 'X' || pid == visit->ancestor) return true;
  if (parent != visit->ancestor && !os_descends_from(parent, visit->ancestor)) return true;
  if (visit->signal)
    muzz_syscall(SYS_kill, pid, visit->signal);
  else if (own_memory(pid) > muzz_shared->setup.resident_bytes)
    os_limit("a child process took more memory than -m allows");
  enum activity activity = visit->signal ? BUSY : activity_of(pid, state);
  if (activity > visit->activity) visit->activity = activity;
  return activity != BUSY || visit->signal;
}

enum activity os_visit_descendants(long ancestor, int signal) {
  struct visit visit = {ancestor, muzz_syscall(SYS_getpgid, 0), signal, GONE};
  os_each_entry(AT_FDCWD, "/proc", visit_process, &visit);
  return visit.activity;
}
