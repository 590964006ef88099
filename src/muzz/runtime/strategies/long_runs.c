/* Which steps of a long run are choices, and how long a preemption lasts there. */
#include "long_runs.h"
#include "scheduler/decisions.h"

/* A site is rare for this many steps. */
enum { RARE = 16 };
/* Setting threads aside makes a run at most this many times as long, even if the others only poll.
 */
enum { LONGEST_FACTOR = 4 };
/* In about nanoseconds. A step that only counts is a quick one. */
enum { STEP_COST = 40, QUICK_STEP_COST = 6 };
/* This ends the list of the sites that have quick steps. Its links are one more than a site. */
#define LAST_QUICK UINT32_MAX

struct muzz_rest *muzz_rests;
uint32_t muzz_quick_until;
bool muzz_resting;

static uint32_t slow_steps, aside_count, first_quick = LAST_QUICK;
/* In steps: since when some thread has been aside, until when any may be, and the sum before. */
static uint64_t aside_since, aside_until, aside_before;

void muzz_forget_long_run(void) {
  muzz_rests = NULL;
  muzz_resting = false;
  muzz_quick_until = 0;
  first_quick = LAST_QUICK;
}

void muzz_allow_quick_steps(uint32_t site) {
  struct muzz_rest *rest = &muzz_rests[site];
  if (rest->quick_steps || rest->count >= rest->due) return;
  rest->quick_steps = muzz_count_unscripted(site, rest->due - rest->count);
  rest->count += rest->quick_steps;
  if (rest->next_quick) return;
  rest->next_quick = first_quick;
  first_quick = site + 1;
}

static void withdraw_quick_steps(uint32_t site) {
  struct muzz_rest *rest = &muzz_rests[site];
  if (!rest->quick_steps) return;
  muzz_uncount(site, rest->quick_steps);
  rest->count -= rest->quick_steps;
  rest->quick_steps = 0;
}

/* The nth step at a site is a choice with odds of RARE in n. So the number of decisions grows only
 * with the logarithm of a run's length, and code that runs seldom, as at shutdown, keeps them all.
 */
void muzz_count_long_step(uint32_t site) {
  if (!muzz_rests) muzz_rests = muzz_allocate(__muzz_program.sites * sizeof *muzz_rests);
  slow_steps++;
  withdraw_quick_steps(site);
  struct muzz_rest *rest = &muzz_rests[site];
  if (!muzz_strategy && !muzz_in_opening) rest->due = UINT32_MAX;
  muzz_resting = rest->count++ < rest->due;
  if (muzz_resting || rest->count < RARE || muzz_in_opening) return;
  uint32_t draw = muzz_mix(muzz_run->plan.seed, (uint64_t)rest->count << 32 | site);
  rest->due = rest->count + ((uint64_t)draw * (rest->count / (RARE / 2)) >> 32);
}

uint64_t muzz_cost_of_steps(void) {
  if (muzz_steps < MUZZ_LONG_RUN) return (uint64_t)muzz_steps * STEP_COST;
  return (uint64_t)muzz_steps * QUICK_STEP_COST +
         (uint64_t)(MUZZ_LONG_RUN + slow_steps) * (STEP_COST - QUICK_STEP_COST);
}

/* The step that another thread is to take first may be millions of steps away. If each time slice
 * ended the preemption, the schedule would need a decision for every one, and could not be shrunk.
 * So a thread that is preempted at a rare site is set aside. */
void muzz_note_long_switch(struct muzz_thread *next, bool preempts) {
  while (first_quick != LAST_QUICK) {
    uint32_t site = first_quick - 1;
    withdraw_quick_steps(site);
    first_quick = muzz_rests[site].next_quick;
    muzz_rests[site].next_quick = 0;
  }
  uint32_t steps = muzz_steps_after_prologue();
  if (next->is_aside && !--aside_count)
    aside_before += (steps < aside_until ? steps : aside_until) - aside_since;
  next->is_aside = false;
  if (!preempts || !muzz_rests || muzz_rests[muzz_current->site].count > RARE || muzz_is_format_1())
    return;
  muzz_current->is_aside = true;
  if (aside_count++) return;
  aside_since = steps;
  aside_until = LONGEST_FACTOR * (steps - aside_before);
  if (aside_until < aside_since) aside_until = aside_since;
}

bool muzz_is_set_aside(const struct muzz_thread *thread) {
  return muzz_unlikely(thread->is_aside) && muzz_steps_after_prologue() < aside_until;
}
