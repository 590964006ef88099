/* Virtual time, and telling a program that waits from one that is stuck.
 *
 * The clock moves when nothing can run, so a sleep costs nothing. It may also move while threads
 * could run, as if the kernel had stalled them, but only by `control.stall` in all. */
#include "core.h"
#include "os/os.h"

enum {
  MICROSECOND = 1000,
  MILLISECOND = 1000000,
  MORE_PATIENCE = 64,
  SPINS_BEFORE_STALL = 32, /* after which threads seem to be waiting for a sleeper */
  SPINS_A_TIMEOUT = 20,    /* how much more patience spinning gets, being that much cheaper */
  CLOCK_POLLS = 1000,      /* after which a loop seems to be waiting for the clock */
  DRAIN_STEPS = 2000,
  DRAIN_TIMEOUTS = 4,
};

int64_t muzz_now, muzz_stall, muzz_next_deadline = MUZZ_NEVER;
uint32_t muzz_idleness, muzz_drain_end = UINT32_MAX;

static uint32_t idle_timeouts, all_timeouts, clock_polls, drain_timeouts;
static int64_t idle_since;
static struct muzz_thread *drainer;

void muzz_progress(void) {
  muzz_idleness = idle_timeouts = clock_polls = 0;
  idle_since = muzz_now;
}

void muzz_begin_waiting(void) {
  muzz_stall = 0;
  all_timeouts = 0;
  muzz_progress();
}

int64_t muzz_read_clock(void) {
  return muzz_now += ++clock_polls > CLOCK_POLLS ? 10 * MICROSECOND : MICROSECOND;
}

struct muzz_thread *muzz_next_to_time_out(void) {
  struct muzz_thread *first = NULL;
  muzz_next_deadline = MUZZ_NEVER;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (thread->state != MUZZ_WAITING || thread->deadline >= muzz_next_deadline) continue;
    muzz_next_deadline = thread->deadline;
    first = thread;
  }
  return first;
}

void muzz_expire_deadlines(void) {
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->deadline <= muzz_now) muzz_wake(muzz_live[i], MUZZ_TIMED_OUT);
  if (muzz_os_alarm <= muzz_now) muzz_os_ring();
  muzz_next_to_time_out();
}

static void advance_to(int64_t time) {
  if (time > muzz_now) muzz_now = time;
  muzz_expire_deadlines();
}

static bool stall_until(int64_t time) {
  if (time - muzz_now > muzz_shared->control.stall - muzz_stall) return false;
  if (time > muzz_now) muzz_stall += time - muzz_now;
  advance_to(time);
  return true;
}

bool muzz_time_out_early(struct muzz_thread *thread) {
  return thread->state == MUZZ_WAITING && stall_until(thread->deadline);
}

static int64_t next_event(void) {
  muzz_next_to_time_out();
  return muzz_os_alarm < muzz_next_deadline ? muzz_os_alarm : muzz_next_deadline;
}

static uint64_t patience(void) {
  bool more = muzz_starting || muzz_flags & MUZZ_RUN_PATIENT;
  return (uint64_t)muzz_shared->control.patience * (more ? MORE_PATIENCE : 1);
}

static bool any_waits_for_another(void) {
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    enum muzz_op op = muzz_live[i]->op;
    if (muzz_live[i]->state == MUZZ_WAITING && op != MUZZ_OP_SLEEP && op != MUZZ_OP_POLL)
      return true;
  }
  return false;
}

static _Noreturn void give_up(enum muzz_outcome outcome) {
  muzz_result->flags |= MUZZ_RESULT_POLLING;
  muzz_end_run(outcome, 0, NULL);
}

/* Threads that only time out and wait again are as stuck as ones that wait for good. That takes
 * both many timeouts and a long time, or else very many timeouts. */
static void count_timeout(void) {
  uint64_t limit = patience();
  muzz_idleness++;
  if ((++idle_timeouts > limit && (uint64_t)(muzz_now - idle_since) > limit * 10 * MILLISECOND) ||
      ++all_timeouts > limit * 100)
    give_up(any_waits_for_another() ? MUZZ_OUTCOME_DEADLOCK : MUZZ_OUTCOME_LIVELOCK);
}

/* No thread can run. */
void muzz_pass_time(void) {
  int64_t time = next_event();
  if (drainer && (time == MUZZ_NEVER || ++drain_timeouts > DRAIN_TIMEOUTS))
    return muzz_stop_draining();
  if (muzz_os_idle(time != MUZZ_NEVER)) return;
  if (time == MUZZ_NEVER) muzz_end_run(MUZZ_OUTCOME_DEADLOCK, 0, NULL);
  count_timeout();
  advance_to(time);
}

/* The current thread is about to yield. */
void muzz_note_spin(void) {
  if (++muzz_idleness < SPINS_BEFORE_STALL) return;
  if (drainer) return muzz_stop_draining();
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->state == MUZZ_RUNNABLE && muzz_live[i]->spins < 2) return;
  int64_t time = next_event();
  if (time != MUZZ_NEVER) {
    /* A loop that polls a flag may be doing real work, so a far deadline comes no sooner than it
     * could on a slow machine. */
    if (!stall_until(time)) advance_to(muzz_now + 10 * MICROSECOND);
  } else if (muzz_idleness % 1024 == 0 && muzz_os_idle(true)) {
    muzz_progress();
  } else if (muzz_idleness > patience() * SPINS_A_TIMEOUT && !(muzz_flags & MUZZ_RUN_PATIENT)) {
    /* For the same reason, only real time can confirm this. */
    give_up(MUZZ_OUTCOME_LIVELOCK);
  }
}

/* Under libFuzzer the threads that a harness leaves behind go on, so here they get to as well. */
void muzz_drain(void) {
  drainer = muzz_current;
  muzz_drain_end = muzz_steps + DRAIN_STEPS;
  muzz_block(MUZZ_OP_DRAIN, NULL, MUZZ_NEVER, false);
}

void muzz_stop_draining(void) {
  muzz_wake(drainer, MUZZ_WOKEN);
  drainer = NULL;
  muzz_drain_end = UINT32_MAX;
}
