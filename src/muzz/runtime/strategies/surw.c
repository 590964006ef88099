/* Selectively uniform random walk: every order of the steps on one variable is equally likely.
 *
 * The thread that takes the next such step is drawn with odds in proportion to how many it has
 * left, as counted in an earlier run. Others that come to one wait. All else is ordered as by POS.
 *
 * A bug often takes a thread down a longer path than it had in that run, such as a retry, or the
 * handling of a timeout. So a quarter of the plans *stretch* the counts: each is raised by up to
 * as much again, and a thread that has used up its own waits only half of the time. */
#include "strategy.h"

static const uint32_t *sites;
static uint32_t site_count, thread_count;
static uint32_t *left, total; /* the steps on the variable that each thread, and all, have left */
static uint32_t chosen;       /* the thread that is to take the next of them */
static uint64_t site_bits;    /* a quick filter that rules most other sites out */

static bool stretches(void) { return muzz_run->plan.depth == 1; }

static bool in_focus(const struct muzz_thread *thread) {
  if (!(site_bits >> thread->site % 64 & 1)) return false;
  for (uint32_t i = 0; i < site_count; i++)
    if (sites[i] == thread->site) return true;
  return false;
}

static void choose(void) {
  if (!total) return;
  uint32_t draw = muzz_random_below(total);
  for (chosen = 0; draw >= left[chosen]; chosen++) draw -= left[chosen];
}

static void begin(void) {
  const uint32_t *weights = muzz_shared->weights + muzz_run->plan.focus;
  site_count = *weights++;
  sites = weights;
  for (uint32_t i = 0; i < site_count; i++) site_bits |= 1UL << (*weights++ % 64);
  thread_count = *weights++;
  left = muzz_allocate(thread_count * sizeof *left);
  for (uint32_t i = 0; i < thread_count; i++)
    total += left[i] = weights[i] + (stretches() ? muzz_random_below(weights[i] + 1) : 0);
  choose();
}

static bool has_to_wait(const struct muzz_thread *thread) {
  if (!total || thread->number == chosen || !in_focus(thread)) return false;
  bool has_steps_left = thread->number < thread_count && left[thread->number];
  return has_steps_left || !stretches() || muzz_random() & 1;
}

static uint64_t rank(struct muzz_thread *thread) {
  bool waits = has_to_wait(thread);
  return muzz_random_rank() >> 1 | (uint64_t)!waits << (MUZZ_RANK_BITS - 1);
}

static void step(struct muzz_thread *thread) {
  if (!in_focus(thread)) return muzz_rank_conflicting(thread);
  if (thread->number < thread_count && left[thread->number]) {
    left[thread->number]--;
    total--;
  }
  choose();
  MUZZ_EACH_RUNNABLE (other)
    if (other != thread && in_focus(other)) muzz_rank(other);
}

const struct muzz_strategy_calls muzz_surw = {.begin = begin, .rank = rank, .step = step};
