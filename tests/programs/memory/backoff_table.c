// Each lost race moves one step along a table of delays, which has no entry for a third loss.
// preemptions: 5
// runs: 148
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { STEPS = 2 };
static int *delays;
static atomic_int tokens = 100;
atomic_int cycles_waited;

static void take_tokens(int count) {
  int seen = tokens;
  for (int losses = 0; !atomic_compare_exchange_strong(&tokens, &seen, seen - count); losses++) {
#ifdef FIXED
    if (losses >= STEPS) losses = STEPS - 1;
#endif
    cycles_waited += delays[losses];
  }
}

static void *trickle(void *unused) {
  for (int request = 0; request < 3; request++) take_tokens(1);
  return unused;
}

static void *bulk(void *unused) {
  take_tokens(50);
  return unused;
}

int main(void) {
  delays = malloc(STEPS * sizeof *delays);
  for (int step = 0; step < STEPS; step++) delays[step] = 16 << step;
  pthread_t small, large;
  pthread_create(&small, NULL, trickle, NULL);
  pthread_create(&large, NULL, bulk, NULL);
  pthread_join(small, NULL);
  pthread_join(large, NULL);
  free(delays);
}
