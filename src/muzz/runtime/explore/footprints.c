/* What each step touches, and so which steps do not commute. */
#include "internal.h"
#include "os/os.h"

/* A longer access is taken to touch everything. */
enum { LONGEST_ACCESS = 64, GRANULE = 8 };
enum { CHANGES = MUZZ_FLAG_WRITES | MUZZ_FLAG_UNFORESEEN };

/* No address has these bits. They mark the queue of a futex, and the states of libraries/calls.c.
 */
#define FUTEX_QUEUE (1UL << 61)
#define HIDDEN_STATE (1UL << 62)

static struct muzz_event *access_touches[LONGEST_ACCESS / GRANULE + 1];
static uint32_t access_count;
static uint64_t freed_classes[4];

/* This only has to be right mostly, as it merely keeps the run from steps that Python has seen. */
static void rouse(uintptr_t object, uint8_t flags) {
  if (object == MUZZ_OBJECT_CLOCK) muzz_lanes.asleep &= ~(1UL << MUZZ_TIMER_LANE);
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    const struct muzz_thread *thread = muzz_live[i];
    bool conflicts = flags & MUZZ_FLAG_WRITES || thread->op >= MUZZ_OP_WRITE;
    if (flags & MUZZ_FLAG_UNFORESEEN || ((uintptr_t)thread->object == object && conflicts))
      muzz_lanes.asleep &= ~muzz_lane_bit(thread);
  }
}

void muzz_log_touch(uintptr_t object, uint32_t size, uint8_t flags) {
  if (!muzz_unjoined) return;
  if (muzz_lanes.asleep) rouse(object, flags);
  access_count = 0;
  for (uintptr_t at = object & -GRANULE, end = object + size; at < end; at += GRANULE) {
    uint32_t bytes = UINT8_MAX << (object > at ? object - at : 0);
    if (end < at + GRANULE) bytes &= UINT8_MAX >> (at + GRANULE - end);
    access_touches[access_count++] = muzz_log(
        (struct muzz_event){at, .kind = MUZZ_EVENT_TOUCH, .flags = flags, .bytes = (uint8_t)bytes});
  }
}

void muzz_explore_everything(void) {
  muzz_make_global();
  muzz_lanes.asleep = 0;
}

static uintptr_t thread_object(uintptr_t number) { return MUZZ_OBJECT_THREADS + GRANULE * number; }

static void log_access(const struct muzz_thread *thread) {
  /* A semaphore's value and a request to cancel are read with no size given. */
  uint64_t size = thread->access_bytes ?: 1;
  if (size > LONGEST_ACCESS) return muzz_explore_everything();
  muzz_log_touch((uintptr_t)thread->object, size, thread->op >= MUZZ_OP_WRITE);
}

static void log_synchronisation(const struct muzz_thread *thread, uint8_t flags) {
  if (muzz_os_is_shared(thread->object)) muzz_escape(MUZZ_ESCAPE_PROCESS);
  muzz_log_touch((uintptr_t)thread->object, 1, flags);
}

void muzz_log_operation(const struct muzz_thread *thread, bool has_waited) {
  uintptr_t object = (uintptr_t)thread->object;
  if (thread->attention) muzz_escape(MUZZ_ESCAPE_SIGNAL);
  switch ((enum muzz_op)thread->op) {
  case MUZZ_OP_READ:
  case MUZZ_OP_ATOMIC_READ:
  case MUZZ_OP_WRITE:
  case MUZZ_OP_ATOMIC_WRITE:
  case MUZZ_OP_ATOMIC_UPDATE:
    return log_access(thread);
  case MUZZ_OP_READ_LOCK:
    return log_synchronisation(thread, 0);
  case MUZZ_OP_LOCK:
    return log_synchronisation(thread, MUZZ_FLAG_WRITES | MUZZ_FLAG_WAITS);
  case MUZZ_OP_WAIT:
  case MUZZ_OP_BARRIER:
    return has_waited ? (void)0 : log_synchronisation(thread, MUZZ_FLAG_WRITES);
  case MUZZ_OP_TRY_LOCK:
  case MUZZ_OP_WRITE_LOCK:
  case MUZZ_OP_UNLOCK:
  case MUZZ_OP_SIGNAL:
  case MUZZ_OP_BROADCAST:
  case MUZZ_OP_SEMAPHORE_WAIT:
  case MUZZ_OP_SEMAPHORE_POST:
  case MUZZ_OP_DESTROY:
    return log_synchronisation(thread, MUZZ_FLAG_WRITES);
  case MUZZ_OP_ONCE:
    return log_synchronisation(thread, CHANGES);
  case MUZZ_OP_FUTEX_WAIT:
  case MUZZ_OP_FUTEX_WAKE:
    if (has_waited) return;
    muzz_log_touch(object, sizeof(uint32_t), 0);
    return muzz_explore_futex(thread->object);
  case MUZZ_OP_IO:
  case MUZZ_OP_POLL:
    return muzz_log_touch(MUZZ_OBJECT_KERNEL, 1, CHANGES);
  case MUZZ_OP_RESULT:
    return muzz_explore_call(object - HIDDEN_STATE);
  case MUZZ_OP_JOIN: /* it is the timer that ends the wait */
    return thread->state == MUZZ_WAITING ? muzz_log_touch(thread_object(object), 1, CHANGES)
                                         : (void)0;
  case MUZZ_OP_END:
    if (thread->locks_held) muzz_escape(MUZZ_ESCAPE_ABANDONED);
    return muzz_log_touch(thread_object(object), 1, MUZZ_FLAG_WRITES);
  case MUZZ_OP_EXIT:
    if (muzz_lanes.exiting & muzz_lane_bit(thread)) return;
    return muzz_log_touch(MUZZ_OBJECT_EXIT, 1, MUZZ_FLAG_WRITES);
  case MUZZ_OP_FREE:
  case MUZZ_OP_DRAIN:
    return muzz_explore_everything();
  case MUZZ_OP_REENTER:
  case MUZZ_OP_KILL:
  case MUZZ_OP_SIGNAL_WAIT:
    return muzz_escape(MUZZ_ESCAPE_SIGNAL);
  case MUZZ_OP_CHILD_WAIT:
    return muzz_escape(MUZZ_ESCAPE_PROCESS);
  case MUZZ_OP_CANCEL:
    return muzz_escape(MUZZ_ESCAPE_CANCEL);
  case MUZZ_OP_CALL: /* muzz_explore_call follows */
  case MUZZ_OP_CREATE:
  case MUZZ_OP_START:
  case MUZZ_OP_LINGER:
  case MUZZ_OP_SLEEP:
  case MUZZ_OP_YIELD:
  case MUZZ_OP_WORK:
    return;
  }
  muzz_explore_everything();
}

void muzz_explore_atomic(uint32_t flags) {
  bool fails_weakly = flags & MUZZ_ATOMIC_COMPARES && !(flags & MUZZ_ATOMIC_FAILURE_SEQUENTIAL);
  if (muzz_unjoined && (!(flags & MUZZ_ATOMIC_SEQUENTIAL) || fails_weakly))
    muzz_meet(MUZZ_MET_WEAK);
}

void muzz_explore_failed_exchange(void) {
  if (!muzz_unjoined || muzz_current->op != MUZZ_OP_ATOMIC_UPDATE) return;
  for (uint32_t i = 0; i < access_count; i++) access_touches[i]->flags = MUZZ_FLAG_MIGHT_WRITE;
}

void muzz_explore_lock(const void *lock, enum muzz_op op) {
  if (op != MUZZ_OP_READ_LOCK)
    muzz_log_touch((uintptr_t)lock, 1, MUZZ_FLAG_WRITES | MUZZ_FLAG_LOCKS);
}

void muzz_explore_unlock(const void *lock) {
  muzz_log_touch((uintptr_t)lock, 1, MUZZ_FLAG_WRITES | MUZZ_FLAG_UNLOCKS);
}

void muzz_explore_signalled(const struct muzz_thread *waiter) {
  if (waiter->deadline != MUZZ_NEVER) muzz_log_touch(MUZZ_OBJECT_CLOCK, 1, MUZZ_FLAG_UNFORESEEN);
  muzz_log((struct muzz_event){.kind = MUZZ_EVENT_WAKE, .move = muzz_lane(waiter)});
}

void muzz_explore_attempt_join(const struct muzz_thread *thread) {
  muzz_log_touch(thread_object(thread->number), 1, CHANGES);
}

/* A join that could have given up only conflicts with the thread's end, and need not follow it. */
void muzz_explore_join(const struct muzz_thread *thread, bool is_patient) {
  if (is_patient) muzz_log((struct muzz_event){.kind = MUZZ_EVENT_JOIN, .move = muzz_lane(thread)});
  muzz_note_effect();
  muzz_unjoined -= thread->number != 0;
}

void muzz_explore_once(const void *flag, bool writes) {
  muzz_log_touch((uintptr_t)flag, 1, writes ? CHANGES : 0);
}

void muzz_explore_futex(const void *word) {
  if (muzz_os_is_shared(word)) muzz_escape(MUZZ_ESCAPE_PROCESS);
  muzz_log_touch((uintptr_t)word | FUTEX_QUEUE, 1, CHANGES);
  muzz_note_effect();
}

void muzz_log_passing_time(void) {
  if (muzz_unjoined) muzz_meet(MUZZ_MET_TIME);
  muzz_log_touch(MUZZ_OBJECT_CLOCK, 1, CHANGES);
}

/* Each reading moves the clock on. So no turn of a loop that reads it is like the one before, even
 * if the thread keeps nothing of it: the next turn may be the one that passes a deadline. */
void muzz_explore_clock(void) {
  /* While a thread spins and watches the clock, the others are as good as stalled. */
  static int64_t latest, stall;
  if (muzz_current->spins > 1 && latest && muzz_live_count > 1) stall += muzz_now - latest;
  latest = muzz_now;
  if (stall > muzz_shared->control.stall) muzz_escape(MUZZ_ESCAPE_STALL);
  muzz_log_passing_time();
  muzz_note_effect();
}

/* All calls are rivals, but for those that touch only the caller's own state, or tell their own. */
void muzz_explore_system_call(long number, bool prints) {
  switch (number) {
  case SYS_clone:
  case SYS_execve:
  case SYS_execveat:
    return muzz_escape(MUZZ_ESCAPE_PROCESS);
  case SYS_futex:
  case SYS_sched_yield:
  case SYS_nanosleep:
  case SYS_clock_nanosleep:
  case SYS_clock_gettime:
  case SYS_gettimeofday:
  case SYS_getpid:
  case SYS_gettid:
    return;
  default:
    if (!prints) muzz_log_touch(MUZZ_OBJECT_KERNEL, 1, CHANGES);
    muzz_note_effect();
  }
}

void muzz_explore_call(uint32_t state) {
  if (state < MUZZ_STATES_LIBRARIES) muzz_explore_library();
  muzz_log_touch(HIDDEN_STATE + (uintptr_t)GRANULE * state, 1, CHANGES);
  muzz_note_effect();
}

/* Any step of another thread may use the key, even just after a step that has to come first. */
void muzz_explore_key_deletion(void) {
  muzz_explore_everything();
  if (muzz_unjoined) muzz_withhold(MUZZ_ESCAPE_KEY);
}

void muzz_explore_library(void) {
  if (muzz_unjoined) muzz_escape(MUZZ_ESCAPE_LIBRARY);
}

void muzz_explore_allocation(unsigned class, bool frees) {
  uint64_t *word = &freed_classes[class / 64 % MUZZ_COUNT(freed_classes)], bit = 1UL << class % 64;
  if (frees)
    *word |= bit;
  else if (*word & bit && muzz_unjoined)
    muzz_meet(MUZZ_MET_REUSE);
}
