// In a lock with a flag for each reader, the writer has its fence and the readers have none, so one
// can go in beside the writer. It needs weak memory, and x86's is enough.
// preemptions: 1
// runs: 21
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { READERS = 2 };
static atomic_int reading[READERS], writing, first_half, second_half;

static void *look(void *argument) {
  atomic_int *own = argument;
  atomic_store_explicit(own, 1, memory_order_relaxed);
#ifdef FIXED
  atomic_thread_fence(memory_order_seq_cst);
#endif
  if (!atomic_load_explicit(&writing, memory_order_acquire)) {
    int first = first_half, second = second_half;
    assert(first == second);
  }
  atomic_store_explicit(own, 0, memory_order_release);
  return NULL;
}

int main(void) {
  pthread_t readers[READERS];
  for (int i = 0; i < READERS; i++) pthread_create(&readers[i], NULL, look, &reading[i]);
  atomic_store_explicit(&writing, 1, memory_order_relaxed);
  atomic_thread_fence(memory_order_seq_cst);
  for (int i = 0; i < READERS; i++)
    while (atomic_load_explicit(&reading[i], memory_order_acquire)) sched_yield();
  first_half = 1;
  second_half = 1;
  atomic_store_explicit(&writing, 0, memory_order_release);
  for (int i = 0; i < READERS; i++) pthread_join(readers[i], NULL);
}
