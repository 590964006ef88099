// The cursor is advanced and then wrapped, so once in 128 steps it is briefly out of range.
// preemptions: 1
// runs: 23
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

enum { SLOTS = 128, SAMPLES = 150 };
static atomic_int cursor;

static void *record(void *unused) {
  for (int i = 0; i < SAMPLES; i++) {
#ifdef FIXED
    cursor = (cursor + 1) % SLOTS;
#else
    if (++cursor == SLOTS) cursor = 0;
#endif
  }
  return unused;
}

static void *inspect(void *unused) {
  assert(cursor < SLOTS);
  return unused;
}

int main(void) {
  pthread_t recorder, inspector;
  pthread_create(&recorder, NULL, record, NULL);
  pthread_create(&inspector, NULL, inspect, NULL);
  pthread_join(recorder, NULL);
  pthread_join(inspector, NULL);
}
