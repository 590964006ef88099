/* A worker thread, and a test of it that is flaky. Build with -DFIXED to mend the worker. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#define CHECK(condition)                                                                           \
  if (!(condition)) return fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), 1

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int queued, running, done;
static bool stopping;

static void *work(void *unused) {
  pthread_mutex_lock(&lock);
  while (!stopping) {
    if (!queued) {
      pthread_cond_wait(&changed, &lock);
      continue;
    }
    queued--;
    running++;
    pthread_mutex_unlock(&lock); /* The job itself runs without the lock. */
    pthread_mutex_lock(&lock);
    running--;
    done++;
    pthread_cond_broadcast(&changed);
  }
  pthread_mutex_unlock(&lock);
  return unused;
}

static void submit(void) {
  pthread_mutex_lock(&lock);
  queued++;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
}

/* Waits until every job is done, and returns how many there were. */
static int drain(void) {
  pthread_mutex_lock(&lock);
#ifdef FIXED
  while (queued || running) pthread_cond_wait(&changed, &lock);
#else
  while (queued) pthread_cond_wait(&changed, &lock);
#endif
  int count = done;
  pthread_mutex_unlock(&lock);
  return count;
}

static void stop(pthread_t worker) {
  pthread_mutex_lock(&lock);
  stopping = true;
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
  pthread_join(worker, NULL);
}

int main(void) {
  pthread_t worker;
  pthread_create(&worker, NULL, work, NULL);
  submit();
  submit();
  int finished = drain();
  stop(worker);
  CHECK(finished == 2);
  return 0;
}
