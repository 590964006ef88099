/* Who runs next.
 *
 * Each decision has three possible sources: the script, if the run follows one; the plan's
 * strategy; and the calm rule, by which a thread goes on while it can and the next in turn takes
 * over. Whatever the source, a recorded run lists the decisions that repeat it. */
#include "core.h"
#include "os/os.h"
#include "strategies/strategy.h"

enum {
  TIME_SLICE = 10000,  /* steps in a row after which a thread yields, whatever it is doing */
  RESTLESS = 16,       /* idleness from which calm switches are too many to be worth recording */
  ONLY_WAITING = 256,  /* idleness from which a strategy has nothing left to find */
  SPIN_LOOP_READS = 8, /* the most reads in a loop that is recognised as spinning */
  MAX_SPURIOUS = 2,
};
#define LOGGED (MUZZ_RUN_RECORD | MUZZ_RUN_FOLLOW)

struct muzz_thread *muzz_current, **muzz_live;
uint32_t muzz_live_count, muzz_steps, muzz_choices;
uint64_t muzz_order;

static uint32_t live_room, slice_used, spurious_count;
static uint64_t tickets;

static bool following(void) {
  return muzz_flags & MUZZ_RUN_FOLLOW && muzz_steps < muzz_shared->control.follow_steps;
}

static bool planning(void) {
  return muzz_strategy && muzz_idleness < ONLY_WAITING && !muzz_unlikely(following());
}

void muzz_add_thread(struct muzz_thread *thread) {
  if (muzz_live_count == live_room) {
    live_room = live_room ? live_room * 8 : 16;
    struct muzz_thread **larger = muzz_allocate(live_room * sizeof(void *));
    muzz_copy(larger, muzz_live, muzz_live_count * sizeof(void *));
    muzz_live = larger;
  }
  muzz_live[muzz_live_count++] = thread;
  muzz_rank(thread);
  muzz_progress();
}

static struct muzz_thread *calm_choice(struct muzz_thread *self) {
  /* Threads that back off from each other in strict turns could do so for ever. */
  bool gives_way = self->yielding && (muzz_idleness < RESTLESS || muzz_mix(muzz_steps, 3) & 1);
  if (self->state == MUZZ_RUNNABLE && !gives_way) return self;
  struct muzz_thread *first = NULL;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (thread->state != MUZZ_RUNNABLE) continue;
    if (thread->number > self->number) return thread;
    if (!first) first = thread;
  }
  return first;
}

static struct muzz_thread *highest_priority(uint32_t *runnable) {
  struct muzz_thread *best = NULL;
  uint64_t highest = 0;
  uint32_t count = 0;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    bool can_run = thread->state == MUZZ_RUNNABLE;
    uint64_t priority = can_run ? thread->priority | 1 : 0;
    count += can_run;
    best = priority > highest ? thread : best;
    highest = priority > highest ? priority : highest;
  }
  *runnable = count;
  return best;
}

static bool consider_timeout(struct muzz_thread *self, const struct muzz_thread *best) {
  struct muzz_thread *target = NULL;
  uint8_t odds = muzz_run->plan.timeouts;
  if (following())
    target = muzz_scripted(MUZZ_DECISION_TIMEOUT, self->occurrence);
  else if (planning() && odds &&
           (muzz_tier_of(best) == MUZZ_TIER_HELD || muzz_random_below(255) < odds))
    target = muzz_next_to_time_out();
  if (!target || !muzz_time_out_early(target)) return false;
  muzz_record_decision(MUZZ_DECISION_TIMEOUT, self->occurrence, target);
  return true;
}

static struct muzz_thread *choose(struct muzz_thread *self, bool stays) {
  bool could_go_on = self->state == MUZZ_RUNNABLE && !self->yielding;
  bool logged = muzz_unlikely(muzz_flags & LOGGED);
  /* A lone thread has no decision to make, and some runs skip the prologue. */
  if (logged && muzz_thread_count > 1)
    self->occurrence = muzz_count_occurrence(self, MUZZ_DECISION_FORCED);
  if (muzz_unlikely(self->yielding)) muzz_note_spin();
  if (muzz_unlikely(muzz_now >= muzz_next_deadline || muzz_now >= muzz_os_alarm))
    muzz_expire_deadlines();
  uint32_t runnable;
  struct muzz_thread *next;
  while (!(next = highest_priority(&runnable))) muzz_pass_time();
  if (muzz_next_deadline != MUZZ_NEVER && (!stays || following()) && consider_timeout(self, next))
    next = highest_priority(&runnable);
  muzz_choices += runnable > 1 && !stays;
  if (stays || !planning()) next = calm_choice(self);
  if (!logged) return next;

  struct muzz_thread *scripted =
      following() ? muzz_scripted(MUZZ_DECISION_FORCED, self->occurrence) : NULL;
  if (scripted && scripted->state == MUZZ_RUNNABLE) next = scripted;
  if (next != calm_choice(self) || (next != self && muzz_idleness < RESTLESS))
    muzz_record_decision(could_go_on ? MUZZ_DECISION_PREEMPT : MUZZ_DECISION_FORCED,
                         self->occurrence, next);
  return next;
}

static void attend(struct muzz_thread *self) {
  if (self->cancel_at_once) muzz_test_cancel();
  if (self->attention) muzz_os_attend();
}

/* How much a step matters: only to its own thread, to the run's story, or to the search too. */
enum weight { ALONE, ROUTINE, NOTABLE };

static void take_step(struct muzz_thread *self, enum weight weight) {
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_TRACE) &&
      (weight != ROUTINE || muzz_flags & MUZZ_RUN_RECORD))
    muzz_record_step(self);
  muzz_steps++;
  __muzz_site = self->site & ~MUZZ_START_SITE;
  self->yielding = false;
  if (weight != ALONE) muzz_order = muzz_mix(muzz_order, (uint64_t)self->number << 32 | self->site);
  if (weight == NOTABLE) {
    muzz_note_step(self);
    if (muzz_strategy) muzz_strategy_step(self);
  }
  if (muzz_unlikely(self->attention || self->cancel_at_once)) attend(self);
}

static void leave_for(struct muzz_thread *next) {
  muzz_current = next;
  slice_used = 0;
  if (muzz_unlikely(muzz_flags & MUZZ_RUN_CHECK)) muzz_rearm_checks();
}

static void await_turn(struct muzz_thread *self, bool stays) {
  struct muzz_thread *next = choose(self, stays);
  if (next == self) return;
  leave_for(next);
  muzz_switch(self, next);
}

void muzz_point(enum muzz_op op, const void *object) {
  struct muzz_thread *self = muzz_current;
  /* With nothing done under a lock, switching before its release shows little that switching
   * before it was taken does not. */
  bool stays = op == MUZZ_OP_UNLOCK && self->op == MUZZ_OP_LOCK && !muzz_run->plan.unlocks &&
               !muzz_rules_hold(__muzz_site);
  self->op = op;
  self->object = object;
  self->site = __muzz_site;
  self->depth = (uintptr_t)__builtin_frame_address(0);
  if (muzz_live_count == 1 && !self->yielding && muzz_now < muzz_os_alarm)
    return take_step(self, ALONE);
  if (muzz_unlikely(++slice_used > TIME_SLICE)) {
    self->yielding = true;
    slice_used = 0;
  }
  if (muzz_unlikely(muzz_steps >= muzz_drain_end)) muzz_stop_draining();
  bool routine = muzz_is_routine(self->site);
  stays = (stays || routine) && !self->yielding && muzz_now < muzz_next_deadline &&
          muzz_now < muzz_os_alarm;
  if (!stays) muzz_rank(self);
  if (!stays || muzz_flags & LOGGED) await_turn(self, stays);
  take_step(self, routine && stays ? ROUTINE : NOTABLE);
}

enum muzz_wake muzz_block(enum muzz_op op, const void *object, int64_t deadline,
                          bool interruptible) {
  muzz_end_prologue();
  struct muzz_thread *self = muzz_current;
  self->op = op;
  self->object = object;
  self->site = __muzz_site;
  self->depth = (uintptr_t)__builtin_frame_address(0);
  self->state = MUZZ_WAITING;
  self->yielding = false;
  self->interruptible = interruptible;
  self->deadline = deadline;
  self->ticket = ++tickets;
  if (deadline != MUZZ_NEVER) muzz_result->flags |= MUZZ_RESULT_TIMED;
  if (deadline < muzz_next_deadline) muzz_next_deadline = deadline;
  await_turn(self, false);
  /* A signal handler that runs as part of the step may wait too. */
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
    self->spin_print = print;
    self->spin_age = self->spins = 0;
  }
}

void muzz_first_step(void) { take_step(muzz_current, NOTABLE); }

void muzz_last_step(void) {
  struct muzz_thread *self = muzz_current;
  self->op = MUZZ_OP_END;
  self->object = (void *)(uintptr_t)self->number;
  self->site = 0;
  self->attention = self->cancel_at_once = false;
  take_step(self, NOTABLE);
  self->state = MUZZ_ENDED;
  uint32_t i = 0;
  while (muzz_live[i] != self) i++;
  for (muzz_live_count--; i < muzz_live_count; i++) muzz_live[i] = muzz_live[i + 1];
  muzz_progress();
  struct muzz_thread *next = choose(self, false);
  leave_for(next);
  muzz_switch_for_good(self, next);
}

void muzz_wake(struct muzz_thread *thread, enum muzz_wake why) {
  if (thread->state != MUZZ_WAITING) return;
  if (why == MUZZ_WOKEN && thread->op != MUZZ_OP_LOCK) muzz_progress();
  thread->state = MUZZ_RUNNABLE;
  thread->wake = why;
  muzz_rank(thread);
}

static bool waits_for(const struct muzz_thread *thread, enum muzz_op op, const void *object) {
  return thread->object == object && thread->state == MUZZ_WAITING && thread->op == op;
}

uint32_t muzz_wake_all(enum muzz_op op, const void *object) {
  uint32_t count = 0;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    if (!waits_for(muzz_live[i], op, object)) continue;
    muzz_wake(muzz_live[i], MUZZ_WOKEN);
    count++;
  }
  return count;
}

/* The threads that were about to take `lock` now wait for it, without a step to find that out. */
void muzz_suspend_contenders(const void *lock, bool *any) {
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (thread->object != lock || thread->op != MUZZ_OP_LOCK || thread == muzz_current) continue;
    *any = true;
    if (thread->state != MUZZ_RUNNABLE || thread->attention || thread->cancelled) continue;
    thread->state = MUZZ_WAITING;
    thread->deadline = MUZZ_NEVER;
    thread->interruptible = true;
    thread->yielding = false;
  }
}

struct muzz_thread *muzz_pick_waiter(enum muzz_op op, const void *object) {
  struct muzz_thread *longest = NULL, *drawn = NULL;
  uint32_t count = 0;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (!waits_for(thread, op, object)) continue;
    if (!longest || thread->ticket < longest->ticket) longest = thread;
    if (!count++ || (planning() && !muzz_random_below(count))) drawn = thread;
  }
  if (!planning()) drawn = longest;
  if (count < 2 || !(muzz_flags & LOGGED)) return drawn;
  uint32_t occurrence = muzz_count_occurrence(muzz_current, MUZZ_DECISION_WAITER);
  struct muzz_thread *scripted =
      following() ? muzz_scripted(MUZZ_DECISION_WAITER, occurrence) : NULL;
  if (scripted && waits_for(scripted, op, object)) drawn = scripted;
  if (drawn != longest) muzz_record_decision(MUZZ_DECISION_WAITER, occurrence, drawn);
  return drawn;
}

/* Waking at once stands for waking at any time, since the thread can be kept from running. */
bool muzz_wakes_spuriously(void) {
  muzz_end_prologue();
  muzz_result->flags |= MUZZ_RESULT_WAITED;
  uint32_t occurrence = 0;
  if (muzz_flags & LOGGED) occurrence = muzz_count_occurrence(muzz_current, MUZZ_DECISION_SPURIOUS);
  bool wakes = following() ? muzz_scripted(MUZZ_DECISION_SPURIOUS, occurrence) != NULL
                           : planning() && spurious_count < MAX_SPURIOUS &&
                                 muzz_random_below(255) < muzz_run->plan.spurious;
  if (!wakes) return false;
  spurious_count++;
  muzz_record_decision(MUZZ_DECISION_SPURIOUS, occurrence, muzz_current);
  return true;
}
