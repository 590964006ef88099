// A reclaimer unlinks a node and then looks for readers in an older epoch, with no fence between
// the two. It needs weak memory, and x86's is enough.
// preemptions: 2
// runs: 7
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { READERS = 2, OUTSIDE = 0 };
static int *_Atomic table;
static atomic_int epoch = 1, announced[READERS], total;

static void *look_up(void *argument) {
  atomic_int *own = argument;
  atomic_store_explicit(own, atomic_load_explicit(&epoch, memory_order_acquire),
                        memory_order_relaxed);
  atomic_thread_fence(memory_order_seq_cst);
  int entry = *atomic_load_explicit(&table, memory_order_acquire);
  atomic_store_explicit(own, OUTSIDE, memory_order_release);
  total += entry;
  return NULL;
}

static void replace_table(void) {
  int *old = atomic_load_explicit(&table, memory_order_relaxed);
  atomic_store_explicit(&table, calloc(1, sizeof(int)), memory_order_release);
  int ended = atomic_load_explicit(&epoch, memory_order_relaxed);
  atomic_store_explicit(&epoch, ended + 1, memory_order_release);
#ifdef FIXED
  atomic_thread_fence(memory_order_seq_cst);
#endif
  for (int i = 0; i < READERS; i++)
    while (atomic_load_explicit(&announced[i], memory_order_acquire) == ended) sched_yield();
  free(old);
}

int main(void) {
  table = calloc(1, sizeof(int));
  pthread_t readers[READERS];
  for (int i = 0; i < READERS; i++) pthread_create(&readers[i], NULL, look_up, &announced[i]);
  replace_table();
  for (int i = 0; i < READERS; i++) pthread_join(readers[i], NULL);
  free(table);
}
