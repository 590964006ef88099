/* Work takes virtual time, and a loop with no scheduling point can still be preempted.
 *
 * Each turn of a loop subtracts its number of instructions from __muzz_fuel. When that runs out
 * there is a tick, which is to the scheduler what a timer's interrupt is to the kernel, except that
 * it comes at the same place in every run and every variant. */
#include "work.h"
#include "core.h"
#include "cost.h"
#include "explore/explore.h"
#include "os/os.h"
#include "waking.h"

enum {
  /* About 16 microseconds. A tick looks at every thread, and at this rate that costs nothing. */
  TICK = 1 << 16,
  /* Ticks vary by this much, so that they do not keep to one place in a cycle of threads. */
  JITTER = 1 << 10,
  /* A fast processor's rate. Erring that way keeps the program's watchdogs from firing falsely. */
  INSTRUCTIONS_A_NANOSECOND = 4,
  /* A thread that takes no step in this many ticks yields. It may be spinning on an access that is
   * no scheduling point yet, and each hand-off then takes this long. */
  SLICE_TICKS = 16,
  /* A step takes us about as long as this many instructions. */
  STEP_EFFORT = 256,
  /* After about 16 ms of real effort during one sleep, the threads seem to be working until that
   * sleep is over, as in a stress test that runs for a second. */
  SLEEP_EFFORT = 1 << 26,
};
/* More than any loop's turn can take, so that borrowing it empties the fuel. */
#define LOAN (1L << 40)

int64_t __muzz_fuel = TICK;

static int64_t charged_fuel = TICK; /* what __muzz_fuel was at the last muzz_charge_work */
static int64_t borrowed, awaited_event;
static uint64_t ticks, effort;
static uint32_t processors = 1, steps_at_tick, stepless_ticks;

void muzz_charge_work(void) {
  uint64_t work = charged_fuel - __muzz_fuel;
  charged_fuel = __muzz_fuel;
  if (!work || muzz_is_format_1()) return;
  muzz_now += work / processors / INSTRUCTIONS_A_NANOSECOND;
  muzz_use_processor(work / INSTRUCTIONS_A_NANOSECOND);
}

int64_t muzz_work_done(void) {
  return muzz_busy + (charged_fuel - __muzz_fuel) / INSTRUCTIONS_A_NANOSECOND;
}

static void add_fuel(int64_t amount) {
  __muzz_fuel += amount;
  charged_fuel += amount;
}

void muzz_sample_every_turn(bool on) {
  add_fuel(borrowed);
  borrowed = on ? LOAN : 0;
  add_fuel(-borrowed);
}

void muzz_forget_steps_between_ticks(void) {
  steps_at_tick = muzz_steps;
  stepless_ticks = 0;
}

/* Threads that can run would do so side by side, so together they take the time of one. */
static void count_processors(void) {
  processors = 0;
  MUZZ_EACH_RUNNABLE (thread) processors++;
  processors += !processors;
}

static void shorten_sleep(uint32_t steps) {
  bool is_hurried = muzz_flags & MUZZ_RUN_HURRIED;
  int64_t event = muzz_next_deadline == MUZZ_NEVER ? muzz_os_alarm : muzz_next_event();
  effort = event == awaited_event ? effort + TICK + (uint64_t)steps * STEP_EFFORT : 0;
  awaited_event = event;
  if (event == MUZZ_NEVER || effort < SLEEP_EFFORT) return;
  const struct muzz_thread *first = muzz_next_to_time_out();
  bool is_sleep = first && first->op == MUZZ_OP_SLEEP && first->deadline == event;
  if ((is_sleep || is_hurried) && muzz_stall_until(event)) return;
  if (is_sleep && muzz_shared->setup.skips_sleeps) {
    muzz_result->flags |= MUZZ_RESULT_SKIPPED_SLEEP;
    muzz_now = event;
    return muzz_expire_deadlines();
  }
  /* It is too far off to skip to. A sleep gets what is left of the stall, and from now on the clock
   * keeps up with the time that steps really take. */
  if (is_sleep) muzz_stall_until(muzz_now + muzz_shared->control.stall - muzz_stall);
  muzz_now += (int64_t)steps * STEP_EFFORT / INSTRUCTIONS_A_NANOSECOND;
}

__attribute__((noinline)) static void tick(uint32_t site) {
  count_processors();
  muzz_charge_work();
  add_fuel(TICK + muzz_mix(++ticks, 0) % JITTER - (__muzz_fuel + borrowed));
  /* The count of steps starts afresh with each run. */
  uint32_t steps = muzz_steps >= steps_at_tick ? muzz_steps - steps_at_tick : muzz_steps;
  stepless_ticks = steps ? 0 : stepless_ticks + 1;
  steps_at_tick = muzz_steps;
  muzz_earn_sample(steps);
  muzz_limit_cost();
  if (muzz_is_format_1()) return;
  shorten_sleep(steps);
  struct muzz_thread *self = muzz_current;
  bool is_due = muzz_now >= muzz_next_deadline || muzz_now >= muzz_os_alarm;
  bool yields = stepless_ticks >= SLICE_TICKS && muzz_live_count > 1;
  /* A thread that is taking steps will soon see to whatever is due. */
  if (!yields && (steps || !(is_due || self->attention))) return;
  uint32_t caller = __muzz_site;
  __muzz_site = site;
  self->yielding = yields;
  self->spins = 0;
  muzz_point(MUZZ_OP_WORK, NULL);
  __muzz_site = caller;
}

void __muzz_tick(uint32_t site) {
  /* The program's own malloc may have been called on our behalf, where no switch may happen. */
  if (!muzz_scheduling || muzz_allocating_for_us) return add_fuel(TICK);
  if (muzz_flags & MUZZ_RUN_EXPLORE && muzz_explore_turn(site)) return;
  muzz_wake_owed();
  bool is_tick = __muzz_fuel + borrowed < 0;
  muzz_sample_state(is_tick);
  if (is_tick) tick(site);
}
