/* fork, exec, wait and exit.
 *
 * A child runs under the kernel's scheduler. Until it calls exec it is still trapped, for the sake
 * of its paths and sockets; from then on only the namespaces confine it. */
#include "explore/explore.h"
#include "os/confinement.h"
#include "os/files/paths.h"
#include "os/network/network.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* What a child adds to a run's cost, in about nanoseconds. Its own work is not counted. */
enum { CHILD_COST = 2000000 };

bool muzz_os_forked;
/* In a child that believes that it shares its parent's memory: where the parent's stack is. */
static char *parents_stack;

void __sanitizer_set_report_fd(void *descriptor) __attribute__((weak));

/* A sanitizer that finds itself in a new process would write its reports to a file of its own. We
 * want only AddressSanitizer's, as a race between a child's threads could not be replayed. */
static void redirect_reports(void) {
  if (!__sanitizer_set_report_fd) return;
#ifdef MUZZ_TSAN
  long null = muzz_open("/dev/null", O_WRONLY);
  muzz_syscall(SYS_dup3, null, MUZZ_REPORT_FD, O_CLOEXEC);
  muzz_syscall(SYS_close, null);
#endif
  __sanitizer_set_report_fd((void *)(long)(muzz_shared->setup.direct ? 2 : MUZZ_REPORT_FD));
}

/* Whatever a child does, Python must hear only from its parent. The child still reads `setup`, so
 * the page in which that ends is copied, and the pages before it stay. */
static __attribute__((noinline)) void leave_shared_block(void) {
  char copy[MUZZ_PAGE];
  size_t kept = sizeof muzz_shared->setup & ~(MUZZ_PAGE - 1);
  char *start = (char *)muzz_shared + kept;
  muzz_copy(copy, start, sizeof copy);
  muzz_syscall(SYS_mmap, start, sizeof *muzz_shared - kept, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1);
  muzz_copy(start, copy, sizeof copy);
}

void os_become_child(void) {
  redirect_reports();
  if (muzz_os_forked) return;
  muzz_os_forked = true;
  muzz_scheduling = false;
  if (!(muzz_run->flags & MUZZ_RUN_RECORD) && !muzz_starting) os_silence();
  leave_shared_block();
  for (int fd = MUZZ_FIRST_FD; fd <= MUZZ_LAST_FD; fd++)
    if (fd != MUZZ_REPORT_FD) muzz_syscall(SYS_close, fd);
  muzz_os_drop_kept();
}

/* Takes the parent's real signal mask, and returns the child's. */
static uint64_t start_child(uint64_t mask) {
  bool is_first_generation = !muzz_os_forked;
  os_become_child();
  if (is_first_generation) {
    mask = muzz_current->signal_mask & ~OS_BIT(SIGSYS);
    for (int signal = 1; signal <= 64; signal++) os_apply_action(signal);
  }
  muzz_os_enter_thread();
  return mask;
}

static long fork_with(long flags, long parent_id, long child_id, ucontext_t *context) {
  muzz_end_prologue();
  os_need_real_files();
  if (__atomic_add_fetch(&os_ledger->forks, 1, __ATOMIC_RELAXED) > OS_MAX_FORKS)
    os_limit("it started more than 256 processes");
  if (!muzz_os_forked) {
    os_expect_children();
    muzz_result->cost += CHILD_COST;
  }
  /* A signal for the child must wait until the child has the target's handlers in place of ours. */
  uint64_t mask = 0;
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, &mask, sizeof mask);
  long child = muzz_syscall(SYS_clone, flags, 0, parent_id, child_id);
  if (!child)
    mask = start_child(mask);
  else if (child > 0 && !muzz_os_forked)
    os_note_child(child);
  if (context) *(uint64_t *)&context->uc_sigmask = mask;
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
  return child;
}

/* A child that shared our memory would share this layer's too, so it gets a copy. It reports to
 * its parent through the top of the parent's stack, as posix_spawn does, so that is copied back. */
static void return_stack(void) {
  size_t first = OS_MIN(MUZZ_PAGE - (uintptr_t)parents_stack % MUZZ_PAGE, sizeof os_ledger->stack);
  struct iovec to = {os_ledger->stack, sizeof os_ledger->stack};
  struct iovec from[] = {{parents_stack, first}, {parents_stack + first, to.iov_len - first}};
  os_ledger->stack_size =
      muzz_syscall(SYS_process_vm_readv, muzz_syscall(SYS_getpid), &to, 1, from, 2, 0);
}

static long clone_process(struct call *call) {
  long flags = call->a[0], stack = call->a[1];
  bool borrows = flags & CLONE_VFORK;
  /* A thread that libc starts for itself, or one that the target makes by hand. */
  if (flags & (CLONE_FILES | CLONE_FS | CLONE_SIGHAND) || (flags & CLONE_VM && !borrows)) {
    return muzz_os_forked && call->a[1] ? os_clone_thread(call) : os_uncontrolled(call);
  }
  if (!muzz_os_forked) os_point(call, -1);
  os_ledger->stack_size = 0;
  long child = fork_with(flags & ~CLONE_VM, call->a[2], call->a[3], call->context);
  if (!call->context) return child;
  if (!child) {
    parents_stack = borrows ? (char *)MUZZ_SP(call->context) : NULL;
    if (stack) MUZZ_SP(call->context) = stack;
    if (stack) os_spare_stack();
  } else if (borrows && os_ledger->stack_size > 0) {
    muzz_copy((void *)MUZZ_SP(call->context), os_ledger->stack, os_ledger->stack_size);
  }
  return child;
}

static long become(struct call *call) {
  os_limit_tasks(OS_MAX_FORKS);
  os_give_sockets_away();
  return os_pass(call);
}

static long find_program(struct call *call, struct place *place) {
  bool relative = call->number == SYS_execveat;
  const char *path = (char *)call->a[relative];
  if (relative && !*path) return 0;
  long result = os_resolve(place, relative ? call->a[0] : AT_FDCWD, path, true);
  if (result) return result;
  /* A script sees the name by which it was called, but only we know where /proc/self/exe leads. */
  if (os_within(path, "/proc")) call->a[relative] = (long)os_real_path(place);
  return muzz_syscall(SYS_faccessat, AT_FDCWD, os_real_path(place), X_OK);
}

/* The worker has to outlive the run, so a child becomes the new program, and we wait for it. */
static long execute(struct call *call) {
  muzz_end_prologue();
  os_need_real_files();
  os_point(call, -1);
  struct place place;
  long result = find_program(call, &place);
  if (result) return result;
  os_need_isolation(os_name(call));
  if (muzz_os_forked) return become(call);
  os_ledger->exec_error = 0;
  long child = fork_with(CLONE_VFORK | SIGCHLD, 0, 0, NULL);
  if (child < 0) return child;
  if (!child) {
    os_ledger->exec_error = become(call);
    muzz_syscall(SYS_exit_group, 127);
  }
  for (uint32_t fd = 3; fd < os.descriptor_end && !os_ledger->exec_error; fd++)
    muzz_syscall(SYS_close, fd);
  int status = 0;
  while (muzz_syscall(SYS_wait4, child, &status, 0, 0) == -EINTR) continue;
  if (os_ledger->exec_error) return os_ledger->exec_error;
  muzz_end_run(MUZZ_OUTCOME_OK, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
               NULL);
}

static long wait_for_child(struct call *call) {
  bool by_id = call->number == SYS_waitid;
  long *options = &call->a[by_id ? 3 : 2], *which = &call->a[by_id];
  bool blocks = !(*options & WNOHANG);
  siginfo_t unwanted;
  if (by_id && !call->a[2]) call->a[2] = (long)&unwanted;
  /* Children only seem to have process groups of their own. */
  bool any = !by_id && (int)*which <= 0;
  *options |= WNOHANG;
  muzz_point(MUZZ_OP_CHILD_WAIT, NULL);
  if (!(os.touched & OS_TOUCHED_CHILDREN)) return -ECHILD;
  for (;;) {
    os_settle();
    /* The kernel would prefer the children of this kernel thread, which fibers share. */
    if (any) *which = os_oldest_ended_child();
    long result = os_pass(call);
    if (result || (by_id && ((siginfo_t *)call->a[2])->si_pid)) {
      muzz_progress();
      return result;
    }
    if (!blocks)
      muzz_observe(os_ledger, 0);
    else
      result = os_wait(call, MUZZ_OP_CHILD_WAIT, NULL, MUZZ_NEVER, true);
    if (!blocks || result) return result;
  }
}

static long leave(struct call *call) {
  if (muzz_os_forked) {
    if (parents_stack) return_stack();
    return os_pass(call);
  }
  muzz_os_check_fault();
  MUZZ_EXPLORE(exit());
  muzz_point(MUZZ_OP_EXIT, NULL);
  muzz_end_run(MUZZ_OUTCOME_OK, call->a[0] & 255, NULL);
}

static long leave_thread(struct call *call) {
  return muzz_os_forked || muzz_live_count == 1 ? leave(call) : os_uncontrolled(call);
}

const struct rule os_process_rules[] = {
    RULE(clone, clone_process, OS_CHILD), RULE(execve, execute, OS_CHILD),
    RULE(execveat, execute, OS_CHILD),    RULE(wait4, wait_for_child, 0),
    RULE(waitid, wait_for_child, 0),      RULE(exit_group, leave, OS_CHILD),
    RULE(exit, leave_thread, OS_CHILD),   {0},
};
