// The flag is tested before the lock is taken, so the signal can come between test and wait.
// preemptions: 1
// runs: 6
#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static atomic_int done;

static void *work(void *unused) {
  pthread_mutex_lock(&lock);
  done = 1;
  pthread_cond_signal(&finished);
  pthread_mutex_unlock(&lock);
  return unused;
}

int main(void) {
  pthread_t worker;
  pthread_create(&worker, NULL, work, NULL);
  while (!done) {
    pthread_mutex_lock(&lock);
#ifdef FIXED
    if (!done) pthread_cond_wait(&finished, &lock);
#else
    pthread_cond_wait(&finished, &lock);
#endif
    pthread_mutex_unlock(&lock);
  }
  pthread_join(worker, NULL);
}
