/* Futexes, for C++'s atomic waits and futures, for OpenMP, and for libc's own locks. */
#include "atomics/atomics.h"
#include "explore/explore.h"
#include "layer.h"
#include "scheduler/sets.h"

#include <limits.h>
#include <linux/futex.h>

static long wait_on(struct call *call, const uint32_t *word, int64_t deadline, uint32_t bits) {
  muzz_point(MUZZ_OP_FUTEX_WAIT, word);
  muzz_weak_futex(word);
  /* The kernel restarts a wait after a handler only if it has no timeout. */
  long result = -EAGAIN;
  if (__atomic_load_n(word, __ATOMIC_RELAXED) == (uint32_t)call->a[2]) {
    muzz_current->argument = bits;
    if (muzz_os_is_shared(word)) os_thread()->futex_value = call->a[2];
    result = os_wait(call, MUZZ_OP_FUTEX_WAIT, word, deadline, !call->a[3]);
  }
  if (result == 0 || result == -EAGAIN) muzz_acquire(word);
  return result;
}

/* Another process wakes through the kernel, which does not know our waiters. But whoever wakes a
 * futex changes it first. */
void os_recheck_futexes(void) {
  for (uint32_t i = 0; i < muzz_live_count; i++) {
    struct muzz_thread *thread = muzz_live[i];
    if (thread->state == MUZZ_WAITING && thread->op == MUZZ_OP_FUTEX_WAIT &&
        muzz_os_is_shared(thread->object) &&
        *(const volatile uint32_t *)thread->object != os_state(thread)->futex_value)
      muzz_wake(thread, MUZZ_WOKEN);
  }
}

static uint32_t count_waiters(const void *word, uint32_t bits, bool *all_match) {
  uint32_t count = 0;
  MUZZ_EACH_WAITER (thread, word) {
    if (thread->op != MUZZ_OP_FUTEX_WAIT) continue;
    if (thread->argument & bits)
      count++;
    else
      *all_match = false;
  }
  return count;
}

/* Wakes up to `most` waiters or, given `other`, moves them there. */
static long release_waiters(const void *word, int most, uint32_t bits, const void *other) {
  bool all_match = true;
  long waiters = count_waiters(word, bits, &all_match), done = 0;
  /* The schedule chooses the waiters only if some must stay behind. If some of them wait for other
   * bits, the oldest matching thread goes first. */
  bool choose = all_match && most < waiters;
  for (uint32_t next = 0; done < OS_MIN(waiters, most); done++) {
    struct muzz_thread *thread = choose ? muzz_pick_waiter(MUZZ_OP_FUTEX_WAIT, word) : NULL;
    while (!thread) {
      thread = muzz_live[next++];
      if (thread->state != MUZZ_WAITING || thread->op != MUZZ_OP_FUTEX_WAIT ||
          thread->object != word || !(thread->argument & bits))
        thread = NULL;
    }
    if (other)
      muzz_make_wait(thread, other);
    else
      muzz_wake(thread, MUZZ_WOKEN);
  }
  return done;
}

static long wake(const void *word, int most, uint32_t bits) {
  bool shared = muzz_os_is_shared(word);
  MUZZ_EXPLORE(futex(word));
  /* A wake with no waiter is not a scheduling point. libc makes such calls when it initialises
   * itself, which it does at other times under a sanitizer, and variants must take the same steps.
   */
  /* Nor is one in shared memory, which may be the unlock that begins a condition wait. */
  bool is_awaited = !shared && count_waiters(word, bits, &(bool){true});
  if (is_awaited) muzz_point(MUZZ_OP_FUTEX_WAKE, word);
  /* With no point before it, a release would always come in time to hide too weak a store. */
  if (is_awaited || shared) muzz_release(word);
  long woken = release_waiters(word, most < 1 ? 1 : most, bits, NULL);
  if (shared && woken < most)
    woken += muzz_syscall(SYS_futex, word, FUTEX_WAKE_BITSET, most - woken, 0, 0, bits);
  return woken;
}

static long requeue(struct call *call, bool compare) {
  const uint32_t *word = (uint32_t *)call->a[0], *other = (uint32_t *)call->a[4];
  if ((int)call->a[2] < 0 || (int)call->a[3] < 0) return -EINVAL;
  muzz_point(MUZZ_OP_FUTEX_WAKE, word);
  MUZZ_EXPLORE(futex(other));
  if (compare && *word != (uint32_t)call->a[5]) return -EAGAIN;
  muzz_release(word);
  long woken = release_waiters(word, call->a[2], FUTEX_BITSET_MATCH_ANY, NULL);
  return woken + release_waiters(word, call->a[3], FUTEX_BITSET_MATCH_ANY, other);
}

static long futex(struct call *call) {
  const uint32_t *word = (uint32_t *)call->a[0];
  const struct timespec *time = (struct timespec *)call->a[3];
  int command = call->a[1] & FUTEX_CMD_MASK;
  uint32_t bits = call->a[5];
  if ((uintptr_t)word % sizeof *word) return -EINVAL;
  switch (command) {
  case FUTEX_WAIT:
    if (time && !os_valid_time(time)) return -EINVAL;
    return wait_on(call, word, os_after(time), FUTEX_BITSET_MATCH_ANY);
  case FUTEX_WAIT_BITSET: {
    if (!bits || (time && !os_valid_time(time))) return -EINVAL;
    clockid_t clock = call->a[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    return wait_on(call, word, time ? muzz_os_deadline(clock, time) : MUZZ_NEVER, bits);
  }
  case FUTEX_WAKE:
    return wake(word, call->a[2], FUTEX_BITSET_MATCH_ANY);
  case FUTEX_WAKE_BITSET:
    return bits ? wake(word, call->a[2], bits) : -EINVAL;
  case FUTEX_REQUEUE:
  case FUTEX_CMP_REQUEUE:
    return requeue(call, command == FUTEX_CMP_REQUEUE);
  case FUTEX_UNLOCK_PI:
    /* glibc tries this on a free word, to learn whether a mutex can inherit priority. */
    if (!*word) return -EPERM;
    __attribute__((fallthrough));
  default:
    os_uncontrolled(call);
  }
}

const struct rule os_futex_rules[] = {RULE(futex, futex, 0), {0}};
