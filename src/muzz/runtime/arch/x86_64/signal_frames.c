/* Works on the registers that the kernel saves for a signal handler. */
#include "base.h"

#include <signal.h>

#define SOFTWARE_BYTES 464 /* where the kernel describes the saved vector registers */

/* Handlers return here. The unwind table says where the kernel saved each register, as an offset
 * into the ucontext at the stack pointer, so that stack traces and cancellation pass through. */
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
        ".globl muzz_return_from_signal\n"
        ".hidden muzz_return_from_signal\n"
        ".type muzz_return_from_signal, @function\n"
        "muzz_return_from_signal:\n"
        "movq $15, %rax\n"
        "syscall\n"
        ".size muzz_return_from_signal, . - muzz_return_from_signal\n"
        ".cfi_endproc\n"
        ".popsection\n");
/* clang-format on */

/* What sigreturn does, without entering the kernel: no trap changes the mask or the stack for
 * faults, and a system call may leave any value in rcx and r11. */
void muzz_resume_after_trap(const ucontext_t *context) {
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

/* The new thread starts on a copy of the trap's context, and returns from it as a handler would. */
long muzz_clone_from_trap(const long *arguments, const ucontext_t *context, void (*first)(void)) {
  ucontext_t *copy = (ucontext_t *)((arguments[1] - sizeof *copy) & ~63UL);
  muzz_copy(copy, context, offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t));
  copy->uc_stack = (stack_t){.ss_flags = SS_DISABLE};
  copy->uc_mcontext.fpregs = NULL;
  MUZZ_SP(copy) = arguments[1];
  MUZZ_CALL_RESULT(copy) = 0;
  long result = SYS_clone;
  register long child_id __asm__("r10") = arguments[3], locals __asm__("r8") = arguments[4];
  __asm__ volatile(
      "syscall; test %%rax, %%rax; jnz 1f; call *%%rbx; jmp muzz_return_from_signal; 1:"
      : "+a"(result)
      : "D"(arguments[0]), "S"(copy), "d"(arguments[2]), "r"(child_id), "r"(locals), "b"(first)
      : "rcx", "r11", "memory");
  return result;
}

/* The frame runs from the handler's return address, below the context, to the end of the vector
 * registers. Those have to stay aligned to 64 bytes. */
void muzz_move_signal_frame(siginfo_t *info, ucontext_t *context, char *top,
                            void (*handler)(int, siginfo_t *, ucontext_t *)) {
  char *start = (char *)context - sizeof(void *), *vectors = (char *)context->uc_mcontext.fpregs;
  const struct _fpx_sw_bytes *extent = (const void *)(vectors + SOFTWARE_BYTES);
  char *end = vectors + (extent->magic1 == FP_XSTATE_MAGIC1 ? extent->extended_size
                                                            : sizeof(struct _fpstate));
  ptrdiff_t distance = (top - end) & ~63L;
  context->uc_mcontext.fpregs = (void *)(vectors + distance);
  muzz_copy(start + distance, start, end - start);
  __asm__ volatile("mov %0, %%rsp; jmp *%1"
                   :
                   : "c"(start + distance), "a"(handler), "D"(info->si_signo),
                     "S"((char *)info + distance), "d"((char *)context + distance)
                   : "memory");
  __builtin_unreachable();
}

uintptr_t muzz_undo_call(ucontext_t *context) {
  MUZZ_PC(context) = *(greg_t *)MUZZ_SP(context) - 1;
  MUZZ_SP(context) += sizeof(greg_t);
  return MUZZ_PC(context);
}
