/* The real signal handlers: for trapped system calls, for faults, and for Python's call to stop.
 *
 * A handler may switch fibers or never return, so none of them changes the kernel's signal mask. */
#include "os/layer.h"

#include <sys/prctl.h>

#define SA_RESTORER 0x04000000
#define CODE_DISPATCHED 2
#define SOFTWARE_BYTES 464 /* where the kernel describes the saved vector registers */
/* Room for the largest signal frame, for the unwinder, and for a handler of the target's own. */
#define FAULT_STACK_BYTES (128UL << 10)
#define FAULT_STACKS (MUZZ_MAX_LIVE_THREADS + 1)

extern const char __executable_start[], etext[];

volatile char os_selector;
static char *fault_stacks;
static bool *fault_stack_taken;

/* Handlers return here. The unwind table says where the kernel saved each register, as an offset
 * into the ucontext at the stack pointer, so that stack traces and cancellation pass through. */
__attribute__((visibility("hidden"))) void os_restore(void);
#define SLEB(offset) "(" #offset " & 0x7f) | 0x80, " #offset " >> 7"
#define SAVED(column, offset) ".cfi_escape 0x10, " #column ", 3, 0x77, " SLEB(offset) "\n"
/* clang-format off */
__asm__(".pushsection .text\n"
        ".cfi_startproc simple\n"
        ".cfi_signal_frame\n"
        ".cfi_escape 0x0f, 4, 0x77, " SLEB(160) ", 0x06\n"
        SAVED(8, 40) SAVED(9, 48) SAVED(10, 56) SAVED(11, 64) SAVED(12, 72) SAVED(13, 80)
        SAVED(14, 88) SAVED(15, 96) SAVED(5, 104) SAVED(4, 112) SAVED(6, 120) SAVED(3, 128)
        SAVED(1, 136) SAVED(0, 144) SAVED(2, 152) SAVED(7, 160) SAVED(16, 168)
        "nop\n"
        ".globl os_restore\n"
        ".hidden os_restore\n"
        ".type os_restore, @function\n"
        "os_restore:\n"
        "movq $15, %rax\n"
        "syscall\n"
        ".size os_restore, . - os_restore\n"
        ".cfi_endproc\n"
        ".popsection\n");
/* clang-format on */

void os_set_action(int signal, const struct action *action) {
  struct action real = *action;
  real.flags |= SA_RESTORER;
  real.restorer = os_restore;
  muzz_syscall(SYS_rt_sigaction, signal, &real, 0, 8);
}

static void handle(int signal, void *handler, unsigned long flags) {
  os_set_action(signal,
                &(struct action){.handler = handler, .flags = SA_SIGINFO | SA_NODEFER | flags});
}

static void on_fault(int signal, siginfo_t *info, void *context) {
  if (muzz_os_forked) {
    os_set_action(signal, &(struct action){.handler = SIG_DFL});
    muzz_syscall(SYS_tkill, muzz_syscall(SYS_gettid), signal);
    return;
  }
  os_fault(signal, info, context);
}

/* What sigreturn does, without entering the kernel: no trap changes the mask or the stack for
 * faults, and a system call may leave any value in rcx and r11. */
static void resume(const ucontext_t *context) {
  const struct _fpx_sw_bytes *extent =
      (const void *)((char *)context->uc_mcontext.fpregs + SOFTWARE_BYTES);
  if (extent->magic1 != FP_XSTATE_MAGIC1) return;
  __asm__ volatile("xrstor64 (%%rsi)\n"
                   "mov 0(%%rcx), %%r8; mov 8(%%rcx), %%r9; mov 16(%%rcx), %%r10\n"
                   "mov 32(%%rcx), %%r12; mov 40(%%rcx), %%r13; mov 48(%%rcx), %%r14\n"
                   "mov 56(%%rcx), %%r15; mov 64(%%rcx), %%rdi; mov 72(%%rcx), %%rsi\n"
                   "mov 80(%%rcx), %%rbp; mov 88(%%rcx), %%rbx; mov 96(%%rcx), %%rdx\n"
                   "mov 104(%%rcx), %%rax; mov 128(%%rcx), %%r11; mov 120(%%rcx), %%rsp\n"
                   "jmp *%%r11"
                   :
                   : "S"(context->uc_mcontext.fpregs), "c"(context->uc_mcontext.gregs),
                     "a"((uint32_t)extent->xstate_bv), "d"((uint32_t)(extent->xstate_bv >> 32))
                   : "memory");
}

static void on_trap(int signal, siginfo_t *info, void *context) {
  if (info->si_code != CODE_DISPATCHED) return on_fault(signal, info, context);
  greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
  struct call call = {info->si_syscall,
                      {saved[REG_RDI], saved[REG_RSI], saved[REG_RDX], saved[REG_R10],
                       saved[REG_R8], saved[REG_R9]},
                      context};
  saved[REG_RAX] = os_emulate(&call);
  if (!muzz_os_forked) resume(context);
}

static void on_stop(void) {
  uint32_t stop_reason = muzz_shared->control.stop_reason;
  if (stop_reason && !muzz_os_forked) muzz_end_run(stop_reason, 0, NULL);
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

void os_install_handlers(void) {
  bool real = muzz_shared->setup.threading == MUZZ_THREADING_REAL;
  fault_stacks = muzz_lasting((real ? FAULT_STACKS : 1) * FAULT_STACK_BYTES);
  fault_stack_taken = muzz_lasting(FAULT_STACKS);
  take_fault_stack();

  static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
  for (size_t i = 0; i < MUZZ_COUNT(faults); i++) handle(faults[i], on_fault, SA_ONSTACK);
  handle(SIGSYS, on_trap, 0);
  handle(SIGXFSZ, on_huge_file, SA_ONSTACK);
  handle(MUZZ_STOP_SIGNAL, on_stop, SA_ONSTACK | SA_RESTART);
  /* Under our scheduler the target's SIGPIPE is virtual, like its other signals. */
  if (muzz_shared->setup.threading == MUZZ_THREADING_KERNEL)
    handle(SIGPIPE, on_fault, SA_ONSTACK);
  else
    os_set_action(SIGPIPE, &(struct action){.handler = SIG_IGN});
  muzz_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, 0, 8);
}

void muzz_os_enter_thread(void) {
  if (muzz_shared->setup.threading == MUZZ_THREADING_KERNEL) return;
  if (!muzz_os_forked) take_fault_stack();
  if (muzz_syscall(SYS_prctl, OS_SET_DISPATCH, 1, __executable_start, etext - __executable_start,
                   &os_selector) < 0)
    muzz_end_run(MUZZ_OUTCOME_UNCONTROLLED, 0,
                 "this kernel cannot trap system calls (that takes Linux 5.11 or later)");
}

/* The new thread starts on a copy of the trap's context, and returns from it as a handler would. */
long os_clone_thread(const struct call *call) {
  ucontext_t *copy = (ucontext_t *)((call->a[1] - sizeof *copy) & ~63UL);
  muzz_copy(copy, call->context, offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t));
  copy->uc_stack = (stack_t){.ss_flags = SS_DISABLE};
  copy->uc_mcontext.fpregs = NULL;
  copy->uc_mcontext.gregs[REG_RSP] = call->a[1];
  copy->uc_mcontext.gregs[REG_RAX] = 0;
  long result = SYS_clone;
  register long child_id __asm__("r10") = call->a[3], locals __asm__("r8") = call->a[4];
  __asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; call *%%rbx; jmp os_restore; 1:"
                   : "+a"(result)
                   : "D"(call->a[0]), "S"(copy), "d"(call->a[2]), "r"(child_id), "r"(locals),
                     "b"(muzz_os_enter_thread)
                   : "rcx", "r11", "memory");
  return result;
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
