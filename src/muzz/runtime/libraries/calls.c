/* Calls that share hidden state, and calls that are unsafe in a signal handler.
 *
 * A handler runs only at a step, never inside libc. But nothing that another thread could notice
 * lies between a thread's previous step and this one, so the signal could as well have come during
 * any call in between. If the handler then needs a lock that such a call takes, it can deadlock. */
#include "core.h"
#include "explore/explore.h"
#include "libraries.h"
#include "os/os.h"
#include "scheduler/work.h"

#include <stdio.h>

uint32_t __muzz_libc_locks, __muzz_handlers, muzz_deliveries;

static void step_on(enum muzz_op op, uint32_t site, uint32_t state) {
  /* No address is as high as this. */
  const uintptr_t first_state = 1UL << 62;
  if (!muzz_scheduling || muzz_live_count == 1 || muzz_is_format_1()) return;
  __muzz_site = site;
  const void *object = (void *)(first_state + state);
  muzz_point(op, object);
  /* A lock may guard the state, as one does a stream. */
  muzz_weak_acquire(object);
  muzz_weak_release(object);
}

MUZZ_ALIGNS_STACK void __muzz_call(uint32_t site, uint32_t state) {
  /* Prebuilt code can read the processor's real counter, so a loop around it may end at any time.
   */
  muzz_clock_reads++;
  if (state < MUZZ_STATES_LIBRARIES && !(muzz_result->libraries >> state & 1))
    muzz_result->libraries |= 1U << state;
  step_on(MUZZ_OP_CALL, site, state);
  MUZZ_EXPLORE(call(state));
}

MUZZ_ALIGNS_STACK void __muzz_result(uint32_t site, uint32_t state) {
  step_on(MUZZ_OP_RESULT, site, state);
}

/* A handler that leaves by a long jump keeps the locks marked, as it would keep them held. */
void muzz_attend_at_step(void) {
  struct muzz_thread *self = muzz_current;
  uint32_t outer = self->interrupted_locks;
  self->interrupted_locks |= __muzz_libc_locks;
  __muzz_libc_locks = 0;
  __muzz_handlers++;
  muzz_deliveries++;
  muzz_os_attend();
  __muzz_handlers--;
  self->interrupted_locks = outer;
}

MUZZ_GUARDED MUZZ_ALIGNS_STACK void __muzz_reenter(uint32_t site, uint32_t locks) {
  struct muzz_thread *self = muzz_current;
  if (!muzz_scheduling || !(self->interrupted_locks & locks)) return;
  __muzz_site = site;
  if (!muzz_decide(MUZZ_DECISION_INTERRUPT, 2)) return;
  self->state = MUZZ_WAITING;
  self->op = MUZZ_OP_REENTER;
  self->object = NULL;
  self->site = site;
  self->deadline = MUZZ_NEVER;
  muzz_end_run(MUZZ_OUTCOME_DEADLOCK, 0, NULL);
}

/* Any step of another thread may print to the stream, and would then wait for its lock unseen. */
__attribute__((weak)) void flockfile(FILE *stream) {
  MUZZ_EXPLORE(everything());
  REAL(flockfile)(stream);
  if (muzz_scheduling) muzz_acquire(stream);
}

__attribute__((weak)) int ftrylockfile(FILE *stream) {
  MUZZ_EXPLORE(everything());
  int error = REAL(ftrylockfile)(stream);
  if (muzz_scheduling && !error) muzz_acquire(stream);
  return error;
}

__attribute__((weak)) void funlockfile(FILE *stream) {
  MUZZ_EXPLORE(everything());
  if (muzz_scheduling) muzz_release(stream);
  REAL(funlockfile)(stream);
}
