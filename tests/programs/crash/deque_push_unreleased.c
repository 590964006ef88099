// A deque's owner raises `bottom` without releasing the slot that it has filled, so a thief can
// get a null task. It needs weak memory.
// preemptions: 0
// runs: 9
#include <pthread.h>
#include <stdatomic.h>

enum { TASKS = 3 };
static atomic_int top, bottom, results[TASKS];
static atomic_int *_Atomic slots[TASKS];

static void push(atomic_int *task) {
  int end = atomic_load_explicit(&bottom, memory_order_relaxed);
  atomic_store_explicit(&slots[end], task, memory_order_relaxed);
#ifdef FIXED
  atomic_thread_fence(memory_order_release);
#endif
  atomic_store_explicit(&bottom, end + 1, memory_order_relaxed);
}

static void *steal(void *unused) {
  int first = atomic_load_explicit(&top, memory_order_acquire);
  atomic_thread_fence(memory_order_seq_cst);
  if (first >= atomic_load_explicit(&bottom, memory_order_acquire)) return unused;
  atomic_int *task = atomic_load_explicit(&slots[first], memory_order_relaxed);
  if (atomic_compare_exchange_strong(&top, &first, first + 1)) ++*task;
  return unused;
}

int main(void) {
  pthread_t thieves[2];
  for (int i = 0; i < 2; i++) pthread_create(&thieves[i], NULL, steal, NULL);
  for (int i = 0; i < TASKS; i++) push(&results[i]);
  for (int i = 0; i < 2; i++) pthread_join(thieves[i], NULL);
}
