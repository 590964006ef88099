/* Tells a server that waits for clients from a program that is stuck.
 *
 * A run's network is private, so no client will come. That is no bug of the program's, and the run
 * ends with an outcome of its own. */
#include "serving.h"

bool os_has_own_client;

static bool waits_for_lock(const struct muzz_thread *thread) {
  enum muzz_op op = thread->op;
  return thread->state == MUZZ_WAITING &&
         (op == MUZZ_OP_LOCK || op == MUZZ_OP_READ_LOCK || op == MUZZ_OP_WRITE_LOCK);
}

static const struct muzz_thread *joined_by(const struct muzz_thread *thread) {
  for (uint32_t i = 0; thread->op == MUZZ_OP_JOIN && i < muzz_live_count; i++)
    if (muzz_live[i]->number == (uintptr_t)thread->object) return muzz_live[i];
  return NULL;
}

/* The thread that keeps the program from ending: the first, or the one that it joins, and so on. */
static const struct muzz_thread *last_awaited(void) {
  const struct muzz_thread *thread = muzz_live[0], *next;
  for (uint32_t i = 0; i < muzz_live_count && (next = joined_by(thread)); i++) thread = next;
  return thread;
}

void muzz_os_check_serving(void) {
  const char *call = NULL;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    if (waits_for_lock(muzz_live[i])) return;
    call = call ?: os_wait_for_client(muzz_live[i]);
  }
  /* A test that brings its own clients is stuck like any other program, unless it is left waiting
   * for its server. */
  if (call && (!os_has_own_client || os_wait_for_client(last_awaited())))
    muzz_end_run(MUZZ_OUTCOME_SERVING, 0, call);
}
