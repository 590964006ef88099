/* What all strategies share: random numbers, forks, rules and fairness. */
#include "strategy.h"

const struct muzz_strategy_calls *muzz_strategy;
uint64_t muzz_random_state;

static uint32_t next_fork, next_event, fair_from;
static uint64_t spins_ranked;
static bool any_spinning;

static const struct muzz_strategy_calls *const strategies[] = {
    [MUZZ_STRATEGY_POS] = &muzz_pos,   [MUZZ_STRATEGY_PCT] = &muzz_pct,
    [MUZZ_STRATEGY_SURW] = &muzz_surw, [MUZZ_STRATEGY_SITES] = &muzz_sites,
    [MUZZ_STRATEGY_WALK] = &muzz_walk,
};

static void rank_all(void) {
  for (uint32_t i = 0; i < muzz_live_count; i++) muzz_rank(muzz_live[i]);
}

static void find_next_event(void) {
  const struct muzz_fork *fork = &muzz_run->plan.forks[next_fork];
  next_event =
      next_fork < MUZZ_FORKS && fork->seed && fork->step < fair_from ? fork->step : fair_from;
}

void muzz_begin_strategy(void) {
  const struct muzz_plan *plan = &muzz_run->plan;
  muzz_strategy = strategies[plan->strategy];
  if (!muzz_strategy) return;
  muzz_random_state = muzz_mix(plan->seed, 1);
  /* Any order of priorities can starve a thread that a busy loop is waiting for. A few plans
   * hold out much longer, in case the loop is one that ends by itself. */
  fair_from = plan->steps * 4 + ((plan->seed >> 24) % 8 ? 128 : 4096);
  find_next_event();
  muzz_begin_rules();
  if (muzz_strategy->begin) muzz_strategy->begin();
  rank_all();
}

void muzz_rank(struct muzz_thread *thread) {
  if (!muzz_strategy) return;
  uint64_t tier = muzz_has_rules ? muzz_apply_rules(thread) : MUZZ_TIER_NORMAL;
  uint64_t rank = muzz_strategy->rank(thread);
  /* One yield promises nothing. A thread that keeps at it goes to the back of the queue. */
  if (muzz_unlikely(thread->yielding) && (thread->spins > 1 || muzz_random() & 1)) {
    tier = MUZZ_TIER_SPINNING;
    rank = MUZZ_TOP_RANK - ++spins_ranked;
    any_spinning = true;
  }
  thread->priority = tier << MUZZ_RANK_BITS | rank;
}

void muzz_rank_conflicting(struct muzz_thread *thread) {
  const void *object = thread->object;
  if (!object || thread->op >= MUZZ_OP_CREATE) return;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *other = muzz_live[i];
    /* Sizes are not known in every variant, so a free conflicts with any access. */
    bool frees = (thread->op == MUZZ_OP_FREE && other->op < MUZZ_OP_FREE) ||
                 (other->op == MUZZ_OP_FREE && thread->op < MUZZ_OP_FREE);
    if ((other->object == object || frees) && other != thread && other->state == MUZZ_RUNNABLE &&
        (thread->op >= MUZZ_OP_WRITE || other->op >= MUZZ_OP_WRITE))
      muzz_rank(other);
  }
}

/* A site that has run hundreds of times has little left to show, and from then on is a choice only
 * now and then. One plan in THOROUGH makes no such exception. */
bool muzz_is_routine(uint32_t site) {
  enum { SITES = 32, OFTEN = 256, SELDOM = 32, THOROUGH = 32 };
  static struct {
    uint32_t site, count;
  } recent[SITES];
  if (muzz_steps < OFTEN) return false;
  uint32_t slot = site % SITES, seed = muzz_run->plan.seed;
  if (recent[slot].site != site) {
    recent[slot].site = site;
    recent[slot].count = 0;
  }
  uint32_t count = ++recent[slot].count;
  return count > OFTEN && (count + seed) % SELDOM && (seed >> 16) % THOROUGH &&
         !muzz_rules_hold(site);
}

/* What the spinners wait for may have come. */
static void revive_spinners(const struct muzz_thread *writer) {
  any_spinning = false;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (thread == writer || muzz_tier_of(thread) != MUZZ_TIER_SPINNING) continue;
    thread->yielding = false;
    muzz_rank(thread);
  }
}

static void pass_event(void) {
  if (next_event == fair_from) {
    muzz_strategy = &muzz_walk;
    muzz_has_rules = false;
    fair_from = UINT32_MAX;
    next_fork = MUZZ_FORKS;
  } else {
    muzz_random_state = muzz_mix(muzz_run->plan.forks[next_fork++].seed, 2);
  }
  find_next_event();
  rank_all();
}

void muzz_strategy_step(struct muzz_thread *thread) {
  if (muzz_has_rules) muzz_rules_step(thread);
  if (muzz_strategy->step) muzz_strategy->step(thread);
  if (muzz_unlikely(any_spinning) && thread->op >= MUZZ_OP_WRITE && thread->spins < 2)
    revive_spinners(thread);
  if (muzz_unlikely(muzz_choices >= next_event)) pass_event();
}
