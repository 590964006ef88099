// A ring's consumer reads the write index without acquiring it, and can then find a slot as it was
// a lap before. It needs weak memory.
// preemptions: 0
// runs: 3
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#ifdef FIXED
#define OBSERVE memory_order_acquire
#else
#define OBSERVE memory_order_relaxed
#endif

enum { SLOTS = 4, ITEMS = 40 };
static atomic_int slots[SLOTS], written, taken;

static void *produce(void *unused) {
  for (int item = 0; item < ITEMS; item++) {
    while (item - atomic_load_explicit(&taken, memory_order_acquire) == SLOTS) sched_yield();
    atomic_store_explicit(&slots[item % SLOTS], item, memory_order_relaxed);
    atomic_store_explicit(&written, item + 1, memory_order_release);
  }
  return unused;
}

int main(void) {
  pthread_t producer;
  pthread_create(&producer, NULL, produce, NULL);
  for (int next = 0; next < ITEMS; next++) {
    while (atomic_load_explicit(&written, OBSERVE) == next) sched_yield();
    int item = atomic_load_explicit(&slots[next % SLOTS], memory_order_relaxed);
    assert(item == next);
    atomic_store_explicit(&taken, next + 1, memory_order_release);
  }
  pthread_join(producer, NULL);
}
