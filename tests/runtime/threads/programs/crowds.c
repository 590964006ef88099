#include "cases.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_barrier_t barrier;
static atomic_int count;
static _Thread_local int uses;

static void *meet(void *unused) {
  count++;
  pthread_barrier_wait(&barrier);
  return unused;
}

CASE(a_thousand_at_once, deadlock) {
  enum { THREADS = 1000 };
  static pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, fixed ? THREADS : THREADS - 1);
  for (int i = 0; i < THREADS; i++) assert(!pthread_create(&threads[i], NULL, meet, NULL));
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  assert(count == THREADS);
}

static void *count_once(void *unused) {
  count += ++uses;
  return unused;
}

CASE(a_hundred_thousand_in_turn, crash) {
  for (int i = 0; i < 100000; i++) {
    pthread_t thread;
    assert(!pthread_create(&thread, NULL, count_once, NULL));
    pthread_join(thread, NULL);
  }
  assert(count == 100000 - !fixed);
}
