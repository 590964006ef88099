/* Probabilistic concurrency testing: each thread has a random priority, and at `depth` random
 * steps the running thread drops below all others. */
#include "strategy.h"

/* The ranks from 1 to MAX_CHANGES are for threads that have dropped. Plans ask for at most 4. */
enum { MAX_CHANGES = 8, FIRST_ORDINARY = MAX_CHANGES + 1 };

static uint32_t changes[MAX_CHANGES], change_count;

static void begin(void) {
  const struct muzz_plan *plan = &muzz_run->plan;
  change_count = plan->depth < MAX_CHANGES ? plan->depth : MAX_CHANGES;
  for (uint32_t i = 0; i < change_count; i++) changes[i] = 1 + muzz_random_below(plan->steps);
}

static uint64_t rank(struct muzz_thread *thread) {
  if (!thread->weight) thread->weight = FIRST_ORDINARY + muzz_random_below(1U << 31);
  return thread->weight;
}

static void step(struct muzz_thread *thread) {
  for (uint32_t i = 0; i < change_count; i++) {
    if (changes[i] != muzz_choices) continue;
    changes[i] = UINT32_MAX;
    thread->weight = i + 1;
  }
}

const struct muzz_strategy_calls muzz_pct = {.begin = begin, .rank = rank, .step = step};
