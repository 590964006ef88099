// The consumer finds no work and only then says that it is parking. A later item rescues every
// missed wake-up but the last of twenty.
// preemptions: 1
// runs: 11
#include <pthread.h>
#include <stdatomic.h>

enum { ITEMS = 20 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unparked = PTHREAD_COND_INITIALIZER;
static atomic_int produced, parked;

static void *produce(void *unused) {
  for (int i = 0; i < ITEMS; i++) {
    produced++;
    if (!parked) continue;
    pthread_mutex_lock(&lock);
    parked = 0;
    pthread_cond_signal(&unparked);
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

static void park(int consumed) {
  pthread_mutex_lock(&lock);
  parked = 1;
#ifdef FIXED
  if (produced != consumed) parked = 0;
#endif
  while (parked) pthread_cond_wait(&unparked, &lock);
  pthread_mutex_unlock(&lock);
}

int main(void) {
  pthread_t producer;
  pthread_create(&producer, NULL, produce, NULL);
  for (int consumed = 0; consumed < ITEMS; consumed++)
    while (produced == consumed) park(consumed);
  pthread_join(producer, NULL);
}
