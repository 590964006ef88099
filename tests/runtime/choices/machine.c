// Bugs that need another machine than the calm one. The first argument says when the program asks
// about the machine: `late`, in its `prologue`, or in `start-up`. The second says what is wrong.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000L

static long processors;
static struct timespec began;
static unsigned seed;

static void ask(const char *bug) {
  if (!strcmp(bug, "thirds") || !strcmp(bug, "crowd")) processors = sysconf(_SC_NPROCESSORS_ONLN);
  if (!strcmp(bug, "carry")) clock_gettime(CLOCK_REALTIME, &began);
  if (!strcmp(bug, "dice")) getrandom(&seed, sizeof seed, 0);
}

__attribute__((constructor)) static void start_up(int argc, char **argv) {
  if (!strcmp(argv[1], "start-up")) ask(argv[2]);
}

static int count_lines(const char *path, const char *start) {
  char line[4096];
  int count = 0;
  FILE *file = fopen(path, "r");
  while (fgets(line, sizeof line, file)) count += !strncmp(line, start, strlen(start));
  fclose(file);
  return count;
}

static void agree_on_processors(void) {
  int count = get_nprocs(), last = 0;
  cpu_set_t set;
  glob_t folders;
  assert(count == get_nprocs_conf() && count == sysconf(_SC_NPROCESSORS_CONF));
  assert(!sched_getaffinity(0, sizeof set, &set) && CPU_COUNT(&set) == count);
  assert(sched_getcpu() < count);
  assert(count_lines("/proc/cpuinfo", "processor") == count);
  assert(count_lines("/proc/stat", "cpu") == count + 1);
  assert(!glob("/sys/devices/system/cpu/cpu[0-9]*", 0, NULL, &folders) && folders.gl_pathc == count);
  FILE *online = fopen("/sys/devices/system/cpu/online", "r");
  assert((fscanf(online, "0-%d", &last), last + 1 == count));
  printf("%d\n", count);
}

static long nanoseconds(struct timespec time) { return time.tv_sec * 1000 * MS + time.tv_nsec; }

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return nanoseconds(time);
}

static void agree_on_time(void) {
  for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
    long end = now(clock) + 700 * MS;
    clock_nanosleep(clock, TIMER_ABSTIME, &(struct timespec){end / (1000 * MS), end % (1000 * MS)}, 0);
    assert(now(clock) >= end && now(clock) < end + MS);
  }
  struct stat status;
  long before = now(CLOCK_REALTIME);
  assert(!fclose(fopen("made", "w")) && !stat("made", &status));
  assert(nanoseconds(status.st_mtim) >= before && nanoseconds(status.st_mtim) <= now(CLOCK_REALTIME));
}

static void *idle(void *unused) { return unused; }

int main(int argc, char **argv) {
  const char *bug = argv[2];
  if (strcmp(argv[1], "start-up")) ask(bug);
  for (volatile int i = 0; !strcmp(argv[1], "prologue") && i < 100000; i++) continue;
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
  pthread_join(thread, NULL);

  if (!strcmp(bug, "thirds")) assert(80 / processors * processors == 80 || processors > 4);
  if (!strcmp(bug, "crowd")) assert(processors <= 7);
  if (!strcmp(bug, "dice")) assert(seed % (strcmp(argv[1], "start-up") ? 300 : 5) != 2);
  if (!strcmp(bug, "carry")) {
    sem_t never;
    sem_init(&never, 0, 0);
    began.tv_nsec += 2 * MS;
    assert(sem_timedwait(&never, &began) && errno == ETIMEDOUT);
  }
  if (!strcmp(bug, "none")) {
    agree_on_processors();
    agree_on_time();
  }
}
