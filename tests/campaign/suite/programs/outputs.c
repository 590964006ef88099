/* Programs without a test framework. The first argument picks one. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                                                           \
  if (!(condition)) fprintf(stderr, "%s:%d: check failed: %s\n", __FILE__, __LINE__, #condition), failed++

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, other_lock = PTHREAD_MUTEX_INITIALIZER;
static int count, failed, stopped;
static FILE *out;

static void *add(void *unused) {
  pthread_mutex_lock(&lock);
  int old = count;
#ifndef FIXED
  pthread_mutex_unlock(&lock);
  pthread_mutex_lock(&lock);
#endif
  count = old + 1;
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *write_block(void *name) {
  pthread_mutex_lock(&lock);
#ifdef FIXED
  name = count++ ? "second" : "first";
#endif
  fprintf(out, "block %s\n", (char *)name);
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void *take_both(void *unused) {
  pthread_mutex_lock(&other_lock);
  pthread_mutex_lock(&lock); /* stalls */
  return unused;
}

/* Works until it is told to stop, or has done `limit` rounds. */
static void *labour(void *limit) {
  for (int is_over = 0; !is_over;) {
    pthread_mutex_lock(&lock);
    is_over = stopped || ++count == (long)limit;
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

static int labour_while_asleep(long limit) {
  pthread_t thread;
  pthread_create(&thread, NULL, labour, (void *)limit);
  sleep(600);
  pthread_mutex_lock(&lock);
  stopped = 1;
  pthread_mutex_unlock(&lock);
  pthread_join(thread, NULL);
  return count < limit;
}

static _Atomic int is_awake;
static volatile int unguarded;

static void *poll_then_write(void *unused) {
  while (!is_awake) sched_yield();
  unguarded = 1;
  return unused;
}

static int race_after_polling(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, poll_then_write, NULL);
  usleep(1000);
  is_awake = 1;
  sleep(60);
  int seen = unguarded;
  pthread_join(thread, NULL);
  return seen > 1;
}

static void run_twice(void *(*routine)(void *)) {
  pthread_t one, other;
  pthread_create(&one, NULL, routine, "first");
  pthread_create(&other, NULL, routine, "second");
  pthread_join(one, NULL);
  pthread_join(other, NULL);
}

static int is(const char *name, const char *wanted) { return !strcmp(name, wanted); }

static const char *last_argument;
__attribute__((constructor)) static void look_early(int argc, char **argv) {
  last_argument = argv[argc - 1];
}

int main(int argc, char **argv) {
  const char *name = argv[1];
  if (is(name, "status")) return atoi(argv[2]);
  if (is(name, "constructs")) return !is(last_argument, argv[2]);
  if (is(name, "abort")) abort();
  if (is(name, "expects")) {
    const char *value = getenv(argv[2]);
    if (argc > 4) run_twice(add);
    return !value || strcmp(value, argv[3]);
  }
  if (is(name, "reads")) return access(argv[2], R_OK) != 0;
  if (is(name, "returns")) return run_twice(add), count != 2;
  if (is(name, "prints")) return run_twice(add), printf("count is %d\n", count), 0;
  if (is(name, "labours")) return labour_while_asleep(atol(argv[2]));
  if (is(name, "polls")) return race_after_polling();
  if (is(name, "says")) {
    for (int i = 2; i < argc; i++) puts(argv[i]);
    return 0;
  }
  if (is(name, "taps"))
    return run_twice(add), printf("1..1\n%sok 1 - counts\n", count == 2 ? "" : "not "), 0;
  if (is(name, "checks")) {
    run_twice(add);
    CHECK(count == 2); /* checked */
    return failed;
  }
  if (is(name, "forks")) {
    if (!fork()) _exit(0);
    return wait(NULL), 3;
  }
  if (is(name, "decodes")) {
    if (getchar() != 'x') return 2;
    return run_twice(add), count != 2;
  }
  if (is(name, "refuses")) return getchar(), run_twice(add), 2;
  if (is(name, "stalls")) {
    pthread_t thread;
    puts("on standard output");
    fputs("on standard error\n", stderr);
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, take_both, NULL);
    pthread_join(thread, NULL);
  }
  if (!strchr(name, '.') && strncmp(name, "std", 3)) return 64;
  out = is(name, "stdout") ? stdout : is(name, "stderr") ? stderr : fopen(name, "w");
  fputs("header\n", out);
  run_twice(write_block);
  return fclose(out);
}
