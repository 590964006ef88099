/* Rules hold threads back at a code site until another site has run. They steer which write a read
 * sees, force a race or a lock cycle the other way, and work the same for any number of alike
 * threads. A held thread still runs when no other can, so a rule never makes a deadlock up. */
#include "strategy.h"

bool muzz_has_rules;

static struct progress {
  uint32_t passed;                   /* how often the held site has run */
  uint32_t awaited;                  /* how often the `until` site has run */
  const struct muzz_thread *holding; /* under MUZZ_RULE_ONE, the thread that is held */
  bool released;                     /* the `until` site has run often enough */
  bool spent;                        /* the rule has no further effect in this run */
} progress[MUZZ_RULES];

void muzz_begin_rules(void) { muzz_has_rules = muzz_run->plan.rules[0].held; }

bool muzz_rules_hold(uint32_t site) {
  for (int i = 0; muzz_has_rules && i < MUZZ_RULES; i++)
    if (muzz_run->plan.rules[i].held == site) return true;
  return false;
}

enum muzz_tier muzz_apply_rules(const struct muzz_thread *thread) {
  for (int i = 0; i < MUZZ_RULES; i++) {
    const struct muzz_rule *rule = &muzz_run->plan.rules[i];
    struct progress *state = &progress[i];
    if (!rule->held || thread->site != rule->held || state->spent || state->passed < rule->skip)
      continue;
    if (rule->flags & MUZZ_RULE_ONE) {
      if (!state->holding) state->holding = thread;
      if (state->holding != thread) continue;
    }
    if (!state->released) return MUZZ_TIER_HELD;
    if (rule->flags & MUZZ_RULE_EAGER) return MUZZ_TIER_EAGER;
  }
  return MUZZ_TIER_NORMAL;
}

static void rank_those_at(uint32_t site, const struct muzz_thread *stepping) {
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->site == site && muzz_live[i] != stepping) muzz_rank(muzz_live[i]);
}

void muzz_rules_step(const struct muzz_thread *thread) {
  for (int i = 0; i < MUZZ_RULES; i++) {
    const struct muzz_rule *rule = &muzz_run->plan.rules[i];
    struct progress *state = &progress[i];
    if (!rule->held || state->spent) continue;
    bool one = rule->flags & MUZZ_RULE_ONE;
    if (thread->site == rule->held) {
      if (one ? state->holding == thread : state->released) {
        state->spent = true;
        rank_those_at(rule->held, thread);
        continue;
      }
      if (++state->passed == rule->skip) rank_those_at(rule->held, thread);
    }
    if (rule->until && thread->site == rule->until && !state->released &&
        (!one || state->holding) && ++state->awaited >= rule->count) {
      state->released = true;
      rank_those_at(rule->held, thread);
    }
  }
}
