/* Long runs, such as a stress test's. Nearly all their steps are at a few hot sites, and those
 * rest: they are left to the calm rule, at a few nanoseconds each. The search aims at the rest. */
#pragma once
#include "core.h"

/* Runs of the bug suite, and of most harnesses, are far shorter, and are searched in full. */
enum { MUZZ_LONG_RUN = 1 << 15 };
static inline bool muzz_is_long_run(void) {
  return muzz_unlikely(muzz_steps_after_prologue() >= MUZZ_LONG_RUN);
}

#pragma GCC visibility push(hidden)

/* By site, or null until the run is long. */
extern struct muzz_rest {
  /* The current thread may take this many *quick* steps here. They are sure to rest and to have no
   * decision in the script, and have been counted in advance. */
  uint32_t quick_steps;
  uint32_t count;      /* of its steps since the run became long */
  uint32_t due;        /* until the count is this, its steps rest */
  uint32_t next_quick; /* in the list of the sites that may have quick steps, or else 0 */
} *muzz_rests;
/* From this step of the run on, none is quick. */
extern uint32_t muzz_quick_until;
/* Whether the current thread's step rests. */
extern bool muzz_resting;

/* Start-up and the prologue may have been long runs of their own. */
void muzz_forget_long_run(void);

/* Counts a step of a long run, and sets muzz_resting. */
void muzz_count_long_step(uint32_t site);
static inline void muzz_rest_site(uint32_t site) {
  if (muzz_is_long_run()) muzz_count_long_step(site);
}
/* Gives the current thread as many quick steps at the site as it can have. */
void muzz_allow_quick_steps(uint32_t site);

/* What the run's steps have cost, in about nanoseconds. */
uint64_t muzz_cost_of_steps(void);

/* The current thread hands over in a long run, by a preemption or otherwise. */
void muzz_note_long_switch(struct muzz_thread *next, bool preempts);
/* The calm rule passes over such a thread, unless no other can run or one asks to yield. */
bool muzz_is_set_aside(const struct muzz_thread *thread);

#pragma GCC visibility pop
