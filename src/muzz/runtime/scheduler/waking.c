/* Makes waiting threads able to run, and a lock's contenders wait. */
#include "waking.h"
#include "atomics/atomics.h"
#include "decisions.h"

const void *muzz_settled_lock, *muzz_owed_lock;

void muzz_wake(struct muzz_thread *thread, enum muzz_wake why) {
  muzz_wake_owed();
  if (thread->state != MUZZ_WAITING) return;
  MUZZ_EXPLORE(wake(thread, why));
  muzz_settled_lock = NULL;
  if (why == MUZZ_WOKEN && thread->op != MUZZ_OP_LOCK) {
    muzz_progress();
    muzz_weak_pass_on(thread);
  }
  thread->state = MUZZ_RUNNABLE;
  thread->wake = why;
  /* A hot lock wakes its contenders at every turn. They keep the ranks that they have. */
  if (!muzz_resting || !thread->is_ranked) muzz_rank(thread);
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

__attribute__((noinline)) static void wake_contenders(const void *lock) {
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (waits_for(thread, MUZZ_OP_LOCK, lock) || waits_for(thread, MUZZ_OP_TRY_LOCK, lock))
      muzz_wake(thread, MUZZ_WOKEN);
  }
}

void muzz_wake_owed_contenders(void) {
  const void *lock = muzz_owed_lock;
  muzz_owed_lock = NULL;
  wake_contenders(lock);
}

void muzz_wake_contenders(const void *lock) {
  if (lock == muzz_settled_lock && muzz_is_long_run() && !muzz_is_format_1())
    muzz_owed_lock = lock;
  else
    wake_contenders(lock);
}

__attribute__((noinline)) static void suspend_contenders(const void *lock, bool *any) {
  muzz_wake_owed();
  muzz_settled_lock = lock;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (thread->object != lock || thread == muzz_current) continue;
    bool stays_awake = thread->op != MUZZ_OP_LOCK || thread->attention || thread->cancelled;
    if (stays_awake) muzz_settled_lock = NULL;
    *any |= thread->op == MUZZ_OP_LOCK;
    if (stays_awake || thread->state != MUZZ_RUNNABLE) continue;
    thread->state = MUZZ_WAITING;
    thread->deadline = MUZZ_NEVER;
    thread->interruptible = true;
    thread->is_ranked = !thread->yielding;
    thread->yielding = false;
  }
}

/* The threads that were about to take `lock` now wait for it, without a step to find that out. */
void muzz_suspend_contenders(const void *lock, bool *any) {
  if (lock != muzz_settled_lock) return suspend_contenders(lock, any);
  if (muzz_owed_lock) *any = true;
  muzz_owed_lock = NULL;
}

struct muzz_thread *muzz_pick_waiter(enum muzz_op op, const void *object) {
  struct muzz_thread *longest = NULL, *drawn = NULL;
  uint32_t count = 0;
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (!waits_for(thread, op, object)) continue;
    if (!longest || thread->ticket < longest->ticket) longest = thread;
    if (!count++ || (muzz_planning() && !muzz_random_below(count))) drawn = thread;
  }
  if (!muzz_planning()) drawn = longest;
  if (muzz_unlikely(muzz_exploring) && count > 1) drawn = muzz_explore_waiter(op, object, count);
  if (count < 2 || !(muzz_flags & MUZZ_LOGGED)) return drawn;
  uint32_t occurrence = muzz_count_occurrence(MUZZ_DECISION_WAITER);
  struct muzz_thread *scripted =
      muzz_following() ? muzz_scripted_thread(MUZZ_DECISION_WAITER, occurrence) : NULL;
  if (scripted && waits_for(scripted, op, object)) drawn = scripted;
  if (drawn != longest) muzz_record_thread(MUZZ_DECISION_WAITER, occurrence, drawn);
  return drawn;
}
