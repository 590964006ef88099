/* Chooses the thread that runs next: by the script, by the plan's strategy, or by the calm rule,
 * under which a thread goes on while it can and then the next in order of creation takes over.
 *
 * Stored schedules list only where they depart from the calm rule, so a change to that rule or to
 * the constants below changes what they mean. */
#include "atomics/atomics.h"
#include "decisions.h"
#include "detect/races/races.h"
#include "libraries/libraries.h"
#include "os/os.h"
#include "waking.h"
#include "work.h"

enum {
  /* After this many steps in a row a thread yields, so that a busy loop cannot starve the rest. */
  TIME_SLICE = 10000,
  /* After this many timeouts and yields without progress, threads are polling. Their calm switches
   * are no longer recorded, since they would swamp the schedule. */
  POLLING = 16,
  /* Nor are calm switches recorded once a run has made this many decisions. They only help
   * shrinking, which could not go through more. */
  LONG_SCHEDULE = 1000,
  /* A loop with more reads than this is taken for work, and not for a spin. */
  SPIN_LOOP_READS = 8,
};

struct muzz_thread *muzz_current;
uint32_t muzz_steps, muzz_choices;
uint64_t muzz_order;

static uint32_t slice_used;
static uint32_t quick_from; /* the step from which on quick ones have yet to be added to that */
static uint64_t tickets;

void muzz_add_thread(struct muzz_thread *thread) {
  muzz_wake_owed();
  muzz_enlist(thread);
  MUZZ_EXPLORE(birth(thread));
  muzz_rank(thread);
  muzz_progress();
}

/* The first thread after `self`, in order of creation and round again, that can run. */
static struct muzz_thread *next_in_turn(const struct muzz_thread *self, bool passes_over) {
  struct muzz_thread *next = NULL;
  uint32_t after = self->number + 1;
  MUZZ_EACH_RUNNABLE (thread) {
    if (passes_over && muzz_is_set_aside(thread)) continue;
    if (!next || thread->number - after < next->number - after) next = thread;
  }
  return next;
}

static struct muzz_thread *calm_choice(struct muzz_thread *self) {
  /* Threads that back off from each other in strict turns could do so for ever. So once they are
   * polling, a yield gives way only half of the time. That goes by the count of yields, since
   * the count of steps changes when a schedule gains a point. */
  uint32_t count = muzz_is_format_1() ? muzz_steps : muzz_idleness;
  bool gives_way = self->yielding && (muzz_idleness < POLLING || muzz_mix(count, 3) & 1);
  if (self->state == MUZZ_RUNNABLE && !gives_way) return self;
  /* Any other yield is only the end of a time slice. */
  bool spins =
      self->yielding && (self->spins > 1 || self->op == MUZZ_OP_YIELD || self->op == MUZZ_OP_WORK);
  return next_in_turn(self, !spins) ?: next_in_turn(self, false);
}

static struct muzz_thread *highest_priority(uint32_t *runnable) {
  struct muzz_thread *best = NULL;
  uint64_t highest = 0;
  uint32_t count = 0;
  MUZZ_EACH_RUNNABLE (thread) {
    uint64_t priority = thread->priority | 1;
    count++;
    best = priority > highest ? thread : best;
    highest = priority > highest ? priority : highest;
  }
  *runnable = count;
  return best;
}

static bool consider_timeout(struct muzz_thread *self, const struct muzz_thread *best) {
  struct muzz_thread *target = NULL;
  if (muzz_following())
    target = muzz_scripted_thread(MUZZ_DECISION_TIMEOUT, self->occurrence);
  else if (muzz_planning() && muzz_run->plan.odds[MUZZ_DECISION_TIMEOUT] &&
           (muzz_tier_of(best) == MUZZ_TIER_HELD || muzz_draw_odds(MUZZ_DECISION_TIMEOUT)))
    target = muzz_next_to_time_out();
  if (!target || !muzz_time_out_early(target)) return false;
  muzz_record_thread(MUZZ_DECISION_TIMEOUT, self->occurrence, target);
  return true;
}

static bool records_calm_switches(void) {
  return muzz_idleness < POLLING &&
         (muzz_shared->record.decision_count < LONG_SCHEDULE || muzz_is_format_1());
}

static struct muzz_thread *record_choice(struct muzz_thread *self, struct muzz_thread *next,
                                         bool could_go_on) {
  if (next != calm_choice(self) || (next != self && records_calm_switches()))
    muzz_record_thread(could_go_on ? MUZZ_DECISION_PREEMPT : MUZZ_DECISION_FORCED, self->occurrence,
                       next);
  return next;
}

/* With `stays`, the step is no choice for the strategy, though a script may still switch there. */
static struct muzz_thread *choose(struct muzz_thread *self, bool stays, bool could_go_on) {
  bool logged = muzz_unlikely(muzz_flags & MUZZ_LOGGED);
  /* Occurrences count from the first new thread on, so that they are the same whether or not the
   * run skips the prologue. */
  if (logged && muzz_thread_count > 1)
    self->occurrence = muzz_count_occurrence(MUZZ_DECISION_FORCED);
  if (muzz_unlikely(self->yielding)) muzz_note_spin();
  if (muzz_unlikely(muzz_now >= muzz_next_deadline || muzz_now >= muzz_os_alarm))
    muzz_expire_deadlines();
  struct muzz_thread *next = muzz_unlikely(muzz_exploring) ? muzz_explore_choice(self) : NULL;
  if (next) return logged ? record_choice(self, next, could_go_on) : next;
  uint32_t runnable = 1;
  next = self;
  while (!stays && !(next = highest_priority(&runnable))) muzz_pass_time();
  if (muzz_next_deadline != MUZZ_NEVER && (!stays || muzz_following()) &&
      consider_timeout(self, next))
    next = highest_priority(&runnable);
  /* A rule goes on holding its thread, even at a site that rests. */
  if (muzz_unlikely(muzz_resting) && !stays && muzz_tier_of(calm_choice(self)) == MUZZ_TIER_HELD)
    muzz_resting = false;
  muzz_choices += runnable > 1 && !stays && !muzz_resting;
  if (stays || !muzz_planning()) next = calm_choice(self);
  if (!logged) return next;

  struct muzz_thread *scripted =
      muzz_following() ? muzz_scripted_thread(MUZZ_DECISION_FORCED, self->occurrence) : NULL;
  if (scripted && scripted->state == MUZZ_RUNNABLE) next = scripted;
  if (muzz_flags & MUZZ_RUN_HOLD) next = muzz_hold(next);
  return record_choice(self, next, could_go_on);
}

__attribute__((noinline)) static void attend(struct muzz_thread *self) {
  if (self->cancel_at_once) muzz_test_cancel();
  if (self->attention) muzz_attend_at_step();
}

/* A step is ALONE if no other thread exists, and ROUTINE if its site has run too often to be worth
 * a choice. Only NOTABLE steps are shown to the strategy and to the search's feedback. */
enum weight { ALONE, ROUTINE, NOTABLE };

static void count_step(const struct muzz_thread *self) {
  muzz_steps++;
  /* Each step waits for the hash of the one before, so this is a quicker one than muzz_mix. */
  muzz_order =
      (__builtin_rotateleft64(muzz_order, 29) + self->key) * 0x9e3779b97f4a7c15 + self->site;
}

static inline __attribute__((always_inline)) void take_step(struct muzz_thread *self,
                                                            enum weight weight) {
  bool is_profiled = weight == NOTABLE || (weight == ALONE && muzz_steps < MUZZ_PROFILE_STEPS / 8);
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_TRACE) && (is_profiled || muzz_flags & MUZZ_RUN_RECORD))
    muzz_record_step(self);
  MUZZ_EXPLORE(step(self));
  if (weight == ALONE)
    muzz_steps++;
  else
    count_step(self);
  __muzz_site = self->site & ~MUZZ_START_SITE;
  self->yielding = false;
  if (weight == NOTABLE) {
    muzz_note_step(self);
    if (muzz_strategy) muzz_strategy_step(self);
  }
  if (muzz_unlikely(self->attention || self->cancel_at_once)) attend(self);
  __muzz_libc_locks = 0;
}

static void leave_for(struct muzz_thread *next, bool preempts) {
  if (muzz_is_long_run()) muzz_note_long_switch(next, preempts);
  muzz_order_switch(next);
  muzz_weak_switch(next);
  muzz_current = next;
  __muzz_libc_locks = 0;
  slice_used = 0;
}

static inline __attribute__((always_inline)) void await_turn(struct muzz_thread *self, bool stays) {
  bool could_go_on = self->state == MUZZ_RUNNABLE && !self->yielding;
  struct muzz_thread *next = choose(self, stays, could_go_on);
  if (next == self) return;
  uint32_t libc_locks = __muzz_libc_locks;
  leave_for(next, could_go_on);
  muzz_switch(self, next);
  __muzz_libc_locks = libc_locks;
}

/* Begins a step that is not a quick one. */
static inline __attribute__((always_inline)) void begin_step(struct muzz_thread *self,
                                                             enum muzz_op op, const void *object) {
  muzz_wake_owed();
  if (muzz_unlikely(muzz_quick_until)) {
    slice_used += muzz_steps - quick_from;
    muzz_quick_until = 0;
  }
  self->op = op;
  self->object = object;
  self->site = __muzz_site;
  self->depth = (uintptr_t)__builtin_frame_address(0);
}

static uint32_t earlier_of(uint32_t step, uint32_t other) { return step < other ? step : other; }

/* Lets the next steps be quick, for as long as decide_step would only count them. */
static void speed_up(uint32_t site) {
  bool is_traced = muzz_flags & MUZZ_RUN_RECORD && muzz_flags & MUZZ_RUN_TRACE &&
                   muzz_shared->record.step_count < MUZZ_MAX_STEPS;
  if (is_traced || muzz_quick_until || muzz_live_count == 1) return;
  muzz_allow_quick_steps(site);
  quick_from = muzz_steps;
  muzz_quick_until = earlier_of(muzz_steps + (TIME_SLICE - slice_used), muzz_drain_end);
  if (muzz_flags & MUZZ_RUN_HOLD) muzz_quick_until = earlier_of(muzz_quick_until, muzz_hold_step());
}

__attribute__((noinline)) static void decide_step(enum muzz_op op, const void *object) {
  struct muzz_thread *self = muzz_current;
  enum muzz_op before = self->op;
  begin_step(self, op, object);
  if (muzz_live_count == 1 && !self->yielding && muzz_now < muzz_os_alarm)
    return take_step(self, ALONE);
  /* If no step was taken under a lock, a switch before the unlock shows little that a switch before
   * the lock does not. So only some plans make it a choice. */
  bool stays = self->op == MUZZ_OP_UNLOCK && before == MUZZ_OP_LOCK && !muzz_run->plan.unlocks &&
               !muzz_rules_hold(self->site);
  if (muzz_unlikely(++slice_used > TIME_SLICE)) {
    self->yielding = true;
    slice_used = 0;
  }
  if (muzz_unlikely(muzz_steps >= muzz_drain_end)) muzz_stop_draining();
  muzz_rest_site(self->site);
  bool routine = muzz_resting || (!muzz_is_long_run() && muzz_is_routine(self->site));
  stays = (stays || routine) && !self->yielding && muzz_now < muzz_next_deadline &&
          muzz_now < muzz_os_alarm;
  if (!stays) muzz_rank(self);
  if (!stays || muzz_flags & MUZZ_LOGGED) await_turn(self, stays);
  take_step(self, routine && stays ? ROUTINE : NOTABLE);
  if (muzz_unlikely(muzz_rests)) speed_up(self->site);
}

__attribute__((always_inline)) void muzz_plain_point(enum muzz_op op, const void *object) {
  if (muzz_steps >= muzz_quick_until) return decide_step(op, object);
  struct muzz_thread *self = muzz_current;
  uint32_t site = __muzz_site, *quick_steps = &muzz_rests[site].quick_steps;
  if (muzz_unlikely(!*quick_steps || self->yielding | self->attention | self->cancel_at_once ||
                    muzz_now >= muzz_next_deadline || muzz_now >= muzz_os_alarm))
    return decide_step(op, object);
  --*quick_steps;
  self->op = op;
  self->object = object;
  self->site = site;
  muzz_resting = true;
  count_step(self);
  __muzz_libc_locks = 0;
}

void muzz_point(enum muzz_op op, const void *object) {
  muzz_wake_owed();
  muzz_plain_point(op, object);
}

enum muzz_wake muzz_block(enum muzz_op op, const void *object, int64_t deadline,
                          bool interruptible) {
  muzz_end_prologue();
  struct muzz_thread *self = muzz_current;
  begin_step(self, op, object);
  muzz_make_wait(self, object);
  self->yielding = false;
  self->interruptible = interruptible;
  self->deadline = deadline;
  self->ticket = ++tickets;
  self->is_ranked = false;
  __muzz_libc_locks = 0; /* a signal that comes now finds the thread in this wait */
  if (deadline != MUZZ_NEVER) muzz_result->flags |= MUZZ_RESULT_TIMED;
  if (deadline < muzz_next_deadline) muzz_next_deadline = deadline;
  muzz_rest_site(self->site);
  await_turn(self, false);
  /* Read this first: a signal handler may run as part of the step, and wait in its turn. */
  enum muzz_wake why = self->wake;
  take_step(self, NOTABLE);
  return why;
}

void muzz_yield(void) {
  muzz_current->yielding = true;
  muzz_current->spins++;
  muzz_point(MUZZ_OP_YIELD, NULL);
}

/* Remembers one read, and sees whether the thread soon comes back to it and finds it unchanged. */
void muzz_observe(const void *object, uint64_t value) {
  struct muzz_thread *self = muzz_current;
  uint32_t place = (uint32_t)muzz_mix(__muzz_site, (uintptr_t)object);
  uint64_t print = muzz_mix(value, 0) << 32 | place;
  if (print == self->spin_print) {
    self->spin_age = 0;
    self->yielding = ++self->spins > 1;
  } else if (place == (uint32_t)self->spin_print || !self->spin_print ||
             ++self->spin_age > SPIN_LOOP_READS) {
    if (self->spins > 1 && place == (uint32_t)self->spin_print) muzz_note_hand_off();
    self->spin_print = print;
    self->spin_age = self->spins = 0;
  }
}

void muzz_first_step(void) { take_step(muzz_current, NOTABLE); }

void muzz_last_step(void) {
  struct muzz_thread *self = muzz_current;
  __muzz_site = 0;
  begin_step(self, MUZZ_OP_END, (void *)(uintptr_t)self->number);
  self->attention = self->cancel_at_once = false;
  take_step(self, NOTABLE);
  muzz_delist(self);
  muzz_progress();
  muzz_rest_site(0);
  struct muzz_thread *next = choose(self, false, false);
  leave_for(next, false);
  muzz_switch_for_good(self, next);
}
