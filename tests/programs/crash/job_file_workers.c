// A job file on standard input may ask for several workers. With three or more, a commit count
// that is bumped out of order lets the collector read a slot that is reserved but not yet written.
// preemptions: 1
// runs: 1181
// input: b"workers=3"
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MOST_WORKERS = 9 };
static atomic_int reserved, committed, results[MOST_WORKERS];

static void *produce(void *unused) {
  int slot = reserved++;
  results[slot] = 1;
#ifdef FIXED
  while (committed != slot) sched_yield();
#endif
  committed++;
  return unused;
}

static void *collect(void *unused) {
  int count = committed;
  if (count < 2) return unused; // Not worth a batch yet.
  for (int slot = 0; slot < count; slot++) assert(results[slot]);
  return unused;
}

int main(void) {
  char line[32] = "";
  int count = 1;
  if (fgets(line, sizeof line, stdin) && strncmp(line, "workers=", 8) == 0) count = line[8] - '0';
  if (count < 1 || count > MOST_WORKERS) return 1;
  pthread_t collector, workers[MOST_WORKERS];
  for (int i = 0; i < count; i++) pthread_create(&workers[i], NULL, produce, NULL);
  pthread_create(&collector, NULL, collect, NULL);
  for (int i = 0; i < count; i++) pthread_join(workers[i], NULL);
  pthread_join(collector, NULL);
}
