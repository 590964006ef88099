/* Keeping track of the target's child processes, which the kernel schedules.
 *
 * Before the target looks at anything that a child could change, the children run until each has
 * ended or waits. That makes most runs with children repeat. They all stay in our process group,
 * and their orphans come to us, so a look through /proc finds them all. */
#include "paths.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#define PAUSE_NS 50000
/* A child that computes for longer than this is left to it. */
#define SETTLING_NS (20 * OS_SECOND / 1000)
#define MAX_GENERATIONS 1024

enum activity { GONE, STUCK /* on a pipe or on a child of its own */, ASLEEP, BUSY };

struct census {
  long ancestor, group;
  int signal; /* to send to each, or 0 */
  enum activity activity;
};

static int unreported[OS_MAX_FORKS]; /* children for whose end no SIGCHLD has been sent */
static uint32_t unreported_count;

static long read_about(long pid, const char *file, char *text, size_t room) {
  char path[48];
  long fd = muzz_syscall(SYS_open, os_spell(path, "/proc/", pid, file), O_RDONLY);
  long size = muzz_syscall(SYS_read, fd, text, room - 1);
  muzz_syscall(SYS_close, fd);
  text[size > 0 ? size : 0] = 0;
  return size;
}

/* Returns the process's parent, or 0 if it is gone. */
static long read_state(long pid, char *state) {
  char text[80];
  long size = read_about(pid, "/stat", text, sizeof text);
  while (size > 0 && text[size] != ')') size--;
  if (size <= 0) return 0;
  *state = text[size + 2];
  return os_number(&(const char *){text + size + 4}, 10);
}

static bool descends_from(long pid, long ancestor) {
  for (int i = 0; i < MAX_GENERATIONS && pid > 1; i++)
    if ((pid = read_state(pid, &(char){0})) == ancestor) return true;
  return false;
}

static bool is_stuck(long pid) {
  char text[32], path[64], folder[32];
  const char *field = text;
  /* Only the first thread shows here, and with others the folder has more links. */
  struct stat threads = {0};
  muzz_syscall(SYS_stat, os_spell(path, "/proc/", pid, "/task"), &threads);
  if (threads.st_nlink != 3) return false;
  read_about(pid, "/syscall", text, sizeof text);
  long number = os_number(&field, 10);
  if (number == SYS_wait4 || number == SYS_waitid) return true;
  if ((number != SYS_read && number != SYS_write) || !(field = os_skip(field, " 0x"))) return false;
  os_spell(path, os_spell(folder, "/proc/", pid, "/fd/"), os_number(&field, 16), "");
  char target[sizeof "pipe:"] = "";
  muzz_syscall(SYS_readlink, path, target, sizeof target - 1);
  return os_same(target, "pipe:");
}

static bool count_process(int folder, const struct entry *entry, void *argument) {
  (void)folder;
  struct census *census = argument;
  long pid = os_number(&(const char *){entry->name}, 10);
  if (pid <= 0 || muzz_syscall(SYS_getpgid, pid) != census->group) return true;
  char state = 'Z';
  long parent = read_state(pid, &state);
  if (state == 'Z' || state == 'X' || pid == census->ancestor) return true;
  if (parent != census->ancestor && !descends_from(parent, census->ancestor)) return true;
  if (census->signal) muzz_syscall(SYS_kill, pid, census->signal);
  enum activity activity = census->signal || state == 'R' || state == 'D' ? BUSY
                           : is_stuck(pid)                                ? STUCK
                                                                          : ASLEEP;
  if (activity > census->activity) census->activity = activity;
  return activity != BUSY || census->signal;
}

static enum activity take_census(long ancestor, int signal) {
  struct census census = {ancestor, muzz_syscall(SYS_getpgid, 0), signal, GONE};
  os_each_entry(AT_FDCWD, "/proc", count_process, &census);
  return census.activity;
}

static bool has_children(void) {
  return muzz_syscall(SYS_waitid, P_ALL, 0, &(siginfo_t){0},
                      WEXITED | WNOHANG | WNOWAIT | __WALL) != -ECHILD;
}

static int64_t real_time(void) {
  struct timespec now = {0};
  muzz_syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return os_nanoseconds(&now);
}

static void pause_briefly(int64_t nanoseconds) {
  struct timespec span = os_timespec(nanoseconds);
  muzz_syscall(SYS_nanosleep, &span, 0);
}

/* One process can wake another that we have already looked at, so it takes two calm looks. */
static enum activity let_children_run(void) {
  int64_t end = real_time() + SETTLING_NS;
  for (enum activity before = BUSY; has_children();) {
    enum activity activity = take_census(os_ledger->worker, 0);
    if ((activity != BUSY && activity == before) || real_time() > end) return activity;
    if (activity == BUSY) pause_briefly(PAUSE_NS);
    before = activity;
  }
  return GONE;
}

static void report_ends(void) {
  const struct action *action = &os_actions[SIGCHLD];
  long keep = action->handler == SIG_IGN || action->flags & SA_NOCLDWAIT ? 0 : WNOWAIT;
  for (uint32_t i = 0; i < unreported_count; i++) {
    siginfo_t info;
    info.si_pid = 0;
    if (!unreported[i]) continue;
    long result = muzz_syscall(SYS_waitid, P_PID, unreported[i], &info, WEXITED | WNOHANG | keep);
    if (!result && !info.si_pid) continue;
    unreported[i] = 0;
    if (!result) os_post(NULL, &info);
    muzz_wake_all(MUZZ_OP_CHILD_WAIT, NULL);
  }
}

static enum activity settle(void) {
  enum activity activity = let_children_run();
  if (os_ledger->forks > OS_MAX_FORKS) os_limit("it started more than 256 processes");
  report_ends();
  /* The rest are orphans, whose ends we do not announce. */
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

bool muzz_os_idle(bool timers) {
  if (os.touched & OS_TOUCHED_CHILDREN && await_children()) return true;
  const char *call = timers ? NULL : os_waiting_for_outside();
  if (call) muzz_end_run(MUZZ_OUTCOME_UNCONTROLLED, 0, call);
  return false;
}

static void on_signal(int signal) {
  __atomic_or_fetch(&os_ledger->signals, OS_BIT(signal), __ATOMIC_RELAXED);
}

void os_expect_children(void) {
  if (os.touched & OS_TOUCHED_CHILDREN) return;
  os.touched |= OS_TOUCHED_CHILDREN;
  /* Pages that we share with a child no longer look written. */
  muzz_taint();
  os_deliver_input();
  os_ledger->worker = muzz_syscall(SYS_getpid);
  muzz_syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  /* A program that a child has become sends real signals to its parent. */
  static const int usual[] = {SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM};
  for (size_t i = 0; i < MUZZ_COUNT(usual); i++)
    os_set_action(usual[i], &(struct action){.handler = on_signal, .flags = SA_RESTART});
}

void os_note_child(int pid) { unreported[unreported_count++] = pid; }

/* The target can signal its own family, and nobody else. */
long os_kill_other(long pid, int signal) {
  if (signal < 0 || signal > 64) return -EINVAL;
  if (!muzz_os_forked && !(os.touched & OS_TOUCHED_CHILDREN)) return -ESRCH;
  if (pid == OS_PID) {
    if (signal) on_signal(signal);
    return 0;
  }
  bool to_group = pid <= 0;
  pid = pid == 0 || pid == -1 ? muzz_syscall(SYS_getpid) : to_group ? -pid : pid;
  if (to_group && pid == os_ledger->worker) return take_census(pid, signal) ? 0 : -ESRCH;
  if (!descends_from(pid, os_ledger->worker)) return -ESRCH;
  if (to_group) take_census(pid, signal);
  return muzz_syscall(SYS_kill, pid, signal);
}

void os_end_children(void) {
  while (has_children()) {
    take_census(muzz_syscall(SYS_getpid), SIGKILL);
    bool reaped = false;
    while (muzz_syscall(SYS_wait4, -1, 0, WNOHANG | __WALL, 0) > 0) reaped = true;
    if (reaped) continue;
    /* What is left then has got out of our process group, and out of our sight. */
    pause_briefly(PAUSE_NS);
    if (!take_census(muzz_syscall(SYS_getpid), SIGKILL) &&
        muzz_syscall(SYS_wait4, -1, 0, WNOHANG | __WALL, 0) <= 0)
      break;
  }
  os_ledger->forks = os_ledger->signals = 0;
}
