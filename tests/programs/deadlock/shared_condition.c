// Producers and consumers wait on one condition variable, and a signal can wake the wrong side.
// preemptions: 0
// runs: 1694
#include <pthread.h>

enum { CAPACITY = 2, PAIRS = 3, ITEMS_EACH = 2 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int stored;

static void *move_items(void *argument) {
  int step = *(int *)argument;
  for (int i = 0; i < ITEMS_EACH; i++) {
    pthread_mutex_lock(&lock);
    while (stored + step < 0 || stored + step > CAPACITY) pthread_cond_wait(&changed, &lock);
    stored += step;
#ifdef FIXED
    pthread_cond_broadcast(&changed);
#else
    pthread_cond_signal(&changed);
#endif
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

int main(void) {
  int put = 1, take = -1;
  pthread_t producers[PAIRS], consumers[PAIRS];
  for (int i = 0; i < PAIRS; i++) {
    pthread_create(&producers[i], NULL, move_items, &put);
    pthread_create(&consumers[i], NULL, move_items, &take);
  }
  for (int i = 0; i < PAIRS; i++) {
    pthread_join(producers[i], NULL);
    pthread_join(consumers[i], NULL);
  }
}
