// Double-checked locking on a plain flag: the first test races with the store under the lock.
// preemptions: 1
// runs: 10
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned polynomial;
#ifdef FIXED
static _Atomic int initialized;
#else
static int initialized;
#endif

static void *checksum(void *argument) {
  if (!initialized) {
    pthread_mutex_lock(&lock);
    if (!initialized) {
      polynomial = 0xedb88320;
      initialized = 1;
    }
    pthread_mutex_unlock(&lock);
  }
  *(unsigned *)argument ^= polynomial;
  return NULL;
}

int main(void) {
  unsigned sums[2] = {1, 2};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, checksum, &sums[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
