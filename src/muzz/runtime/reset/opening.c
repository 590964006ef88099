/* The opening: what a run does before it starts its first thread, or needs a decision.
 *
 * No strategy acts before its end, so it is the same under every plan. Where it is long, and the
 * next runs of the batch have the same input, they go on from a second snapshot that is taken
 * there. They cannot tell, and a failure is followed up from the beginning all the same. */
#include "opening.h"
#include "atomics/atomics.h"
#include "choices/choices.h"
#include "cost.h"
#include "os/os.h"
#include "scheduler/work.h"
#include "strategies/strategy.h"

/* In about nanoseconds. A shorter opening is not worth the search's grouping its runs. */
enum { LONG_OPENING = 10000 };

bool muzz_in_opening;
static uint64_t first_effort;

#ifdef MUZZ_FAST
/* The second snapshot copies the opening's heap, which may take this part of what -m allows. */
enum { SHARE_OF_MEMORY = 4 };
/* A run with any other flag writes a log or follows a script from its beginning. */
enum {
  SHARING_FLAGS = MUZZ_RUN_CHECK | MUZZ_RUN_REUSE | MUZZ_RUN_FAKE_STACK | MUZZ_RUN_LENIENT |
                  MUZZ_RUN_LEAKS | MUZZ_RUN_LOCK_ORDER | MUZZ_RUN_LIST_EDGES | MUZZ_RUN_QUIET |
                  MUZZ_RUN_ALL_POINTS | MUZZ_RUN_EXPLORE
};

/* The result as it stood at the end of the opening, and the last run that shares it, or 0. */
static struct muzz_result so_far;
static uint32_t last_run;
static bool is_kept;

static bool is_shared_with(uint32_t index) {
  if (index >= muzz_shared->control.count || muzz_flags & ~SHARING_FLAGS) return false;
  const struct muzz_run *other = &muzz_shared->runs[index];
  return other->input_offset == muzz_run->input_offset &&
         other->input_size == muzz_run->input_size && other->flags == muzz_run->flags &&
         !other->plan.script_count && other->plan.inject == muzz_run->plan.inject &&
         muzz_answers_fit(other->plan.machine);
}

/* A harness's own main has variables on the worker's stack, which no snapshot covers. */
static bool can_be_kept(void) {
  return muzz_thread_count == 1 && !__muzz_program.driver && !muzz_is_tainted() &&
         muzz_heap_bytes() < muzz_shared->setup.memory_bytes / SHARE_OF_MEMORY &&
         muzz_os_can_resume();
}

static void take_snapshot(void) {
  is_kept = muzz_take_second_snapshot(last_run - muzz_shared->control.next);
  if (!is_kept) muzz_os_drop_kept();
}

/* Returns in this run, and again in each that resumes. */
static void keep_for_next_runs(void) {
  if (!muzz_os_keep()) return;
  so_far = *muzz_result;
  so_far.news = 0;
  so_far.flags |= MUZZ_RESULT_RESUMED;
  is_kept = true;
  uint32_t site = __muzz_site;
  bool trapping = muzz_os_trap(false);
  muzz_pause_for(take_snapshot);
  muzz_os_trap(trapping);
  __muzz_site = site;
}

/* Whether a new worker has had to make the opening again is chance. So the cost goes by what the
 * run before has offered, and the same seed gives the same campaign. */
static __attribute__((noinline)) void share(void) {
  uint32_t index = muzz_shared->control.next;
  bool follows = index && muzz_result[-1].flags & MUZZ_RESULT_SHARES && is_shared_with(index);
  bool leads = is_shared_with(index + 1);
  bool is_wanted = follows || leads || muzz_flags & MUZZ_RUN_TRACE;
  if (!is_wanted || muzz_shared->control.repeat || !can_be_kept()) return;
  muzz_result->opening = muzz_cost_so_far() + muzz_keep_coverage();
  if (follows) muzz_result->flags |= MUZZ_RESULT_RESUMED;
  if (!leads) return;
  for (last_run = index + 1; is_shared_with(last_run + 1);) last_run++;
  /* If the run before has cost its worker, so may this one. */
  if (follows || !is_shared_with(index - 1)) keep_for_next_runs();
}

void muzz_resume_opening(void) {
  *muzz_result = so_far;
  muzz_resume_coverage();
  muzz_os_resume();
}

void muzz_account_for_opening(void) {
  if (muzz_result->flags & MUZZ_RESULT_RESUMED) muzz_result->cost -= muzz_result->opening;
  if (muzz_shared->control.next < last_run && !muzz_is_tainted())
    muzz_result->flags |= MUZZ_RESULT_SHARES;
}

bool muzz_has_kept_opening(void) { return is_kept && muzz_shared->control.next <= last_run; }

bool muzz_drop_opening(void) {
  if (muzz_likely(!is_kept)) return true;
  muzz_os_drop_kept();
  return muzz_drop_second_snapshot();
}
#else
static void share(void) {}
void muzz_resume_opening(void) {}
void muzz_account_for_opening(void) {}
bool muzz_has_kept_opening(void) { return false; }
bool muzz_drop_opening(void) { return true; }
#endif

/* Adding up the edges takes too long for every run, so this goes by the work of loops instead. */
static uint64_t effort(void) { return muzz_cost_so_far() + muzz_work_done(); }

static void begin_plan(void) {
  muzz_begin_strategy();
  muzz_begin_atomics();
}

void muzz_begin_opening(void) {
  muzz_in_opening = muzz_scheduling && muzz_live_count == 1;
  if (muzz_in_opening)
    first_effort = effort();
  else
    begin_plan();
}

void muzz_leave_opening(void) {
  muzz_in_opening = false;
  if (effort() - first_effort >= LONG_OPENING) share();
  begin_plan();
}
