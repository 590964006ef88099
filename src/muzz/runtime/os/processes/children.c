/* Keeping track of the target's child processes, which the kernel schedules.
 *
 * Before the target looks at anything that a child could change, the children run until each has
 * ended or waits. That makes most runs with children repeat. */
#include "deaths.h"
#include "descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>

/* Between two looks at the children. The kernel's timer slack makes a shorter sleep no shorter. */
#define PAUSE_NS 50000
/* Children that keep starting new ones never come to rest, so the wait for that has a limit. */
#define SETTLING_NS (OS_SECOND / 2)

static struct child {
  int pid;
  bool reported; /* the target has been sent SIGCHLD for its end */
} children[OS_MAX_FORKS];
static uint32_t child_count;

static int64_t real_time(void) { return os_real_clock(CLOCK_MONOTONIC); }

static bool has_children(void) {
  return muzz_syscall(SYS_waitid, P_ALL, 0, &(siginfo_t){0},
                      WEXITED | WNOHANG | WNOWAIT | __WALL) != -ECHILD;
}

static void pause_briefly(int64_t nanoseconds) {
  struct timespec span = os_timespec(nanoseconds);
  muzz_syscall(SYS_nanosleep, &span, 0);
}

/* Waits until no child is busy. One can wake another that we have already looked at, so two looks
 * in a row have to agree. */
enum activity os_let_children_run(void) {
  int64_t end = real_time() + SETTLING_NS;
  for (enum activity before = BUSY; has_children();) {
    enum activity activity = os_visit_descendants(os_ledger->worker, 0);
    if ((activity != BUSY && activity == before) || real_time() > end) return activity;
    if (activity == BUSY) pause_briefly(PAUSE_NS);
    before = activity;
  }
  return GONE;
}

static void report_ends(void) {
  const struct action *action = &os_actions[SIGCHLD];
  long keep = action->handler == SIG_IGN || action->flags & SA_NOCLDWAIT ? 0 : WNOWAIT;
  for (uint32_t i = 0; i < child_count; i++) {
    siginfo_t info;
    info.si_pid = 0;
    if (children[i].reported) continue;
    long result = muzz_syscall(SYS_waitid, P_PID, children[i].pid, &info, WEXITED | WNOHANG | keep);
    if (!result && !info.si_pid) continue;
    children[i].reported = true;
    if (!result) os_post(NULL, &info);
    muzz_wake_all(MUZZ_OP_CHILD_WAIT, NULL);
  }
}

static enum activity settle(void) {
  enum activity activity = os_let_children_run();
  /* After a crash the parent goes on, since how it ends tells whether it planned that. */
  const struct muzz_death *death = os_first_death();
  if (death && death->outcome > MUZZ_OUTCOME_MEMORY) muzz_end_run(death->outcome, 0, NULL);
  if (os_ledger->forks > OS_MAX_FORKS) os_limit("it started more than 256 processes");
  report_ends();
  os_follow_copies();
  /* A thread may be waiting for an orphan, whose end report_ends does not see. */
  if (activity == GONE) muzz_wake_all(MUZZ_OP_CHILD_WAIT, NULL);
  uint64_t signals = __atomic_exchange_n(&os_ledger->signals, 0, __ATOMIC_RELAXED);
  for (; signals; signals &= signals - 1)
    os_post(NULL, &(siginfo_t){.si_signo = __builtin_ctzl(signals) + 1, .si_code = SI_USER});
  os_recheck();
  return activity;
}

void os_settle(void) { settle(); }

static int64_t next_deadline(bool *any_runnable) {
  int64_t deadline = muzz_os_alarm;
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (muzz_live[i]->state == MUZZ_WAITING)
      deadline = OS_MIN(deadline, muzz_live[i]->deadline);
    else
      *any_runnable = true;
  return deadline;
}

/* While a child can act, virtual time passes no faster than real time. */
static bool await_children(void) {
  bool spinning = false, woken = false;
  int64_t deadline = next_deadline(&spinning), began = real_time();
  for (;;) {
    enum activity activity = settle();
    if (spinning) return activity > STUCK;
    next_deadline(&woken);
    int64_t waited = real_time() - began;
    if (woken || activity <= STUCK || waited >= deadline - muzz_now) return woken;
    pause_briefly(OS_MIN(PAUSE_NS + waited / 8, deadline - muzz_now - waited));
  }
}

bool muzz_os_idle(void) { return os.touched & OS_TOUCHED_CHILDREN && await_children(); }

static void on_signal(int signal) {
  __atomic_or_fetch(&os_ledger->signals, OS_BIT(signal), __ATOMIC_RELAXED);
}

void os_expect_children(void) {
  if (os.touched & OS_TOUCHED_CHILDREN) return;
  os.touched |= OS_TOUCHED_CHILDREN;
  /* The reset finds written pages by their not being shared, which a fork spoils. */
  muzz_taint();
  os_deliver_input_for_children();
  os_ledger->worker = muzz_syscall(SYS_getpid);
  muzz_syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  /* A program that a child has become sends real signals to its parent. */
  static const int usual[] = {SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM};
  for (size_t i = 0; i < MUZZ_COUNT(usual); i++)
    os_set_action(usual[i], &(struct action){.handler = on_signal, .flags = SA_RESTART});
}

void os_note_child(int pid) { children[child_count++] = (struct child){pid, false}; }

int os_oldest_ended_child(void) {
  for (uint32_t i = 0; i < child_count; i++) {
    siginfo_t info;
    info.si_pid = 0;
    muzz_syscall(SYS_waitid, P_PID, children[i].pid, &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid) return info.si_pid;
  }
  return -1;
}

/* The target can signal its own family, and nobody else. */
long os_kill_other(long pid, int signal) {
  if (signal < 0 || signal > 64) return -EINVAL;
  if (!muzz_os_forked && !(os.touched & OS_TOUCHED_CHILDREN)) return -ESRCH;
  if (pid == OS_PID) {
    if (signal) on_signal(signal);
    return 0;
  }
  if (!muzz_os_forked) os_settle();
  bool to_group = pid <= 0;
  pid = pid == 0 || pid == -1 ? muzz_syscall(SYS_getpid) : to_group ? -pid : pid;
  if (to_group && pid == os_ledger->worker) return os_visit_descendants(pid, signal) ? 0 : -ESRCH;
  if (!os_descends_from(pid, os_ledger->worker)) return -ESRCH;
  if (to_group) os_visit_descendants(pid, signal);
  return muzz_syscall(SYS_kill, pid, signal);
}

void os_end_children(void) {
  while (has_children()) {
    os_visit_descendants(muzz_syscall(SYS_getpid), SIGKILL);
    bool reaped = false;
    while (muzz_syscall(SYS_wait4, -1, 0, WNOHANG | __WALL, 0) > 0) reaped = true;
    if (reaped) continue;
    pause_briefly(PAUSE_NS);
    if (!os_visit_descendants(muzz_syscall(SYS_getpid), SIGKILL) &&
        muzz_syscall(SYS_wait4, -1, 0, WNOHANG | __WALL, 0) <= 0)
      break;
  }
  os_ledger->forks = os_ledger->signals = 0;
  os_forget_death();
}
