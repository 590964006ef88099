// A thread that finds the lock taken counts that before it has the lock, while the holder may be
// reading the count.
// preemptions: 1
// runs: 12
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int contended;

static void *enter(void *argument) {
  if (pthread_mutex_trylock(&lock) != 0) {
#ifdef FIXED
    pthread_mutex_lock(&lock);
    contended++;
#else
    contended++;
    pthread_mutex_lock(&lock);
#endif
  }
  *(int *)argument = contended;
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(void) {
  int seen[2];
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, enter, &seen[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
