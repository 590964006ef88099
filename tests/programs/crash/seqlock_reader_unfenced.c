// A sequence lock's reader has no fence before it checks the count again, so it can accept half of
// an update. It needs weak memory.
// preemptions: 2
// runs: 35
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

static atomic_uint sequence;
static atomic_int seconds, nanoseconds;

static void *tick(void *unused) {
  for (int now = 1; now <= 3; now++) {
    unsigned start = atomic_load_explicit(&sequence, memory_order_relaxed);
    atomic_store_explicit(&sequence, start + 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&seconds, now, memory_order_relaxed);
    atomic_store_explicit(&nanoseconds, -now, memory_order_relaxed);
    atomic_store_explicit(&sequence, start + 2, memory_order_release);
  }
  return unused;
}

int main(void) {
  pthread_t clock;
  pthread_create(&clock, NULL, tick, NULL);
  unsigned start;
  int sum;
  do {
    start = atomic_load_explicit(&sequence, memory_order_acquire);
    sum = atomic_load_explicit(&seconds, memory_order_relaxed);
    sum += atomic_load_explicit(&nanoseconds, memory_order_relaxed);
#ifdef FIXED
    atomic_thread_fence(memory_order_acquire);
#endif
  } while (start % 2 || atomic_load_explicit(&sequence, memory_order_relaxed) != start);
  assert(sum == 0);
  pthread_join(clock, NULL);
}
