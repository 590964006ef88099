// A stress test: the workers share ten million rounds of one kind of synchronisation.
// Arguments: the kind, the number of workers, and the bug that follows the loop, if any.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 10000000, MOST_WORKERS = 64, SHARDS = 2 };

static const char *kind, *bug = "";
static long workers, reports;
static atomic_long atomic_total;
static pthread_mutex_t report_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shard {
  pthread_mutex_t lock;
  long total;
} shards[SHARDS] = {{PTHREAD_MUTEX_INITIALIZER}, {PTHREAD_MUTEX_INITIALIZER}};

static void add_to(struct shard *shard) {
  pthread_mutex_lock(&shard->lock);
  shard->total++;
  pthread_mutex_unlock(&shard->lock);
}

static void report(void) {
  if (!strcmp(bug, "race")) return (void)reports++;
  pthread_mutex_lock(&report_lock);
  long before = reports;
  if (!strcmp(bug, "split")) {
    pthread_mutex_unlock(&report_lock);
    pthread_mutex_lock(&report_lock);
  }
  reports = before + 1;
  pthread_mutex_unlock(&report_lock);
}

// The first worker does half as much as each other one, so they do not finish together.
static void *work(void *is_first) {
  long rounds = ROUNDS / (2 * workers - 1) * (is_first ? 1 : 2);
  if (!strcmp(kind, "mutex"))
    for (long i = 0; i < rounds; i++) add_to(&shards[0]);
  else if (!strcmp(kind, "mutexes"))
    for (long i = 0; i < rounds; i++) add_to(&shards[i % SHARDS]);
  else
    for (long i = 0; i < rounds; i++) atomic_fetch_add(&atomic_total, 1);
  report();
  return NULL;
}

int main(int argc, char **argv) {
  assert(argc >= 3);
  kind = argv[1];
  workers = atoi(argv[2]);
  if (argc > 3) bug = argv[3];
  assert(workers <= MOST_WORKERS);
  pthread_t threads[MOST_WORKERS];
  for (long i = 0; i < workers; i++) pthread_create(&threads[i], NULL, work, i ? NULL : threads);
  for (long i = 0; i < workers; i++) pthread_join(threads[i], NULL);
  assert(reports == workers || !strcmp(bug, "race"));
}
