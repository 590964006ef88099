// Three workers take one mutex many times, the first less often than the others, and then report.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { WORKERS = 3, ROUNDS = 30000 };

static const char *bug;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static long total, reports;
static volatile long unguarded;
static atomic_long count, done;

// Two mutexes by turns and one inside the other, with an atomic between them.
static void mix(long round) {
  pthread_mutex_lock(&other);
  if (round % 4 == 0) pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock);
  pthread_mutex_unlock(&other);
  atomic_fetch_add(&count, 1);
}

// Only a release keeps the flag from overtaking the last of a loop's stores.
static void *count_up(void *releases) {
  for (long i = 0; i < 2 * ROUNDS; i++) atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);
  atomic_store_explicit(&done, 1, releases ? memory_order_release : memory_order_relaxed);
  return NULL;
}

static int await_count(int releases) {
  pthread_t thread;
  pthread_create(&thread, NULL, count_up, releases ? &thread : NULL);
  while (!atomic_load_explicit(&done, memory_order_acquire)) continue;
  assert(atomic_load_explicit(&count, memory_order_relaxed) == 2 * ROUNDS);
  return pthread_join(thread, NULL);
}

static void *work(void *is_first) {
  long rounds = is_first ? ROUNDS : 2 * ROUNDS;
  int slips = !strcmp(bug, "slip"), mixes = !strcmp(bug, "mixed");
  for (long i = 0; i < rounds; i++) {
    pthread_mutex_lock(&lock);
    total++;
    if (slips && !is_first) (void)unguarded;
    pthread_mutex_unlock(&lock);
    if (mixes && i < ROUNDS / 2) mix(i);
    // Once, deep in the loop, the mutex is free just before and just after an access.
    if (slips && is_first && i == rounds - 7) unguarded = i;
  }
  pthread_mutex_lock(&lock);
  long before = reports;
  if (!strcmp(bug, "split")) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
  }
  reports = before + 1;
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(int argc, char **argv) {
  bug = argv[1];
  if (!strcmp(bug, "stale") || !strcmp(bug, "released")) return await_count(bug[0] == 'r');
  pthread_t threads[WORKERS];
  for (int i = 0; i < WORKERS; i++) pthread_create(&threads[i], NULL, work, i ? NULL : threads);
  for (int i = 0; i < WORKERS; i++) pthread_join(threads[i], NULL);
  assert(reports == WORKERS && total == (2 * WORKERS - 1) * ROUNDS);
}
