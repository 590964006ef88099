/* Switches between stacks, and between threads' thread-local storage. */
#include "base.h"

#include <asm/prctl.h>
#include <sys/auxv.h>

enum { HAS_FSGSBASE = 2 }; /* HWCAP2_FSGSBASE: the kernel allows wrfsbase */

static bool can_write_fs;

/* What muzz_swap_stacks keeps on a stack that it leaves. */
struct saved {
  uint32_t mxcsr, x87_control;
  uintptr_t r15, r14, r13, r12;
  void (*rbx)(void);
  uintptr_t rbp;
  void (*resume)(void);
};
__attribute__((visibility("hidden"))) void muzz_stack_bottom(void);
__asm__(".text\n"
        ".globl muzz_swap_stacks, muzz_stack_bottom\n"
        ".hidden muzz_swap_stacks, muzz_stack_bottom\n"
        "muzz_swap_stacks:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  sub $8, %rsp; stmxcsr (%rsp); fnstcw 4(%rsp); movw $0, 6(%rsp)\n"
        "  mov (%rsp), %eax; movzwl 4(%rsp), %ecx\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "  cmp (%rsp), %eax; je 1f; ldmxcsr (%rsp)\n"
        "1:cmp 4(%rsp), %cx; je 2f; fldcw 4(%rsp)\n"
        "2:add $8, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
        "muzz_stack_bottom:\n"
        "  .cfi_startproc; .cfi_undefined rip\n"
        "  call *%rbx; ud2\n"
        "  .cfi_endproc\n");

__asm__(".text; .globl muzz_call_on_stack; .hidden muzz_call_on_stack\n"
        ".type muzz_call_on_stack, @function\n"
        "muzz_call_on_stack:\n"
        "  .cfi_startproc\n"
        "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
        "  mov %rsp, %rbp; .cfi_def_cfa_register rbp\n"
        "  and $-16, %rdx; mov %rdx, %rsp; call *%rsi\n"
        "  leave; .cfi_def_cfa rsp, 8; ret\n"
        "  .cfi_endproc; .size muzz_call_on_stack, . - muzz_call_on_stack\n");

void *muzz_prepare_stack(char *top, void (*entry)(void)) {
  struct saved *saved = (struct saved *)((uintptr_t)top & ~15UL) - 1;
  *saved = (struct saved){.rbx = entry, .resume = muzz_stack_bottom};
  __asm__("stmxcsr %0; fnstcw %1" : "=m"(saved->mxcsr), "=m"(saved->x87_control));
  return saved;
}

void muzz_prepare_thread_pointer(void) { can_write_fs = getauxval(AT_HWCAP2) & HAS_FSGSBASE; }

void muzz_set_thread_pointer(uintptr_t handle) {
  if (muzz_likely(can_write_fs))
    __asm__ volatile("wrfsbase %0" : : "r"(handle) : "memory");
  else
    muzz_syscall(SYS_arch_prctl, ARCH_SET_FS, handle);
}
