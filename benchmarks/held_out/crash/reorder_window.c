// Workers finish packets in any order, and a writer puts them back in sequence through a window of
// four slots. The test for room allows five packets in flight, so the fifth overwrites the first.
// preemptions: 1
#include <assert.h>
#include <pthread.h>

enum { WORKERS = 2, PACKETS = 7, WINDOW = 4 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int taken, written, slots[WINDOW];

static int is_full(void) {
#ifdef FIXED
  return taken - written >= WINDOW;
#else
  return taken - written > WINDOW;
#endif
}

static void *work(void *unused) {
  for (;;) {
    pthread_mutex_lock(&lock);
    while (taken < PACKETS && is_full()) pthread_cond_wait(&changed, &lock);
    int packet = taken < PACKETS ? ++taken : 0;
    pthread_mutex_unlock(&lock);
    if (!packet) return unused;

    pthread_mutex_lock(&lock);
    slots[(packet - 1) % WINDOW] = packet;
    for (int *next; *(next = &slots[written % WINDOW]); *next = 0) assert(*next == ++written);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
  }
}

int main(void) {
  pthread_t workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, work, NULL);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
  assert(written == PACKETS);
}
