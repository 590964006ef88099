// Sixteen alike threads append to a batch of twelve. Room is checked before the slot is taken, and
// the batch overflows if two of them see the last free slot.
// preemptions: 1
// runs: 3
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { THREADS = 16, CAPACITY = 12 };
static atomic_int used;

static void *append(void *argument) {
  long *batch = argument;
#ifdef FIXED
  int slot = used++;
  if (slot < CAPACITY) batch[slot] = 1;
#else
  if (used < CAPACITY) batch[used++] = 1;
#endif
  return NULL;
}

int main(void) {
  long *batch = calloc(CAPACITY, sizeof *batch);
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, append, batch);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  free(batch);
}
