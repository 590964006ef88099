// A timed wait returns with the mutex held even when it times out, and the error path forgets that.
// preemptions: 0
// runs: 6
#include <errno.h>
#include <pthread.h>
#include <time.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;
static int address;

static void *resolve(void *unused) {
  pthread_mutex_lock(&lock);
  address = 42;
  pthread_cond_signal(&answered);
  pthread_mutex_unlock(&lock);
  return unused;
}

static int await_address(void) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += 2;
  pthread_mutex_lock(&lock);
  while (!address) {
    if (pthread_cond_timedwait(&answered, &lock, &deadline) == ETIMEDOUT) {
#ifdef FIXED
      pthread_mutex_unlock(&lock);
#endif
      return -1;
    }
  }
  pthread_mutex_unlock(&lock);
  return 0;
}

int main(void) {
  pthread_t resolver;
  pthread_create(&resolver, NULL, resolve, NULL);
  await_address();
  pthread_join(resolver, NULL);
}
