/* Partial-order sampling: each step has a random priority, drawn anew whenever a step that
 * conflicts with it is taken. */
#include "strategy.h"

static uint64_t rank(struct muzz_thread *thread) {
  (void)thread;
  return muzz_random_rank();
}

const struct muzz_strategy_calls muzz_pos = {.rank = rank, .step = muzz_rank_conflicting};
