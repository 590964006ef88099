// A reader has no fence between setting its hazard pointer and checking the shared one again, so
// the writer's scan can miss it. It needs weak memory, and x86's is enough.
// preemptions: 2
// runs: 13
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static int *_Atomic current, *_Atomic hazard;
int limit;

static void *read_limit(void *unused) {
  int *settings;
  do {
    settings = atomic_load_explicit(&current, memory_order_acquire);
    atomic_store_explicit(&hazard, settings, memory_order_release);
#ifdef FIXED
    atomic_thread_fence(memory_order_seq_cst);
#endif
  } while (settings != atomic_load_explicit(&current, memory_order_acquire));
  limit = *settings;
  atomic_store_explicit(&hazard, NULL, memory_order_release);
  return unused;
}

int main(void) {
  current = calloc(1, sizeof(int));
  pthread_t reader;
  pthread_create(&reader, NULL, read_limit, NULL);
  int *retired = atomic_exchange(&current, calloc(1, sizeof(int)));
  if (atomic_load(&hazard) != retired) {
    free(retired);
    retired = NULL;
  }
  pthread_join(reader, NULL);
  free(retired);
  free(current);
}
