// The consumer waits under `if`, so a spurious wake-up, or another consumer that gets there first,
// leaves it with an empty queue.
// preemptions: 0
// runs: 16
#include <assert.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static int queued;

static void *consume(void *unused) {
  pthread_mutex_lock(&lock);
#ifdef FIXED
  while (queued == 0) pthread_cond_wait(&not_empty, &lock);
#else
  if (queued == 0) pthread_cond_wait(&not_empty, &lock);
#endif
  assert(queued > 0);
  queued--;
  pthread_mutex_unlock(&lock);
  return unused;
}

static void *produce(void *unused) {
  pthread_mutex_lock(&lock);
  queued++;
  pthread_cond_signal(&not_empty);
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, i < 2 ? produce : consume, NULL);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
