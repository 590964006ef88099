// Each of five copiers needs two buffers from a pool of five, and takes them one at a time.
// preemptions: 4
#include <pthread.h>
#include <semaphore.h>

enum { COPIERS = 5, BUFFERS = 5 };
static sem_t buffers;
#ifdef FIXED
static pthread_mutex_t reserving = PTHREAD_MUTEX_INITIALIZER;
#endif

static void *copy(void *unused) {
#ifdef FIXED
  pthread_mutex_lock(&reserving);
#endif
  sem_wait(&buffers);
  sem_wait(&buffers);
#ifdef FIXED
  pthread_mutex_unlock(&reserving);
#endif
  sem_post(&buffers);
  sem_post(&buffers);
  return unused;
}

int main(void) {
  sem_init(&buffers, 0, BUFFERS);
  pthread_t copiers[COPIERS];
  for (int i = 0; i < COPIERS; i++) pthread_create(&copiers[i], NULL, copy, NULL);
  for (int i = 0; i < COPIERS; i++) pthread_join(copiers[i], NULL);
}
