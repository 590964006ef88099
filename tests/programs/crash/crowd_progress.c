// The progress reporter reads the count of unfinished jobs twice, and divides by zero if the last
// of 24 workers finishes between its two reads.
// preemptions: 1
// runs: 6
#include <pthread.h>
#include <stdatomic.h>

enum { WORKERS = 24, BANDWIDTH = 4800 };
static atomic_int unfinished = WORKERS, share_of_bandwidth;

static void *download(void *unused) {
  unfinished--;
  return unused;
}

static void *report(void *unused) {
#ifdef FIXED
  int running = unfinished;
  if (running > 0) share_of_bandwidth = BANDWIDTH / running;
#else
  if (unfinished > 0) share_of_bandwidth = BANDWIDTH / unfinished;
#endif
  return unused;
}

int main(void) {
  pthread_t reporter, workers[WORKERS];
  pthread_create(&reporter, NULL, report, NULL);
  for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, download, NULL);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
  pthread_join(reporter, NULL);
  return share_of_bandwidth > BANDWIDTH;
}
