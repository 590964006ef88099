// Three workers take one mutex many times, the first less often than the others, and then report.
#include <assert.h>
#include <pthread.h>
#include <string.h>

enum { WORKERS = 3, ROUNDS = 30000 };

static const char *bug;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long total, reports;
static volatile long unguarded;

static void *work(void *is_first) {
  long rounds = is_first ? ROUNDS : 2 * ROUNDS;
  int slips = !strcmp(bug, "slip");
  for (long i = 0; i < rounds; i++) {
    pthread_mutex_lock(&lock);
    total++;
    if (slips && !is_first) (void)unguarded;
    pthread_mutex_unlock(&lock);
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
  pthread_t threads[WORKERS];
  for (int i = 0; i < WORKERS; i++) pthread_create(&threads[i], NULL, work, i ? NULL : threads);
  for (int i = 0; i < WORKERS; i++) pthread_join(threads[i], NULL);
  assert(reports == WORKERS && total == (2 * WORKERS - 1) * ROUNDS);
}
