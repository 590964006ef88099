/* Virtual time, and telling a program that waits from one that seems stuck.
 *
 * The clock moves with work, and when nothing can run, so a sleep costs nothing. It may also skip
 * ahead while threads could run, as if the kernel had stalled them, by `control.stall` in all.
 *
 * A run whose threads only spin or time out is given up once `control.patience` is spent. That is
 * only a suspicion, which keeps the search fast. Python settles it with a MUZZ_RUN_PATIENT run. */
#include "core.h"
#include "explore/explore.h"
#include "os/os.h"
#include "work.h"

enum {
  MICROSECOND = 1000,
  MILLISECOND = 1000000,
  /* After this many yields without progress, threads seem to be waiting for time to pass. */
  SPINS_BEFORE_STALL = 32,
  /* After this many polls, a loop is taken to be waiting even if it never pauses. */
  WORKING_POLLS = 1 << 22,
  /* Spinning gets this many times the patience of timing out, being that much cheaper. */
  SPINS_A_TIMEOUT = 20,
  /* Asking after child processes takes system calls, so it is done once in this many spins. */
  SPINS_A_QUERY = 1024,
  /* Each unit of patience is one timeout and this much virtual time. */
  TIME_A_TIMEOUT = 10 * MILLISECOND,
  /* But no more than ten minutes in all, or short timeouts would take too long to add up. */
  LONGEST_SPAN = 60000,
  /* Timeouts with progress between them get this many times the patience. */
  FRUITFUL_TIMEOUTS = 100,
  /* No start-up is run again, so it gets this many times the patience at once. */
  STARTUP_PATIENCE = 64,
  /* A loop that waits with a deadline has the time in its state, which thus never repeats. So even
   * a patient run is deadlocked after a million timeouts in a row and ten virtual minutes. */
  FINAL_PATIENCE = 1 << 20,
  /* After this many readings without progress, a loop seems to be waiting for the clock. */
  CLOCK_POLLS = 1000,
  /* The most that one reading by a spinning thread takes. Spinning for 100 ms is then quick. */
  LONGEST_POLL = 100 * MICROSECOND,
  /* What the threads that a harness leaves behind get, to finish what they were doing. A pool's
   * idle workers may poll for ever, and every run would pay for that. */
  DRAIN_STEPS = 2000,
  DRAIN_TIMEOUTS = 4,
};

int64_t muzz_now, muzz_busy, muzz_stall, muzz_next_deadline = MUZZ_NEVER;
uint32_t muzz_idleness, muzz_drain_end = UINT32_MAX;
uint64_t muzz_clock_reads;

static uint32_t idle_timeouts, all_timeouts, fruitless_spins, clock_polls, drain_timeouts;
static int64_t idle_since;
static bool has_repeated;
static struct muzz_thread *drainer;

void muzz_progress(void) {
  muzz_idleness = idle_timeouts = fruitless_spins = clock_polls = 0;
  idle_since = muzz_now;
}

void muzz_note_hand_off(void) { fruitless_spins = 0; }

void muzz_begin_waiting(void) {
  muzz_stall = 0;
  all_timeouts = 0;
  muzz_progress();
}

int64_t muzz_read_clock(void) {
  muzz_charge_work();
  muzz_clock_reads++;
  MUZZ_EXPLORE(clock());
  int64_t step = ++clock_polls > CLOCK_POLLS ? 10 * MICROSECOND : MICROSECOND;
  /* A thread that spins and watches the clock will give up at some time, and then park. */
  if (muzz_current->spins >= SPINS_BEFORE_STALL && !muzz_is_format_1()) {
    step = (int64_t)clock_polls * MICROSECOND;
    if (step > LONGEST_POLL) step = LONGEST_POLL;
    if (clock_polls <= CLOCK_POLLS) fruitless_spins = 0;
  }
  muzz_use_processor(step);
  return muzz_now += step;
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

bool muzz_stall_until(int64_t time) {
  bool is_allowed = time - muzz_now <= muzz_shared->control.stall - muzz_stall;
  if (!is_allowed && !(muzz_flags & MUZZ_RUN_HURRIED && time != MUZZ_NEVER)) return false;
  if (time > muzz_now) muzz_stall += time - muzz_now;
  advance_to(time);
  return true;
}

bool muzz_time_out_early(struct muzz_thread *thread) {
  return thread->state == MUZZ_WAITING && muzz_stall_until(thread->deadline);
}

int64_t muzz_next_event(void) {
  muzz_next_to_time_out();
  return muzz_os_alarm < muzz_next_deadline ? muzz_os_alarm : muzz_next_deadline;
}

static bool is_patient(void) { return muzz_flags & MUZZ_RUN_PATIENT; }

static uint64_t patience(void) {
  if (is_patient()) return FINAL_PATIENCE;
  return (uint64_t)muzz_shared->control.patience * (muzz_starting ? STARTUP_PATIENCE : 1);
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
  muzz_os_check_serving();
  muzz_result->flags |= has_repeated ? MUZZ_RESULT_REPEATS : MUZZ_RESULT_POLLING;
  muzz_end_run(outcome, 0, NULL);
}

/* Threads that poll with timeouts are described best while they all wait, so they get until then.
 */
void muzz_note_repetition(void) {
  bool was_told = has_repeated;
  has_repeated = true;
  if (was_told || !idle_timeouts) give_up(MUZZ_OUTCOME_LIVELOCK);
}

/* Threads that only time out and wait again are as stuck as ones that wait for good. That takes
 * both many timeouts and a long time, or else very many timeouts. */
static void count_timeout(void) {
  uint64_t limit = patience();
  uint64_t span = limit < LONGEST_SPAN ? limit : LONGEST_SPAN;
  muzz_idleness++;
  bool is_idle =
      ++idle_timeouts > limit && (uint64_t)(muzz_now - idle_since) > span * TIME_A_TIMEOUT;
  if (!has_repeated && !is_idle && ++all_timeouts <= limit * FRUITFUL_TIMEOUTS) return;
  if (muzz_flags & MUZZ_RUN_WAKE) return muzz_try_waiters();
  if (any_waits_for_another()) give_up(MUZZ_OUTCOME_DEADLOCK);
  if (has_repeated || !is_patient()) give_up(MUZZ_OUTCOME_LIVELOCK);
  muzz_os_check_serving();
}

/* No thread can run. */
void muzz_pass_time(void) {
  if (muzz_is_trying_waiters()) return muzz_try_waiters();
  int64_t time = muzz_next_event();
  if (drainer && (time == MUZZ_NEVER || ++drain_timeouts > DRAIN_TIMEOUTS))
    return muzz_stop_draining();
  if (muzz_os_idle()) return;
  if (time == MUZZ_NEVER) {
    if (muzz_flags & MUZZ_RUN_WAKE) return muzz_try_waiters();
    muzz_os_check_serving();
    muzz_end_run(MUZZ_OUTCOME_DEADLOCK, 0, NULL);
  }
  count_timeout();
  if (!muzz_is_trying_waiters()) advance_to(time);
}

/* A loop that polls a flag and never pauses may be real work, which a watchdog waits for. So such a
 * deadline comes no sooner than it could on a slow machine. The end of a sleep may come sooner. */
static int64_t length_of_spin(int64_t deadline) {
  const struct muzz_thread *first = muzz_next_to_time_out();
  bool ends_sleep = first && first->deadline == deadline && first->op == MUZZ_OP_SLEEP;
  bool may_work =
      muzz_current->op != MUZZ_OP_YIELD && muzz_idleness < WORKING_POLLS && !muzz_is_format_1();
  return may_work && !ends_sleep ? MICROSECOND / 10 : 10 * MICROSECOND;
}

/* The current thread is about to yield. */
void muzz_note_spin(void) {
  if (++muzz_idleness < SPINS_BEFORE_STALL) return;
  if (drainer) return muzz_stop_draining();
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->state == MUZZ_RUNNABLE && muzz_live[i]->spins < 2) return;
  int64_t time = muzz_next_event();
  if (time != MUZZ_NEVER) {
    if (!muzz_stall_until(time)) advance_to(muzz_now + length_of_spin(time));
  } else if (muzz_idleness % SPINS_A_QUERY == 0 && muzz_os_idle()) {
    muzz_progress();
  } else if (++fruitless_spins > patience() * SPINS_A_TIMEOUT) {
    if (!is_patient()) give_up(MUZZ_OUTCOME_LIVELOCK);
    muzz_result->flags |= MUZZ_RESULT_SPUN;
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
