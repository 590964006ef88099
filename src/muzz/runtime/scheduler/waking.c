/* Makes waiting threads able to run, and a lock's contenders wait. */
#include "waking.h"
#include "atomics/atomics.h"
#include "decisions.h"

enum { SETTLED_BITS = 6 };

uint64_t muzz_settled_locks;
static uint64_t owed_locks;
static const void **settled; /* by the same hash as those bits */

static void make_runnable(struct muzz_thread *thread, enum muzz_wake why) {
  MUZZ_EXPLORE(wake(thread, why));
  muzz_make_runnable(thread);
  thread->wake = why;
}

void muzz_wake(struct muzz_thread *thread, enum muzz_wake why) {
  muzz_wake_owed();
  if (thread->state != MUZZ_WAITING) return;
  make_runnable(thread, why);
  if (why == MUZZ_WOKEN && thread->op != MUZZ_OP_LOCK) {
    muzz_progress();
    muzz_weak_pass_on(thread);
  }
  /* A hot lock wakes its contenders at every turn. They keep the ranks that they have. */
  if (!muzz_resting || !thread->is_ranked) muzz_rank(thread);
}

static bool waits_for(const struct muzz_thread *thread, enum muzz_op op, const void *object) {
  return thread->object == object && thread->state == MUZZ_WAITING && thread->op == op;
}

uint32_t muzz_wake_all(enum muzz_op op, const void *object) {
  uint32_t count = 0;
  MUZZ_EACH_WAITER (thread, object) {
    if (thread->op != op) continue;
    muzz_wake(thread, MUZZ_WOKEN);
    count++;
  }
  return count;
}

/* ---- A mutex's contenders ---- */

static uint64_t bit_of(const void *lock) { return 1UL << muzz_hash_object(lock, SETTLED_BITS); }

static bool is_settled(const void *lock) {
  return muzz_settled_locks & bit_of(lock) && settled[muzz_hash_object(lock, SETTLED_BITS)] == lock;
}

static void unsettle(uint64_t locks) {
  for (uint64_t rest = locks & owed_locks; rest; rest &= rest - 1) {
    const void *lock = settled[__builtin_ctzl(rest)];
    MUZZ_EACH_WAITER (thread, lock)
      if (thread->op == MUZZ_OP_LOCK) make_runnable(thread, MUZZ_WOKEN);
  }
  muzz_settled_locks &= ~locks;
  owed_locks &= ~locks;
}

void muzz_wake_owed_contenders(void) { unsettle(muzz_settled_locks); }

__attribute__((noinline)) static void wake_contenders(const void *lock) {
  MUZZ_EACH_WAITER (thread, lock) {
    if (thread->op == MUZZ_OP_LOCK || thread->op == MUZZ_OP_TRY_LOCK) muzz_wake(thread, MUZZ_WOKEN);
  }
}

__attribute__((always_inline)) void muzz_wake_contenders(const void *lock) {
  if (muzz_resting && is_settled(lock))
    owed_locks |= bit_of(lock);
  else
    wake_contenders(lock);
}

__attribute__((noinline)) static void suspend_contenders(const void *lock, bool *any) {
  bool settles = muzz_resting && !muzz_is_format_1();
  MUZZ_EACH_RUNNABLE (thread) {
    if (thread->object != lock || thread == muzz_current) continue;
    bool stays_awake = thread->op != MUZZ_OP_LOCK || thread->attention || thread->cancelled;
    *any |= thread->op == MUZZ_OP_LOCK;
    settles &= !stays_awake && !thread->yielding;
    if (stays_awake) continue;
    muzz_make_wait(thread, lock);
    thread->deadline = MUZZ_NEVER;
    thread->interruptible = true;
    thread->is_ranked = !thread->yielding;
    thread->yielding = false;
  }
  if (muzz_likely(!settles)) return;
  if (!settled) settled = muzz_allocate(sizeof(void *) << SETTLED_BITS);
  unsettle(bit_of(lock));
  muzz_settled_locks |= bit_of(lock);
  settled[muzz_hash_object(lock, SETTLED_BITS)] = lock;
}

/* The threads that were about to take `lock` now wait for it, without a step to find that out. */
__attribute__((always_inline)) void muzz_suspend_contenders(const void *lock, bool *any) {
  if (!is_settled(lock)) return suspend_contenders(lock, any);
  *any = owed_locks & bit_of(lock);
  owed_locks &= ~bit_of(lock);
}

/* ---- Choosing a waiter ---- */

static struct muzz_thread *nth_waiter(enum muzz_op op, const void *object, uint32_t index) {
  MUZZ_EACH_WAITER (thread, object)
    if (thread->op == op && !index--) return thread;
  return NULL;
}

struct muzz_thread *muzz_pick_waiter(enum muzz_op op, const void *object) {
  struct muzz_thread *longest = NULL;
  uint64_t lowest = UINT64_MAX;
  uint32_t count = 0;
  MUZZ_EACH_WAITER (thread, object) {
    if (thread->op != op) continue;
    count++;
    longest = thread->ticket < lowest ? thread : longest;
    lowest = thread->ticket < lowest ? thread->ticket : lowest;
  }
  struct muzz_thread *drawn =
      count > 1 && muzz_planning() ? nth_waiter(op, object, muzz_random_below(count)) : longest;
  if (muzz_unlikely(muzz_exploring) && count > 1) drawn = muzz_explore_waiter(op, object, count);
  if (count < 2 || !(muzz_flags & MUZZ_LOGGED)) return drawn;
  uint32_t occurrence = muzz_count_occurrence(MUZZ_DECISION_WAITER);
  struct muzz_thread *scripted =
      muzz_following() ? muzz_scripted_thread(MUZZ_DECISION_WAITER, occurrence) : NULL;
  if (scripted && waits_for(scripted, op, object)) drawn = scripted;
  if (drawn != longest) muzz_record_thread(MUZZ_DECISION_WAITER, occurrence, drawn);
  return drawn;
}
