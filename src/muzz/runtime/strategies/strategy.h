/* A strategy ranks the steps that threads are about to take. The highest rank goes next.
 *
 * A strategy may use only the plan, muzz_random and the steps of this run, so that the same plan
 * gives the same run in another process and in another variant. */
#pragma once
#include "long_runs.h"
#include "scheduler/sets.h"

/* A priority has a tier in its top bits and the strategy's rank below. Rules and spinning set the
 * tier, so they overrule any strategy. */
#define MUZZ_RANK_BITS 61
#define MUZZ_TOP_RANK ((1UL << MUZZ_RANK_BITS) - 1)
enum muzz_tier { MUZZ_TIER_SPINNING = 1, MUZZ_TIER_HELD, MUZZ_TIER_NORMAL, MUZZ_TIER_EAGER };

struct muzz_strategy_calls {
  /* Optional. Called when a run begins. */
  void (*begin)(void);
  /* Gives the rank, up to MUZZ_TOP_RANK, of the step that `thread` is about to take. */
  uint64_t (*rank)(struct muzz_thread *thread);
  /* Optional. Called as `thread` takes its step. It may call muzz_rank for other threads. */
  void (*step)(struct muzz_thread *thread);
};

#pragma GCC visibility push(hidden)

extern const struct muzz_strategy_calls muzz_pos, muzz_pct, muzz_surw, muzz_sites, muzz_walk;
/* Null in a calm run. */
extern const struct muzz_strategy_calls *muzz_strategy;

void muzz_begin_strategy(void);
/* Sets the priority of the step that `thread` is about to take. */
void muzz_rank(struct muzz_thread *thread);
void muzz_strategy_step(struct muzz_thread *thread);
bool muzz_is_routine(uint32_t site);

/* Ranks anew the threads whose next steps conflict with the one that `thread` is taking. */
void muzz_rank_conflicting(struct muzz_thread *thread);

/* The plan still lets a spinning thread go first, in case its loop ends by itself. */
extern bool muzz_is_relentless;

extern uint64_t muzz_random_state;
static inline uint64_t muzz_random(void) {
  return muzz_mix(muzz_random_state += 0xa0761d6478bd642f, 0);
}
static inline uint32_t muzz_random_below(uint32_t bound) {
  return (uint32_t)((muzz_random() >> 32) * bound >> 32);
}
static inline uint64_t muzz_random_rank(void) { return muzz_random() & MUZZ_TOP_RANK; }
static inline enum muzz_tier muzz_tier_of(const struct muzz_thread *thread) {
  return thread->priority >> MUZZ_RANK_BITS;
}

/* rules.c */
extern bool muzz_has_rules;
void muzz_begin_rules(void);
enum muzz_tier muzz_apply_rules(const struct muzz_thread *thread);
void muzz_rules_step(const struct muzz_thread *thread);
bool muzz_rules_hold(uint32_t site);

#pragma GCC visibility pop
