// Runs a program of atomic operations that it reads from standard input, as litmus.py writes it.
// It exits with the number of its outcome among those that the input lists, or with UNLISTED.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 4, STEPS = 6, LOCATIONS = 4, WIDTH = THREADS * STEPS + LOCATIONS, UNLISTED = 255 };
enum kind { NOTHING, LOAD, STORE, EXCHANGE, COMPARE, FENCE };

struct step {
  unsigned char kind, order, location, value, expected, result;
};

static struct {
  struct step threads[THREADS][STEPS];
  unsigned char outcomes[UNLISTED][WIDTH];
} input;
static atomic_int memory[LOCATIONS];
static unsigned char outcome[WIDTH];

static memory_order on_failure(memory_order order) {
  return order == memory_order_release   ? memory_order_relaxed
         : order == memory_order_acq_rel ? memory_order_acquire
                                         : order;
}

static void *interpret(void *argument) {
  const struct step *steps = argument;
  for (const struct step *step = steps; step < steps + STEPS && step->kind; step++) {
    atomic_int *place = &memory[step->location];
    int seen = step->expected;
    if (step->kind == LOAD) seen = atomic_load_explicit(place, step->order);
    if (step->kind == STORE) atomic_store_explicit(place, step->value, step->order);
    if (step->kind == EXCHANGE) seen = atomic_exchange_explicit(place, step->value, step->order);
    if (step->kind == COMPARE)
      atomic_compare_exchange_strong_explicit(place, &seen, step->value, step->order,
                                              on_failure(step->order));
    if (step->kind == FENCE) atomic_thread_fence(step->order);
    if (step->kind != STORE && step->kind != FENCE) outcome[LOCATIONS + step->result] = seen;
  }
  return NULL;
}

int main(void) {
  long listed = (read(0, &input, sizeof input) - (long)sizeof input.threads) / WIDTH;
  pthread_t threads[THREADS];
  int count = 0;
  for (; count < THREADS && input.threads[count]->kind; count++)
    pthread_create(&threads[count], NULL, interpret, input.threads[count]);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < LOCATIONS; i++)
    outcome[i] = atomic_load_explicit(&memory[i], memory_order_relaxed);
  for (int i = 0; i < listed; i++)
    if (!memcmp(outcome, input.outcomes[i], WIDTH)) return i;
  for (int i = 0; i < WIDTH; i++) printf("%d ", outcome[i]);
  return UNLISTED;
}
