// Peterson's lock with acquire and release only: each thread can miss the other's interest. It needs
// weak memory, and x86's is enough.
// preemptions: 1
// runs: 17
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_int interested[2], turn, inside;

static void *contend(void *argument) {
  int self = *(int *)argument, other = 1 - self;
  atomic_store_explicit(&interested[self], 1, memory_order_release);
#ifdef FIXED
  atomic_exchange_explicit(&turn, other, memory_order_acq_rel);
#else
  atomic_store_explicit(&turn, other, memory_order_release);
#endif
  while (atomic_load_explicit(&interested[other], memory_order_acquire) &&
         atomic_load_explicit(&turn, memory_order_acquire) == other)
    sched_yield();
  int company = atomic_fetch_add_explicit(&inside, 1, memory_order_relaxed);
  assert(company == 0);
  atomic_fetch_sub_explicit(&inside, 1, memory_order_relaxed);
  atomic_store_explicit(&interested[self], 0, memory_order_release);
  return NULL;
}

int main(void) {
  int numbers[] = {0, 1};
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, contend, &numbers[i]);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
