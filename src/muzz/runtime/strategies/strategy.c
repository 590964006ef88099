/* What all strategies share: random numbers, the plan's forks and rules, and fairness to threads
 * that others are waiting for. */
#include "strategy.h"

/* Any order of priorities can starve a thread that a busy loop is waiting for. So a run that has
 * made FAIR_FACTOR times the expected number of choices, and a margin more, goes on as a random
 * walk. One plan in STUBBORN gets the long margin, in case the loop is one that ends by itself. */
enum { FAIR_FACTOR = 4, SHORT_MARGIN = 128, LONG_MARGIN = 4096, STUBBORN = 8 };
/* Those plans also ignore a run's first so many yields, so that a thread which spins for a while
 * and then parks can get that far before the one that it waits for has run. */
enum { IGNORED_YIELDS = 100 };
/* Some threads spin 10,000 times before they park, with up to three yields in a turn. A relentless
 * plan sits that out, though for at most a virtual millisecond, so that no watchdog fires. */
enum { RELENTLESS_YIELDS = 30000, RELENTLESS_NS = 1000000 };

const struct muzz_strategy_calls *muzz_strategy;
uint64_t muzz_random_state;
bool muzz_is_relentless;

/* The last two are counts of choices. An event is a fork, or the change to a random walk. */
static uint32_t next_fork, next_event, fair_from;
static uint64_t spins_ranked;
static uint32_t yields_to_ignore;
static int64_t ignoring_ends;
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
  bool is_stubborn = (plan->seed >> 24) % STUBBORN == 0;
  fair_from = plan->steps * FAIR_FACTOR + (is_stubborn ? LONG_MARGIN : SHORT_MARGIN);
  yields_to_ignore = is_stubborn ? IGNORED_YIELDS : 0;
  muzz_is_relentless = plan->is_relentless;
  if (muzz_is_relentless) fair_from += yields_to_ignore = RELENTLESS_YIELDS;
  find_next_event();
  muzz_begin_rules();
  if (muzz_strategy->begin) muzz_strategy->begin();
  rank_all();
}

/* To let a thread spin on is to stall the others, which must not take longer than they may. */
static bool ignores_yield(void) {
  if (!yields_to_ignore) return false;
  int64_t stall = muzz_shared->control.stall;
  if (muzz_is_relentless && stall > RELENTLESS_NS) stall = RELENTLESS_NS;
  if (!ignoring_ends) ignoring_ends = muzz_now + stall + 1;
  if (--yields_to_ignore && muzz_now < ignoring_ends) return true;
  yields_to_ignore = muzz_is_relentless = false;
  return false;
}

static bool has_come_before(uint32_t site) {
  static uint64_t sites[16];
  uint64_t *word = &sites[site / 64 % MUZZ_COUNT(sites)], before = *word;
  *word |= 1UL << site % 64;
  return *word == before;
}

void muzz_rank(struct muzz_thread *thread) {
  if (!muzz_strategy) return;
  uint64_t tier = muzz_has_rules ? muzz_apply_rules(thread) : MUZZ_TIER_NORMAL;
  uint64_t rank = muzz_strategy->rank(thread);
  /* The kernel may ignore a yield, so a single one gives way only half of the time. A thread that
   * keeps yielding goes behind all others, and behind those that began to spin before it. */
  bool gives_way = muzz_unlikely(thread->yielding) && !ignores_yield() &&
                   (thread->spins > 1 || muzz_random() & 1);
  if (muzz_unlikely(muzz_is_relentless)) {
    /* The steps just after the loop are where a wake-up gets lost, so they go either way. */
    bool is_in_loop = has_come_before(thread->site);
    if (thread->spins > 1) tier = MUZZ_TIER_EAGER, gives_way = !is_in_loop && muzz_random() & 1;
  }
  if (gives_way) {
    tier = MUZZ_TIER_SPINNING;
    rank = MUZZ_TOP_RANK - ++spins_ranked;
    any_spinning = true;
  }
  thread->priority = tier << MUZZ_RANK_BITS | rank;
}

void muzz_rank_conflicting(struct muzz_thread *thread) {
  const void *object = thread->object;
  if (!object || thread->op >= MUZZ_OP_CREATE) return;
  MUZZ_EACH_RUNNABLE (other) {
    /* A mutex's other contenders are about to wait, and are ranked when they wake. */
    if (thread->op == MUZZ_OP_LOCK && other->op == MUZZ_OP_LOCK) continue;
    /* Sizes are not known in every variant, so a free conflicts with any access. */
    bool frees = (thread->op == MUZZ_OP_FREE && other->op < MUZZ_OP_FREE) ||
                 (other->op == MUZZ_OP_FREE && thread->op < MUZZ_OP_FREE);
    if ((other->object == object || frees) && other != thread &&
        (thread->op >= MUZZ_OP_WRITE || other->op >= MUZZ_OP_WRITE))
      muzz_rank(other);
  }
}

/* A site that has run OFTEN times has little left to show, and choosing is what makes a step slow.
 * So from then on it is a choice only once in SELDOM times, except in one plan in THOROUGH. The
 * counts are kept for about the latest SITES sites, which is enough for a hot loop. */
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

/* A write may be what the spinning threads are waiting for, so they get ordinary ranks again. */
static void revive_spinners(const struct muzz_thread *writer) {
  any_spinning = false;
  MUZZ_EACH_RUNNABLE (thread) {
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
