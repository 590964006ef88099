/* The machine's processors, as system calls and the files of /proc and /sys show them. */
#include "choices/choices.h"
#include "files/paths.h"

#include <sys/mman.h>

/* More than one processor's entry in /proc/cpuinfo. */
#define ENTRY_BYTES 8192

static uint64_t all_processors(void) { return UINT64_MAX >> (64 - muzz_processors()); }

static uint64_t allowed_for(const struct muzz_thread *thread) {
  return all_processors() & ~(thread && thread->os ? thread->os->barred_cpus : 0);
}

static long get_cpu(struct call *call) {
  uint64_t allowed = allowed_for(muzz_current);
  unsigned cpu = muzz_current->number % muzz_processors();
  if (call->a[0]) *(unsigned *)call->a[0] = allowed >> cpu & 1 ? cpu : __builtin_ctzl(allowed);
  if (call->a[1]) *(unsigned *)call->a[1] = 0;
  return 0;
}

/* An id that is none of ours is one that libc keeps for a thread, and we cannot tell whose. */
static long use_affinity(struct call *call) {
  struct muzz_thread *thread = (int)call->a[0] ? os_find_thread(call->a[0]) : muzz_current;
  size_t size = (unsigned)call->a[1];
  uint64_t set = 0;
  if (call->number == SYS_sched_setaffinity) {
    muzz_copy(&set, (void *)call->a[2], OS_MIN(size, sizeof set));
    if (!(set & all_processors())) return -EINVAL;
    if (thread) os_state(thread)->barred_cpus = ~set;
    return 0;
  }
  if (size < sizeof set) return -EINVAL;
  *(uint64_t *)call->a[2] = allowed_for(thread);
  return sizeof set;
}

char *os_spell_processors(char *text) {
  unsigned last = muzz_processors() - 1;
  return os_spell(text, last ? "0-" : "", last, "");
}

static void print(long fd, const char *text) { muzz_syscall(SYS_write, fd, text, os_length(text)); }

/* Returns the next line, and ends this one with a zero byte. */
static char *cut_line(char *line) {
  while (*line && *line != '\n') line++;
  if (*line) *line++ = 0;
  return line;
}

/* The real machine's first entry, once for each processor. Each is a core of one package. */
static void print_cpuinfo(long fd, char *real) {
  static const char *const numbered[] = {"processor\t: ",      "core id\t\t: ", "apicid\t\t: ",
                                         "initial apicid\t: ", "siblings\t: ",  "cpu cores\t: "};
  enum { FIRST_TOTAL = 4 };
  char *end = real, spelt[32];
  while (*end && *end != '\n') end = cut_line(end);
  for (unsigned cpu = 0, count = muzz_processors(); cpu < count; cpu++, print(fd, "\n"))
    for (const char *line = real; line < end; line += os_length(line) + 1) {
      const char *shown = os_skip(line, "cpu MHz") ? "cpu MHz\t\t: 2000.000" : line;
      for (size_t i = 0; i < MUZZ_COUNT(numbered); i++)
        if (os_skip(line, numbered[i]))
          shown = os_spell(spelt, numbered[i], i < FIRST_TOTAL ? cpu : count, "");
      print(fd, shown);
      print(fd, "\n");
    }
}

static void print_stat(long fd) {
  static const char times[] = " 1000 0 1000 98000 0 0 0 0 0 0\n";
  char line[64];
  print(fd, "cpu ");
  print(fd, times);
  for (unsigned cpu = 0; cpu < muzz_processors(); cpu++)
    print(fd, os_spell(line, "cpu", cpu, times));
  print(fd, "intr 0\nctxt 0\nbtime 1767224600\nprocesses 1\nprocs_running 1\nprocs_blocked 0\n");
}

long os_open_processor_file(const char *path, int flags) {
  const char *list = os_skip(path, "/sys/devices/system/cpu/");
  bool is_list =
      list && (os_same(list, "online") || os_same(list, "possible") || os_same(list, "present"));
  if (!is_list && !os_same(path, "/proc/cpuinfo") && !os_same(path, "/proc/stat")) return -ENOSYS;
  long fd = muzz_syscall(SYS_memfd_create, "text", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
  char text[ENTRY_BYTES] = {0};
  if (is_list) {
    print(fd, os_spell_processors(text));
    print(fd, "\n");
  } else if (os_same(path, "/proc/stat")) {
    print_stat(fd);
  } else {
    long real = muzz_open(path, O_RDONLY);
    muzz_syscall(SYS_read, real, text, sizeof text - 1);
    muzz_syscall(SYS_close, real);
    print_cpuinfo(fd, text);
  }
  muzz_syscall(SYS_lseek, fd, 0, SEEK_SET);
  return os_opened(fd, OS_FILE, OS_USERS | OS_SYSTEM);
}

const struct rule os_processor_rules[] = {
    RULE(getcpu, get_cpu, 0),
    RULE(sched_getaffinity, use_affinity, 0),
    RULE(sched_setaffinity, use_affinity, 0),
    {0},
};
