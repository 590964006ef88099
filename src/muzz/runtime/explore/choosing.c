/* Chooses the thread that runs next in a run that explores, or lets a timeout end.
 *
 * The timer counts as one more thread. Its step moves the clock to the next deadline. */
#include "internal.h"
#include "os/os.h"
#include "scheduler/decisions.h"

#include <dlfcn.h>
#include <string.h>

#define TIMER_BIT (1UL << MUZZ_TIMER_LANE)

/* A thread has been interrupted this often, about a second's work, without coming to a step. */
enum { LONGEST_WORK = 4096 };
/* More yields, or reads of one value, than it takes spins.c to see that a loop only waits. */
enum { LONGEST_SPIN = 64 };

static uint32_t interruptions;
static bool is_chosen, is_firing;

/* Whether the next deadline may come while threads could still run. */
static bool timer_is_enabled(void) {
  for (uint32_t i = 0; muzz_next_deadline != MUZZ_NEVER && i < muzz_live_count; i++) {
    const struct muzz_thread *thread = muzz_live[i];
    if (thread->state == MUZZ_WAITING &&
        thread->deadline - muzz_now <= muzz_shared->control.stall &&
        (thread->op == MUZZ_OP_SLEEP || muzz_can_afford(thread, MUZZ_DECISION_TIMEOUT)))
      return true;
  }
  return false;
}

static uint64_t runnable_lanes(void) {
  uint64_t lanes = 0;
  for (uint32_t i = 0; i < muzz_live_count; i++)
    lanes |= muzz_live[i]->state == MUZZ_RUNNABLE ? muzz_lane_bit(muzz_live[i]) : 0;
  return lanes;
}

static struct muzz_thread *thread_in(uint32_t lane) {
  struct muzz_thread *thread = muzz_current;
  for (uint32_t i = 0; muzz_lane(thread) != lane; i++) thread = muzz_live[i];
  return thread;
}

/* Beyond its path, a run preempts nothing if it can help it, and tries the timer last. */
static uint32_t free_choice(uint64_t enabled, const struct muzz_thread *self) {
  uint32_t own = muzz_lane(self);
  uint64_t awake = enabled & ~muzz_lanes.asleep ?: enabled;
  /* A wait that counts its turns is never seen to repeat, and has to end all the same. */
  if (self->yielding && self->spins > LONGEST_SPIN) awake = enabled & ~(1UL << own) ?: enabled;
  if (awake >> own & 1) return own;
  return __builtin_ctzl(awake & ~0UL << own ?: awake & ~TIMER_BIT ?: awake);
}

/* Chooses among `able` and logs the step. Returns MUZZ_LANES if the trace ends here. */
static uint32_t begin_step(const struct muzz_thread *self, uint64_t able) {
  /* The end of the process only cuts the others short, so nothing is lost by leaving it to last. */
  uint64_t enabled = able & ~muzz_lanes.spinning;
  enabled = enabled & ~muzz_lanes.exiting ?: enabled;
  uint32_t own = muzz_lane(self), lane = muzz_lane_of_path(able, enabled);
  if (lane == MUZZ_LANES && !enabled) {
    /* If the threads spin until a far deadline, what follows it would go untraced. */
    if (muzz_next_to_time_out()) muzz_escape(MUZZ_ESCAPE_STALL);
    muzz_end_trace();
  }
  if (!muzz_exploring) return MUZZ_LANES;
  if (lane == MUZZ_LANES) lane = free_choice(enabled, self);
  /* A path may come from a run that took longer to see that a thread spins. */
  muzz_lanes.spinning &= ~(1UL << lane);
  muzz_lanes.asleep &= ~(1UL << lane);
  bool goes_on = enabled >> own & 1 && !self->yielding;
  muzz_log_step((struct muzz_event){enabled | 1UL << lane,
                                    lane == MUZZ_TIMER_LANE ? 0 : thread_in(lane)->site,
                                    MUZZ_EVENT_STEP, lane, .bytes = goes_on ? own : MUZZ_LANES});
  return lane;
}

/* Returns the thread whose deadline came early, if any. */
static struct muzz_thread *fire_timer(bool is_idle) {
  struct muzz_thread *first = is_idle ? NULL : muzz_next_to_time_out();
  muzz_log_passing_time();
  is_firing = true;
  if (is_idle) {
    muzz_pass_time();
  } else if (!muzz_time_out_early(first)) {
    muzz_escape(MUZZ_ESCAPE_STALL);
    first = NULL;
  }
  is_firing = false;
  return first;
}

static void note_stop(struct muzz_thread *self) {
  muzz_check_scopes();
  if (muzz_os_alarm != MUZZ_NEVER) muzz_escape(MUZZ_ESCAPE_SIGNAL);
  if (self->state != MUZZ_WAITING) return;
  muzz_lanes.blocked |= muzz_lane_bit(self);
  if (self->deadline == MUZZ_NEVER) return;
  muzz_meet(self->op == MUZZ_OP_SLEEP ? MUZZ_MET_TIME
                                      : MUZZ_MET_TIME | 1U << MUZZ_DECISION_TIMEOUT);
  muzz_log_touch(MUZZ_OBJECT_CLOCK, 1, MUZZ_FLAG_UNFORESEEN);
}

struct muzz_thread *muzz_explore_choice(struct muzz_thread *self) {
  if (!muzz_unjoined) return NULL;
  /* Where a long computation is interrupted is no concern of other threads. */
  if (self->op == MUZZ_OP_WORK) {
    if (++interruptions == LONGEST_WORK) muzz_escape(MUZZ_ESCAPE_LENGTH);
    return muzz_exploring ? self : NULL;
  }
  note_stop(self);
  struct muzz_thread *next = NULL, *timed_out = NULL;
  while (muzz_exploring && !next) {
    uint64_t runnable = runnable_lanes();
    bool has_timer = timer_is_enabled();
    uint32_t lane = begin_step(self, runnable | (has_timer || !runnable ? TIMER_BIT : 0));
    if (lane == MUZZ_TIMER_LANE) {
      if (!has_timer) muzz_make_global();
      timed_out = fire_timer(!runnable) ?: timed_out;
    } else if (lane != MUZZ_LANES) {
      next = thread_in(lane);
    }
  }
  /* A schedule has room for one here. The last deadline brings the earlier ones with it. */
  if (timed_out) muzz_record_thread(MUZZ_DECISION_TIMEOUT, self->occurrence, timed_out);
  muzz_pause_watching(self, next != self);
  is_chosen = true;
  return next;
}

void muzz_explore_step(struct muzz_thread *self) {
  if (!muzz_unjoined || self->op == MUZZ_OP_WORK) return;
  if (self->op != MUZZ_OP_END && !is_chosen) {
    note_stop(self);
    muzz_pause_watching(self, false);
    if (!muzz_exploring || begin_step(self, runnable_lanes()) == MUZZ_LANES) return;
  }
  muzz_log_operation(self, muzz_lanes.blocked & muzz_lane_bit(self));
  muzz_lanes.blocked &= ~muzz_lane_bit(self);
  is_chosen = false;
  interruptions = 0;
  muzz_watch_step(self);
}

struct muzz_thread *muzz_explore_waiter(enum muzz_op op, const void *object, uint32_t count) {
  uint32_t rank = muzz_explore_value(MUZZ_DECISION_WAITER, count);
  for (struct muzz_thread **each = muzz_live;; each++)
    if ((*each)->object == object && (*each)->state == MUZZ_WAITING && (*each)->op == op && !rank--)
      return *each;
}

/* All that libstdc++ does on a thread of its own is to call the program. */
static bool is_of_cxx_library(void *routine) {
  /* Looking an address up is slow, and the library lies in the same place for every run. */
  uint64_t *known = &muzz_exploration()->thread_routine;
  Dl_info place;
  if (*known != (uintptr_t)routine && dladdr(routine, &place) && strstr(place.dli_fname, "c++.so"))
    *known = (uintptr_t)routine;
  return *known == (uintptr_t)routine;
}

void muzz_explore_birth(struct muzz_thread *thread) {
  if (muzz_lane(thread) >= MUZZ_LANES) return muzz_escape(MUZZ_ESCAPE_THREADS);
  muzz_unjoined++;
  bool scheduling = muzz_scheduling;
  muzz_scheduling = false; /* the loader's own locks are no steps of the run */
  if (muzz_is_unseen(thread->routine) && !is_of_cxx_library(thread->routine))
    muzz_explore_library();
  muzz_scheduling = scheduling;
  muzz_log((struct muzz_event){.kind = MUZZ_EVENT_WAKE, .move = muzz_lane(thread)});
  muzz_note_effect();
}

void muzz_explore_wake(const struct muzz_thread *thread, enum muzz_wake why) {
  if (!muzz_unjoined) return;
  if (why == MUZZ_TIMED_OUT) {
    /* Outside the timer's step, work or a reading of the clock has brought the deadline about. */
    if (!is_firing) muzz_log_passing_time();
    muzz_log_operation(thread, false);
    if (thread->op != MUZZ_OP_SLEEP) muzz_spend(thread, MUZZ_DECISION_TIMEOUT);
  } else if (thread->op == MUZZ_OP_LOCK) {
    return; /* It could as well have had the mutex first. */
  }
  muzz_explore_signalled(thread);
}

void muzz_explore_exit(void) { muzz_lanes.exiting |= muzz_lane_bit(muzz_current); }
