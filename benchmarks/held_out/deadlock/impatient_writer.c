// Readers of a home-made lock stand back while a writer waits. A writer whose wait times out leaves
// without waking them, and the last reader to unlock wakes only writers.
// preemptions: 1
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t may_read = PTHREAD_COND_INITIALIZER, may_write = PTHREAD_COND_INITIALIZER;
static int readers, waiting_writers;
static bool writing;

static void *read_once(void *unused) {
  pthread_mutex_lock(&lock);
  while (writing || waiting_writers) pthread_cond_wait(&may_read, &lock);
  readers++;
  pthread_mutex_unlock(&lock);

  pthread_mutex_lock(&lock);
  if (!--readers) pthread_cond_signal(&may_write);
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *try_to_write(void *unused) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec++;
  pthread_mutex_lock(&lock);
  waiting_writers++;
  while (readers && pthread_cond_timedwait(&may_write, &lock, &deadline) != ETIMEDOUT) {}
  waiting_writers--;
  bool got_it = writing = !readers;
#ifdef FIXED
  if (!got_it) pthread_cond_broadcast(&may_read);
#endif
  pthread_mutex_unlock(&lock);
  if (!got_it) return unused;

  pthread_mutex_lock(&lock);
  writing = false;
  pthread_cond_broadcast(&may_read);
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  void *(*jobs[])(void *) = {read_once, try_to_write, read_once};
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, jobs[i], NULL);
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}
