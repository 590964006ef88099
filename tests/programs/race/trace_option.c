// With the option `trace=timing` on standard input, each worker formats its line in one static
// buffer. The queue's lock hides that unless both have taken a job before either finishes.
// preemptions: 1
// runs: 519
// input: b"trace=timing"
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static int tracing, events;

static int next_event(void) {
  pthread_mutex_lock(&queue_lock);
  int event = events++;
  pthread_mutex_unlock(&queue_lock);
  return event;
}

static void trace(int job) {
#ifdef FIXED
  char line[] = "job ?";
#else
  static char line[] = "job ?";
#endif
  line[4] = '0' + job;
  puts(line);
}

static void *run_job(void *unused) {
  int job = next_event();
  if (tracing) trace(job);
  next_event();
  return unused;
}

int main(void) {
  char option[32];
  while (fgets(option, sizeof option, stdin))
    if (strncmp(option, "trace=", 6) == 0) tracing = strncmp(option + 6, "timing", 6) == 0;
  pthread_t workers[2];
  for (int i = 0; i < 2; i++) pthread_create(&workers[i], NULL, run_job, NULL);
  for (int i = 0; i < 2; i++) pthread_join(workers[i], NULL);
}
