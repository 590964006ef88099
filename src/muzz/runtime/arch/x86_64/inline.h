/* The parts of arch.h that must be inline. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUZZ_PAGE 4096UL
#define MUZZ_RED_ZONE 128
#define MUZZ_BREAKPOINT 0xcc
#define MUZZ_SHADOW_START 0x7fff8000UL
#define MUZZ_SHADOW_BYTES (1UL << 44)
#define MUZZ_AUDIT_ARCH AUDIT_ARCH_X86_64

/* Assembly may call a small C function with the stack off by 8 bytes, and get away with it. */
#define MUZZ_ALIGNS_STACK __attribute__((force_align_arg_pointer))

#define MUZZ_WIDE_VECTORS __attribute__((target("avx2")))

#define MUZZ_STORAGE_TABLE(handle) (((void **)(handle))[1])

#define MUZZ_REGISTER_(context, name) ((context)->uc_mcontext.gregs[REG_##name])
#define MUZZ_PC(context) MUZZ_REGISTER_(context, RIP)
#define MUZZ_SP(context) MUZZ_REGISTER_(context, RSP)
#define MUZZ_CALL_RESULT(context) MUZZ_REGISTER_(context, RAX)
#define MUZZ_CALL_ARGUMENTS(context)                                                               \
  {MUZZ_REGISTER_(context, RDI), MUZZ_REGISTER_(context, RSI), MUZZ_REGISTER_(context, RDX),       \
   MUZZ_REGISTER_(context, R10), MUZZ_REGISTER_(context, R8),  MUZZ_REGISTER_(context, R9)}

/* Nothing uses the segment register ES, and selector 1 is as null as 0. But a return from a fault
 * or an interrupt turns it into 0, and so do our system calls. */
static inline void muzz_set_tripwire(void) {
  __asm__ volatile("mov %0, %%es" : : "r"(1) : "memory");
}
static inline bool muzz_is_tripped(void) {
  uint16_t selector;
  __asm__ volatile("mov %%es, %0" : "=r"(selector) : : "memory");
  return selector != 1;
}

#ifdef MUZZ_FAST
#define MUZZ_TRIP_ "xor %%ecx, %%ecx; mov %%ecx, %%es;"
#else
#define MUZZ_TRIP_ "" /* Only the reset asks, and Valgrind cannot load a segment register. */
#endif

/* Enters the kernel from our own code, where no trap follows. Returns -errno on failure. */
static inline long muzz_syscall6(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d;
  register long r8 __asm__("r8") = e;
  register long r9 __asm__("r9") = f;
  __asm__ volatile(MUZZ_TRIP_ "syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "cc", "memory");
  return number;
}

/* The sanitizers watch memcpy and memset, and our own memory is none of their business. */
static inline void muzz_copy(void *to, const void *from, size_t size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}
static inline void muzz_fill(void *to, uint8_t byte, size_t size) {
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
}

/* Defines `void *name(void *argument, void *(*routine)(void *))`, which calls the routine. The
 * unwinder calls `personality` when an exception or pthread_exit passes through its frame. */
#define MUZZ_CALLER_WITH_PERSONALITY(name, personality)                                            \
  __asm__(".text; .globl " #name "; .hidden " #name "; .type " #name ", @function\n" #name ":\n"   \
          "  .cfi_startproc; .cfi_personality 0x1b, " #personality "\n"                            \
          "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp\n"            \
          "  call *%rsi\n"                                                                         \
          "  pop %rbp; .cfi_def_cfa_offset 8; ret\n"                                               \
          "  .cfi_endproc; .size " #name ", . - " #name "\n")
