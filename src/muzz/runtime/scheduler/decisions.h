/* Decisions: the choices that make one run differ from another with the same input.
 *
 * Each has three possible sources: the script, if the run follows one; the plan; and otherwise the
 * calm value. Whatever the source, a recorded run lists the decisions that repeat it. A decision is
 * found by its thread, site and kind, and by how often that thread had made such a one before. */
#pragma once
#include "explore/explore.h"
#include "strategies/strategy.h"

/* The runs in which occurrences have to be counted. */
#define MUZZ_LOGGED (MUZZ_RUN_RECORD | MUZZ_RUN_FOLLOW)

#pragma GCC visibility push(hidden)

static inline bool muzz_following(void) {
  return muzz_flags & MUZZ_RUN_FOLLOW &&
         (muzz_steps < muzz_shared->control.follow_steps || muzz_run->plan.script_count);
}

static inline bool muzz_planning(void) {
  /* After this many timeouts and yields without progress the threads are only waiting, and a
   * strategy has nothing left to find. A long run yields that often anyway, as its time slices end.
   */
  enum { ONLY_WAITING = 256 };
  bool has_choices = muzz_idleness < ONLY_WAITING || muzz_is_long_run() || muzz_is_relentless;
  return muzz_strategy && has_choices && !muzz_resting && !muzz_unlikely(muzz_following());
}

/* True with the odds that the plan gives this kind of decision. */
static inline bool muzz_draw_odds(enum muzz_decision_kind kind) {
  return muzz_random_below(UINT8_MAX) < muzz_run->plan.odds[kind];
}

void muzz_load_script(void);

/* For the kinds whose value is a thread. They are at the current thread's latest point. */
uint32_t muzz_count_occurrence(enum muzz_decision_kind kind);
/* Counts in advance up to `most` of the current thread's next steps at a site, at which the script
 * is sure to have no decision. Returns how many. */
uint32_t muzz_count_unscripted(uint32_t site, uint32_t most);
/* Takes back the last so many of those. */
void muzz_uncount(uint32_t site, uint32_t count);
/* The live thread that the script names, or null. */
struct muzz_thread *muzz_scripted_thread(enum muzz_decision_kind kind, uint32_t occurrence);
void muzz_record_thread(enum muzz_decision_kind kind, uint32_t occurrence,
                        const struct muzz_thread *chosen);

/* As muzz_decide. If `aimed` is not 0, it stands for the plan's value. */
uint32_t muzz_decide_aimed(enum muzz_decision_kind kind, uint32_t choices, uint32_t aimed);
/* The same, among the values that have a bit in `allowed`. */
uint32_t muzz_decide_among(enum muzz_decision_kind kind, uint32_t allowed, uint32_t aimed);
/* For a decision that is made once in a run. */
void muzz_record_value(uint32_t site, enum muzz_decision_kind kind, uint32_t value);

#pragma GCC visibility pop
