/* A random order of code sites. Threads at one site are ranked together, so the odds of an order
 * depend on the few sites that it involves, however many alike threads there are. */
#include "strategy.h"

/* The low bits of a rank are random, to order the threads that are at one site. */
enum { TIE_BITS = 24 };

static uint64_t salt;

static void begin(void) { salt = muzz_random(); }

static uint64_t rank(struct muzz_thread *thread) {
  uint64_t of_site = muzz_mix(salt, thread->site) & MUZZ_TOP_RANK;
  return of_site >> TIE_BITS << TIE_BITS | muzz_random() >> (64 - TIE_BITS);
}

const struct muzz_strategy_calls muzz_sites = {
    .begin = begin, .rank = rank, .step = muzz_rank_conflicting};
