/* The system calls that send, mask and wait for signals. */
#include "os/layer.h"

#include <sys/eventfd.h>
#include <sys/signalfd.h>

static uint64_t *descriptor_sets; /* by channel: what each signalfd listens for */

static long set_action(struct call *call) {
  int signal = call->a[0];
  const struct action *wanted = (struct action *)call->a[1];
  if (signal < 1 || signal > 64 || (wanted && (signal == SIGKILL || signal == SIGSTOP)))
    return -EINVAL;
  struct action old = os_actions[signal];
  if (wanted) os_actions[signal] = *wanted;
  if (call->a[2]) *(struct action *)call->a[2] = old;
  if (!wanted) return 0;
  if (muzz_os_forked) {
    os_apply_action(signal);
  } else {
    muzz_release(&os_actions[signal]);
    os_discard(signal);
  }
  return 0;
}

void os_apply_action(int signal) {
  struct action action = os_actions[signal];
  if (action.handler == SIG_DFL && os_catch_fault(signal)) return;
  action.mask &= ~OS_BIT(SIGSYS);
  if (signal != SIGSYS) os_set_action(signal, &action);
}

static long change_mask(struct call *call) {
  /* A child's mask is real, and the return from its trap installs the one in the context. */
  uint64_t *mask =
      muzz_os_forked ? (uint64_t *)&call->context->uc_sigmask : &muzz_current->signal_mask;
  uint64_t old = *mask, wanted = old;
  if (call->a[1]) {
    uint64_t set = *(uint64_t *)call->a[1];
    int how = call->a[0];
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    wanted = how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
  }
  if (call->a[2]) *(uint64_t *)call->a[2] = old;
  if (muzz_os_forked)
    *mask = wanted & ~OS_BIT(SIGSYS);
  else
    os_set_mask(wanted);
  return 0;
}

static long list_pending(struct call *call) {
  muzz_point(MUZZ_OP_SIGNAL_WAIT, os_actions);
  uint64_t set = os_pending(false) & muzz_current->signal_mask;
  *(uint64_t *)call->a[0] = set;
  muzz_observe(os_actions, set);
  return 0;
}

static long set_stack(struct call *call) {
  /* The kernel's own MINSIGSTKSZ and SS_AUTODISARM, which libc's headers hide. */
  const size_t smallest = 2048;
  const int disarms = INT32_MIN;
  stack_t *kept = &os_thread()->signal_stack, old = *kept;
  old.ss_flags = !kept->ss_size ? SS_DISABLE : os_on_signal_stack() ? SS_ONSTACK : 0;
  const stack_t *wanted = (stack_t *)call->a[0];
  if (wanted) {
    unsigned mode = wanted->ss_flags & ~disarms;
    if (old.ss_flags == SS_ONSTACK) return -EPERM;
    if (mode > SS_DISABLE) return -EINVAL;
    if (mode != SS_DISABLE && wanted->ss_size < smallest) return -ENOMEM;
    *kept = mode == SS_DISABLE ? (stack_t){0} : *wanted;
  }
  if (call->a[1]) *(stack_t *)call->a[1] = old;
  return 0;
}

struct muzz_thread *os_find_thread(long id) {
  for (uint32_t i = 0; i < muzz_live_count; i++)
    if (OS_PID + muzz_live[i]->number == (uint32_t)id) return muzz_live[i];
  return NULL;
}

long os_signal(long id, int signal, int code, union sigval value) {
  if (signal < 0 || signal > 64) return -EINVAL;
  /* abort() and raise() concern no other thread. */
  if (!id || os_find_thread(id) != muzz_current) muzz_point(MUZZ_OP_KILL, os_actions);
  struct muzz_thread *thread = id ? os_find_thread(id) : NULL;
  if (id && !thread) return -ESRCH;
  if (!signal) return 0;
  siginfo_t info;
  muzz_fill(&info, 0, sizeof info);
  info.si_signo = signal;
  info.si_code = code;
  info.si_pid = OS_PID;
  info.si_uid = muzz_syscall(SYS_getuid);
  info.si_value = value;
  os_post(thread, &info);
  if (muzz_current->attention) muzz_os_attend();
  return 0;
}

static long kill_process(struct call *call) {
  int pid = call->a[0], signal = call->a[1];
  if (muzz_os_forked || (pid != OS_PID && pid != -OS_PID && pid != 0))
    return os_kill_other(pid, signal);
  if (pid != OS_PID) os_kill_other(0, signal);
  return os_signal(0, signal, SI_USER, (union sigval){0});
}

static long kill_thread(struct call *call) {
  const long *a = call->a + (call->number == SYS_tgkill);
  if (muzz_os_forked) return muzz_syscall(SYS_tgkill, muzz_syscall(SYS_getpid), a[0], a[1]);
  return (int)a[0] > 0 ? os_signal(a[0], a[1], SI_TKILL, (union sigval){0}) : -EINVAL;
}

static long queue_signal(struct call *call) {
  bool to_thread = call->number == SYS_rt_tgsigqueueinfo;
  const long *a = call->a + to_thread;
  const siginfo_t *info = (siginfo_t *)a[2];
  if ((int)call->a[0] != OS_PID) return os_kill_other((int)call->a[0], a[1]);
  return os_signal(to_thread ? a[0] : 0, a[1], info->si_code, info->si_value);
}

static long suspend(struct call *call) {
  if (muzz_os_forked)
    return muzz_syscall(SYS_rt_sigsuspend, &(uint64_t){*(uint64_t *)call->a[0] & ~OS_BIT(SIGSYS)},
                        8);
  muzz_point(MUZZ_OP_SIGNAL_WAIT, os_actions);
  uint64_t mask = muzz_current->signal_mask;
  bool handled = os_wait_with_mask((uint64_t *)call->a[0], &mask);
  while (!handled) handled = os_wait(call, MUZZ_OP_SIGNAL_WAIT, os_actions, MUZZ_NEVER, false);
  os_set_mask(mask);
  return -EINTR;
}

static long await_signal(struct call *call, uint64_t set, siginfo_t *info, int64_t deadline,
                         bool restartable) {
  set &= ~OS_BIT(SIGKILL);
  for (;;) {
    if (os_take(set, info)) return info->si_signo;
    if (deadline <= muzz_now) {
      muzz_observe(os_actions, 0);
      return -EAGAIN;
    }
    os_thread()->awaited = set;
    long result = os_wait(call, MUZZ_OP_SIGNAL_WAIT, os_actions, deadline, restartable);
    os_thread()->awaited = 0;
    if (result == -ETIMEDOUT)
      deadline = 0;
    else if (result)
      return os_take(set, info) ? info->si_signo : result;
  }
}

static long take_signal(struct call *call) {
  const struct timespec *span = (struct timespec *)call->a[2];
  if (span && !os_valid_time(span)) return -EINVAL;
  muzz_point(MUZZ_OP_SIGNAL_WAIT, os_actions);
  siginfo_t unwanted, *info = call->a[1] ? (siginfo_t *)call->a[1] : &unwanted;
  return await_signal(call, *(uint64_t *)call->a[0], info, os_after(span), false);
}

/* A signalfd is an eventfd that we keep readable while one of its signals is pending. */
static long open_signals(struct call *call) {
  long fd = (int)call->a[0], flags = call->a[3];
  if (fd == -1)
    fd = os_opened(muzz_syscall(SYS_eventfd2, 0, flags), OS_SIGNALS, 0);
  else if (os_descriptor(fd)->kind != OS_SIGNALS)
    return -EINVAL;
  if (fd < 0) return fd;
  if (!descriptor_sets) descriptor_sets = muzz_allocate(MUZZ_FIRST_FD * sizeof *descriptor_sets);
  descriptor_sets[os_descriptor(fd)->channel] = *(uint64_t *)call->a[1];
  os_refresh_signal_descriptors();
  return fd;
}

void os_refresh_signal_descriptors(void) {
  if (!descriptor_sets) return;
  for (uint32_t fd = 0; fd < os.descriptor_end; fd++) {
    if (os.descriptors[fd].kind != OS_SIGNALS) continue;
    bool wanted = os_pending(true) & descriptor_sets[os.descriptors[fd].channel];
    if (wanted != os_ready(fd, POLLIN))
      muzz_syscall(wanted ? SYS_write : SYS_read, fd, &(uint64_t){1}, 8);
  }
  os_recheck();
}

long os_read_signals(struct call *call, void *buffer, size_t size) {
  int fd = call->a[0];
  uint64_t set = descriptor_sets[os_descriptor(fd)->channel];
  struct signalfd_siginfo *entry = buffer;
  if (size < sizeof *entry) return -EINVAL;
  siginfo_t info;
  long result = await_signal(call, set, &info, os_blocking(fd) ? MUZZ_NEVER : 0, true);
  if (result < 0) return result;
  size_t filled = 0;
  do {
    muzz_fill(entry, 0, sizeof *entry);
    entry->ssi_signo = info.si_signo;
    entry->ssi_code = info.si_code;
    entry->ssi_pid = info.si_pid;
    entry->ssi_uid = info.si_uid;
    entry->ssi_status = info.si_status;
    entry->ssi_int = info.si_value.sival_int;
    entry->ssi_ptr = (uintptr_t)info.si_value.sival_ptr;
    filled += sizeof *entry;
    entry++;
  } while (filled + sizeof *entry <= size && os_take(set, &info));
  return filled;
}

const struct rule os_signal_rules[] = {
    RULE(rt_sigaction, set_action, OS_CHILD),
    RULE(rt_sigprocmask, change_mask, OS_CHILD),
    RULE(rt_sigpending, list_pending, 0),
    RULE(sigaltstack, set_stack, 0),
    RULE(kill, kill_process, OS_CHILD),
    RULE(tkill, kill_thread, OS_CHILD),
    RULE(tgkill, kill_thread, OS_CHILD),
    RULE(rt_sigqueueinfo, queue_signal, 0),
    RULE(rt_tgsigqueueinfo, queue_signal, 0),
    RULE(rt_sigsuspend, suspend, OS_CHILD),
    RULE(rt_sigtimedwait, take_signal, 0),
    RULE(signalfd4, open_signals, 0),
    {0},
};
