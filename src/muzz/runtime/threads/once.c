/* Initialisation that happens once: pthread_once, and the guards of C++'s static locals. */
#include "sync.h"

#include <linux/futex.h>
#include <unwind.h>

/* glibc's values. While the routine runs, the bits above them hold its thread's number. */
enum { RUNNING = 1, DONE = 2, OWNER_SHIFT = 2 };

/* A call of a routine that is under way. If the routine throws or is cancelled, its `once` is
 * reset, so that another thread can try. */
struct attempt {
  pthread_once_t *once;
  struct attempt *outer;
};
static __thread struct attempt *innermost;

__attribute__((used)) _Unwind_Reason_Code muzz_once_personality(int version,
                                                                _Unwind_Action actions) {
  (void)version;
  if (!(actions & _UA_CLEANUP_PHASE)) return _URC_CONTINUE_UNWIND;
  *innermost->once = 0;
  MUZZ_EXPLORE(once(innermost->once, true));
  muzz_release(innermost->once);
  muzz_wake_all(MUZZ_OP_ONCE, innermost->once);
  innermost = innermost->outer;
  return _URC_CONTINUE_UNWIND;
}

__attribute__((visibility("hidden"))) void muzz_attempt(void *unused, void (*routine)(void));
MUZZ_CALLER_WITH_PERSONALITY(muzz_attempt, muzz_once_personality);

int pthread_once(pthread_once_t *once, void (*routine)(void)) {
  /* The unwinder calls this once scheduling has ended, and ThreadSanitizer would take our DONE,
   * which is glibc's, for a routine that is still running. */
  if (!muzz_scheduling && __atomic_load_n(once, __ATOMIC_ACQUIRE) == DONE) return 0;
  PASS_ON(pthread_once, once, routine);
  if (*once != DONE) muzz_point(MUZZ_OP_ONCE, once);
  MUZZ_EXPLORE(once(once, false));
  while (*once & RUNNING) {
    muzz_current->argument = (*once >> OWNER_SHIFT) + 1;
    muzz_block(MUZZ_OP_ONCE, once, MUZZ_NEVER, true);
  }
  muzz_acquire(once);
  if (*once == DONE) return 0;
  *once = (int)(muzz_current->number << OWNER_SHIFT | RUNNING);
  struct attempt attempt = {once, innermost};
  innermost = &attempt;
  muzz_attempt(NULL, routine);
  innermost = attempt.outer;
  *once = DONE;
  MUZZ_EXPLORE(once(once, true));
  muzz_release(once);
  muzz_wake_all(MUZZ_OP_ONCE, once);
  return 0;
}

/* The guard of a static local. The compiler reads `done` inline, and the rest is ours to use. */
struct guard {
  uint8_t done;
  uint32_t owner; /* the thread's number, plus one */
};

static void leave_guard(struct guard *guard) {
  MUZZ_EXPLORE(once(guard, true));
  __atomic_store_n(&guard->owner, 0, __ATOMIC_RELEASE);
  if (muzz_scheduling)
    muzz_wake_all(MUZZ_OP_ONCE, guard);
  else
    muzz_syscall(SYS_futex, &guard->owner, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

/* The linker makes these the program's __cxa_guard functions, for its libraries too. We cannot just
 * define those, because ThreadSanitizer's are not weak. */
int __muzz_cxa_guard_acquire(struct guard *guard) {
  if (muzz_scheduling) muzz_point(MUZZ_OP_ONCE, guard);
  uint32_t own_mark = muzz_current->number + 1, owner = 0;
  while (!__atomic_compare_exchange_n(&guard->owner, &owner, own_mark, false, __ATOMIC_ACQUIRE,
                                      __ATOMIC_RELAXED)) {
    if (muzz_scheduling) {
      muzz_current->argument = owner;
      muzz_block(MUZZ_OP_ONCE, guard, MUZZ_NEVER, true);
    } else {
      muzz_syscall(SYS_futex, &guard->owner, FUTEX_WAIT_PRIVATE, owner);
    }
    owner = 0;
  }
  muzz_acquire(guard);
  if (!guard->done) return 1;
  leave_guard(guard);
  return 0;
}

void __muzz_cxa_guard_release(struct guard *guard) {
  muzz_release(guard);
  __atomic_store_n(&guard->done, 1, __ATOMIC_RELEASE);
  leave_guard(guard);
}

void __muzz_cxa_guard_abort(struct guard *guard) {
  muzz_release(guard);
  leave_guard(guard);
}
