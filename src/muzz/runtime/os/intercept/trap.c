/* The real signal handlers: for trapped system calls, for faults, and for Python's call to stop.
 *
 * A handler may switch fibers or never return, so none of them changes the kernel's signal mask. */
#include "libraries/libraries.h"
#include "os/layer.h"
#include "scheduler/stacks.h"

#include <linux/audit.h>
#include <sys/prctl.h>

#define SA_RESTORER 0x04000000
#define CODE_DISPATCHED 2
/* Room for the largest signal frame, and for describing a crash. */
#define FAULT_STACK_BYTES (128UL << 10)
#define FAULT_STACKS (MUZZ_MAX_LIVE_THREADS + 1)

/* From instrument/untrapped.ld. */
extern const char __muzz_text_start[], __muzz_text_end[];

volatile char os_selector;
static char *fault_stacks;
static bool *fault_stack_taken;

void os_set_action(int signal, const struct action *action) {
  struct action real = *action;
  real.flags |= SA_RESTORER;
  real.restorer = muzz_return_from_signal;
  muzz_syscall(SYS_rt_sigaction, signal, &real, 0, 8);
}

static void handle(int signal, void *handler, unsigned long flags) {
  os_set_action(signal,
                &(struct action){.handler = handler, .flags = SA_SIGINFO | SA_NODEFER | flags});
}

/* Signals arrive on the stack for faults, so they take none of a small stack of the target's. But
 * all fibers share it, so a handler that may switch threads has to move its frame away first. */
static void move_and_handle(siginfo_t *info, ucontext_t *context,
                            void (*handler)(int, siginfo_t *, ucontext_t *)) {
  const stack_t *stack = &context->uc_stack;
  bool entered = (uintptr_t)context - (uintptr_t)stack->ss_sp < stack->ss_size &&
                 MUZZ_SP(context) - (uintptr_t)stack->ss_sp >= stack->ss_size;
  if (entered && !muzz_os_forked)
    muzz_move_signal_frame(info, context, muzz_find_room(MUZZ_SP(context)), handler);
  handler(info->si_signo, info, context);
}

static void handle_fault(int signal, siginfo_t *info, ucontext_t *context) {
  uintptr_t sp = MUZZ_SP(context);
  os_handle_fault(info, context);
  muzz_leave_room((uintptr_t)context, sp);
}

/* Whether a fatal signal is one that a child should simply die of. */
static bool is_not_our_concern(int signal, const siginfo_t *info) {
  long self = muzz_syscall(SYS_getpid);
  /* A child that another process has killed, or that has lost its reader, has not failed. */
  if (muzz_os_forked) return signal == SIGPIPE || (info->si_code <= 0 && info->si_pid != self);
  /* Without traps we learn of a fork only afterwards, and of a vfork never. */
  return !muzz_starting && self != muzz_shared->control.worker;
}

static void handle_spin(int signal, siginfo_t *info, ucontext_t *context) {
  (void)signal, (void)info;
  int error = errno;
  muzz_leave_spin();
  errno = error;
  muzz_leave_room((uintptr_t)context, MUZZ_SP(context));
}

static void on_fault(int signal, siginfo_t *info, void *context) {
  enum muzz_probe probe = signal == SIGTRAP ? muzz_probe(info, context) : MUZZ_NOT_PROBING;
  if (probe == MUZZ_SPINNING) move_and_handle(info, context, handle_spin);
  if (probe != MUZZ_NOT_PROBING) return;
  if (is_not_our_concern(signal, info)) {
    os_set_action(signal, &(struct action){.handler = SIG_DFL});
    muzz_syscall(SYS_tkill, muzz_syscall(SYS_gettid), signal);
    return;
  }
  os_check_fatal(signal, info, context);
  move_and_handle(info, context, handle_fault);
}

static void handle_trap(int signal, siginfo_t *info, ucontext_t *context) {
  struct call call = {info->si_syscall, MUZZ_CALL_ARGUMENTS(context), context};
  /* A 32-bit call has other numbers, and would be mistaken for another. */
  MUZZ_CALL_RESULT(context) = info->si_arch == MUZZ_AUDIT_ARCH ? os_emulate(&call) : -ENOSYS;
  if (muzz_os_forked) return;
  muzz_leave_room((uintptr_t)context, MUZZ_SP(context));
  muzz_resume_after_trap(context);
}

static void on_trap(int signal, siginfo_t *info, ucontext_t *context) {
  if (info->si_code != CODE_DISPATCHED) return on_fault(signal, info, context);
  move_and_handle(info, context, handle_trap);
}

static void on_stop(int signal, siginfo_t *info, ucontext_t *context) {
  (void)signal;
  uint32_t stop_reason = muzz_shared->control.stop_reason;
  if (muzz_os_forked) return;
  /* Our own timer may ring between two runs, or while this one is ending already. */
  bool is_running = os_in_charge() && !muzz_starting;
  if (!stop_reason || info->si_code == SI_TIMER) return muzz_look_for_spin(context, is_running);
  /* This handler will not return, so it drops what has queued up and unblocks its signal itself. */
  const uint64_t stop = OS_BIT(MUZZ_STOP_SIGNAL);
  while (muzz_syscall(SYS_rt_sigtimedwait, &stop, 0, &(struct timespec){0}, 8) > 0) continue;
  muzz_syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &stop, 0, 8);
  muzz_end_run(stop_reason, 0, NULL);
}

static void on_huge_file(void) { os_limit("it wrote a file of more than 256 MB"); }

static void take_fault_stack(void) {
  stack_t stack = {0};
  muzz_syscall(SYS_sigaltstack, 0, &stack);
  /* AddressSanitizer gives each thread one, and unmaps whichever is there at the thread's end. */
  if (!(stack.ss_flags & SS_DISABLE)) return;
  for (size_t slot = 0; slot < FAULT_STACKS; slot++) {
    if (__atomic_test_and_set(&fault_stack_taken[slot], __ATOMIC_ACQUIRE)) continue;
    stack = (stack_t){fault_stacks + slot * FAULT_STACK_BYTES, 0, FAULT_STACK_BYTES};
    muzz_syscall(SYS_sigaltstack, &stack, 0);
    return;
  }
}

static void return_fault_stack(void) {
  stack_t stack = {0};
  muzz_syscall(SYS_sigaltstack, 0, &stack);
  size_t slot = ((uintptr_t)stack.ss_sp - (uintptr_t)fault_stacks) / FAULT_STACK_BYTES;
  if (slot >= FAULT_STACKS) return;
  if (muzz_syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, 0) == 0)
    __atomic_clear(&fault_stack_taken[slot], __ATOMIC_RELEASE);
}

bool os_catch_fault(int signal) {
  const uint64_t faults = OS_BIT(SIGSEGV) | OS_BIT(SIGBUS) | OS_BIT(SIGILL) | OS_BIT(SIGFPE) |
                          OS_BIT(SIGTRAP) | OS_BIT(SIGABRT);
  if (faults & OS_BIT(signal)) handle(signal, on_fault, SA_ONSTACK);
  return faults & OS_BIT(signal);
}

void os_install_handlers(void) {
  bool real = muzz_shared->setup.threading == MUZZ_THREADING_REAL;
  fault_stacks = muzz_lasting((real ? FAULT_STACKS : 1) * FAULT_STACK_BYTES);
  fault_stack_taken = muzz_lasting(FAULT_STACKS);
  take_fault_stack();
  muzz_prepare_spins();

  for (int signal = 1; signal < SIGSYS; signal++) os_catch_fault(signal);
  handle(SIGSYS, on_trap, SA_ONSTACK);
  handle(SIGXFSZ, on_huge_file, SA_ONSTACK);
  /* These queue up while we wait for a processor. If they could nest, they would fill the stack. */
  os_set_action(MUZZ_STOP_SIGNAL, &(struct action){.handler = (void *)on_stop,
                                                   .flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART});
  /* Under our scheduler the target's SIGPIPE is virtual, like its other signals. */
  if (muzz_shared->setup.threading == MUZZ_THREADING_KERNEL)
    handle(SIGPIPE, on_fault, SA_ONSTACK);
  else
    os_set_action(SIGPIPE, &(struct action){.handler = SIG_IGN});
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, 0, 8);
}

void muzz_os_enter_thread(void) {
  if (muzz_shared->setup.threading == MUZZ_THREADING_KERNEL) return;
  /* In a child, the stack for signals is the target's own, and may be too small for us. */
  if (muzz_os_forked)
    handle(SIGSYS, on_trap, 0);
  else
    take_fault_stack();
  if (muzz_syscall(SYS_prctl, OS_SET_DISPATCH, 1, __muzz_text_start,
                   __muzz_text_end - __muzz_text_start, &os_selector) < 0)
    muzz_end_run(MUZZ_OUTCOME_UNCONTROLLED, 0,
                 "this kernel cannot trap system calls (that takes Linux 5.11 or later)");
}

void os_spare_stack(void) {
  muzz_fill(os_needs_no_trap, false, sizeof os_needs_no_trap);
  handle(SIGSYS, on_trap, SA_ONSTACK);
}

long os_clone_thread(const struct call *call) {
  return muzz_clone_from_trap(call->a, call->context, muzz_os_enter_thread);
}

void muzz_os_leave_thread(void) {
  muzz_syscall(SYS_prctl, OS_SET_DISPATCH, 0);
  return_fault_stack();
}

bool muzz_os_trap(bool on) {
  bool was = os_selector;
  if (was != on) os_selector = on;
  return was;
}
