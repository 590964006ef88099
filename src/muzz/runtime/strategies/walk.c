/* A random walk: the running thread goes on, and once in 2^depth steps any thread takes over. It
 * is fair, so it also finishes the runs that another strategy has not brought to an end. */
#include "strategy.h"

static bool staying; /* the current thread takes the next step too */

static uint64_t rank(struct muzz_thread *thread) {
  return thread == muzz_current && staying ? MUZZ_TOP_RANK : muzz_random_rank();
}

static void step(struct muzz_thread *thread) {
  staying = muzz_random_below(1U << (muzz_run->plan.depth & 15));
  if (staying) return;
  MUZZ_EACH_RUNNABLE (other)
    if (other != thread) muzz_rank(other);
}

const struct muzz_strategy_calls muzz_walk = {.rank = rank, .step = step};
