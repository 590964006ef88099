// A thief has no fence between reading a deque's `top` and `bottom`. After another thief's steal it
// can see the new `top` with an old `bottom`, and get the owner's task. It needs weak memory.
// preemptions: 1
// runs: 19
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
  atomic_store_explicit(&bottom, last, memory_order_relaxed);
  atomic_thread_fence(memory_order_seq_cst);
  int first = atomic_load_explicit(&top, memory_order_relaxed);
  if (first < last) return run(last);
  if (first == last && atomic_compare_exchange_strong(&top, &first, first + 1)) run(last);
  atomic_store_explicit(&bottom, last + 1, memory_order_relaxed);
}

static void *steal(void *unused) {
  int first = atomic_load_explicit(&top, memory_order_acquire);
#ifdef FIXED
  atomic_thread_fence(memory_order_seq_cst);
#endif
  int end = atomic_load_explicit(&bottom, memory_order_acquire);
  if (first < end && atomic_compare_exchange_strong(&top, &first, first + 1)) run(first);
  return unused;
}

int main(void) {
  pthread_t thieves[2];
  for (int i = 0; i < 2; i++) pthread_create(&thieves[i], NULL, steal, NULL);
  take();
  for (int i = 0; i < 2; i++) pthread_join(thieves[i], NULL);
}
