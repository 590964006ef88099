/* Finds out which thread of a deadlock has lost a wake-up, in a run with MUZZ_RUN_WAKE.
 *
 * One such thread brings all the others to a halt, wherever they happen to be, and they all look
 * alike. So each waiter is woken twice, as POSIX allows, and runs alone. One that has reason to
 * wait does the same both times. One whose condition already holds gets on with its work. */
#include "core.h"
#include "os/os.h"
#include "threads/sync.h"
#include "work.h"

/* A waiting loop may sleep on its way back to the wait, but only work would sleep this often. */
enum { MAX_SLEEPS = 8 };

static struct wait {
  struct muzz_thread *thread;
  const void *object;
  uint32_t site;
  uint8_t op;
} *waits, *tried;
static uint32_t untried, wakings, sleeps, steps_before;
static uint64_t first_path;

/* A thread with no deadline and this operation is passed over by all that could wake it. */
static void freeze(struct muzz_thread *thread) {
  thread->op = MUZZ_OP_DRAIN;
  thread->deadline = MUZZ_NEVER;
}

static void freeze_all(void) {
  waits = muzz_allocate(muzz_live_count * sizeof *waits);
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    bool waits_for_wakeup = thread->op == MUZZ_OP_WAIT || thread->op == MUZZ_OP_FUTEX_WAIT;
    if (waits_for_wakeup && thread->deadline == MUZZ_NEVER)
      waits[untried++] = (struct wait){thread, thread->object, thread->site, thread->op};
    freeze(thread);
  }
  muzz_os_alarm = MUZZ_NEVER;
  /* A thread that goes on may spin for one that is frozen, and must then be given up soon. */
  muzz_flags &= ~MUZZ_RUN_PATIENT;
}

/* Returns false if the waiter needs a mutex that another thread keeps. */
static bool wake_tried(void) {
  struct muzz_thread *thread = tried->thread;
  if (tried->op == MUZZ_OP_WAIT)
    muzz_queue_for_mutex(thread);
  else
    muzz_wake(thread, MUZZ_WOKEN);
  muzz_order = 0;
  steps_before = muzz_steps;
  sleeps = 0;
  wakings++;
  return thread->state == MUZZ_RUNNABLE;
}

/* Returns true if the thread runs again. Ends the run if it has gone on. */
static bool judge_tried(void) {
  struct muzz_thread *thread = tried->thread;
  if (thread->state != MUZZ_WAITING) muzz_end_run(MUZZ_OUTCOME_DEADLOCK, 0, NULL);
  if (thread->op == MUZZ_OP_SLEEP && sleeps++ < MAX_SLEEPS) {
    muzz_wake(thread, MUZZ_TIMED_OUT);
    return true;
  }
  uint64_t path = muzz_mix(muzz_order, muzz_steps - steps_before);
  bool is_back = thread->op == tried->op && thread->site == tried->site;
  if (!is_back || thread->object != tried->object || (wakings > 1 && path != first_path))
    muzz_end_run(MUZZ_OUTCOME_DEADLOCK, 0, NULL);
  first_path = path;
  return wakings == 1 && wake_tried();
}

bool muzz_is_trying_waiters(void) { return waits; }

/* The main thread comes last. Where it waits with no condition, any wake-up would let it go on. */
void muzz_try_waiters(void) {
  if (!waits) freeze_all();
  if (tried && judge_tried()) return;
  while (untried) {
    if (tried) freeze(tried->thread);
    tried = &waits[--untried];
    wakings = 0;
    muzz_shared->control.woken = tried->thread->number + 1;
    if (wake_tried()) return;
  }
  muzz_shared->control.woken = 0;
  muzz_end_run(MUZZ_OUTCOME_DEADLOCK, 0, NULL);
}
