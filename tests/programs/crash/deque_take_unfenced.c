// The owner of a work-stealing deque has no fence between lowering `bottom` and reading `top`, so
// it and a thief can both get one task. It needs weak memory, and x86's is enough.
// preemptions: 1
// runs: 11
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

enum { TASKS = 2 };
static atomic_int top, bottom = TASKS, times_run[TASKS];

static void run(int task) {
  int earlier = atomic_fetch_add_explicit(&times_run[task], 1, memory_order_relaxed);
  assert(earlier == 0);
}

static void take(void) {
  int last = atomic_load_explicit(&bottom, memory_order_relaxed) - 1;
  atomic_store_explicit(&bottom, last, memory_order_release);
#ifdef FIXED
  atomic_thread_fence(memory_order_seq_cst);
#endif
  int first = atomic_load_explicit(&top, memory_order_acquire);
  if (first < last) return run(last);
  if (first == last && atomic_compare_exchange_strong(&top, &first, first + 1)) run(last);
  atomic_store_explicit(&bottom, last + 1, memory_order_release);
}

static void *steal(void *unused) {
  for (int i = 0; i < TASKS; i++) {
    int first = atomic_load_explicit(&top, memory_order_acquire);
    atomic_thread_fence(memory_order_seq_cst);
    int end = atomic_load_explicit(&bottom, memory_order_acquire);
    if (first < end && atomic_compare_exchange_strong(&top, &first, first + 1)) run(first);
  }
  return unused;
}

int main(void) {
  pthread_t thief;
  pthread_create(&thief, NULL, steal, NULL);
  take();
  pthread_join(thief, NULL);
}
