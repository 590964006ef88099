/* How a child process waits for descriptors when some of them may be our TCP or UDP sockets. The
 * kernel cannot wake it for those, so it sleeps in short spells and looks again. */
#include "os/network/network.h"
#include "os/processes/descendants.h"

/* A change to one of our sockets ends a spell at once. Anything else is noticed this late. */
#define SPELL_NS (OS_SECOND / 1000)

/* What the pending signals outside `mask` will do to the wait: -EINTR, 0 to restart it, or 1 if
 * there are none. */
static long effect_of_signals(uint64_t mask, bool restartable) {
  uint64_t pending = 0;
  muzz_syscall(SYS_rt_sigpending, &pending, sizeof pending);
  pending &= ~mask;
  for (uint64_t left = pending; left; left &= left - 1) {
    const struct action *action = &os_actions[__builtin_ctzl(left) + 1];
    bool handled = action->handler != SIG_DFL && action->handler != SIG_IGN;
    if (handled && !(restartable && action->flags & SA_RESTART)) return -EINTR;
  }
  return !pending;
}

long os_wait_in_child(struct pollfd *set, uint32_t count, int64_t deadline, bool restartable,
                      const uint64_t *wanted_mask) {
  int64_t began = os_real_clock(CLOCK_MONOTONIC);
  /* Signals stay blocked meanwhile, or one that came between two spells would go unnoticed. */
  uint64_t old_mask = 0;
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, &old_mask, 8);
  uint64_t mask = wanted_mask ? *wanted_mask & ~OS_BIT(SIGSYS) : old_mask;
  long result;
  do {
    uint32_t changes = os_network_changes();
    os_recheck();
    int64_t left = deadline - muzz_now - (os_real_clock(CLOCK_MONOTONIC) - began);
    result = os_any_ready(set, count) ? 0
             : left <= 0              ? -ETIMEDOUT
                                      : effect_of_signals(mask, restartable);
    if (result > 0) os_await_network(changes, OS_MIN(left, SPELL_NS));
  } while (result > 0);
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, 8);
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &old_mask, 0, 8);
  return result;
}
