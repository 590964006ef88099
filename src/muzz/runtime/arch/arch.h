/* All that the runtime needs from the processor and from its kernel ABI. A second architecture is
 * a folder beside x86_64/ that defines the same names. */
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

/* Defines, as macros or inline functions:
 *   muzz_syscall6, muzz_copy, muzz_fill   a raw system call, memcpy and memset
 *   muzz_set_tripwire, muzz_is_tripped    whether muzz_syscall6 was called in between, or there was
 *                                         a page fault, where the processor can tell
 *   MUZZ_PAGE, MUZZ_RED_ZONE              the page size, and the bytes below the stack pointer that
 *                                         a function may use
 *   MUZZ_BREAKPOINT                       the instruction that raises SIGTRAP
 *   MUZZ_SHADOW_START, _BYTES             where LLVM's AddressSanitizer pass expects the shadow
 *   MUZZ_AUDIT_ARCH                       what a seccomp filter sees as the architecture
 *   MUZZ_PC, MUZZ_SP, MUZZ_CALL_RESULT    those registers in a ucontext_t
 *   MUZZ_CALL_ARGUMENTS                   a trapped system call's six arguments, as an initialiser
 *   MUZZ_ALIGNS_STACK                     for a function that may be called on a misaligned stack
 *   MUZZ_STORAGE_TABLE                    glibc's table of a pthread_t's thread-local storage
 *   MUZZ_CALLER_WITH_PERSONALITY          a way for C to act when an exception passes through */
#include "x86_64/inline.h"

#pragma GCC visibility push(hidden)

/* stacks.c */
/* Stores the stack pointer in *save, and resumes the stack that `load` came from. */
void muzz_swap_stacks(void **save, void *load);
/* Returns what to give muzz_swap_stacks so that it calls entry(), which must not return. */
void *muzz_prepare_stack(char *top, void (*entry)(void));
/* Calls routine(argument) on the stack that ends at `top`. Unwinding passes through. */
void muzz_call_on_stack(void *argument, void (*routine)(void *), char *top);
void muzz_prepare_thread_pointer(void);
/* Takes a pthread_t, and makes that thread's thread-local storage the current one. */
void muzz_set_thread_pointer(uintptr_t handle);

/* signal_frames.c */
/* Where a real signal handler returns to. */
void muzz_return_from_signal(void);
/* Returns from the handler of a trapped system call without entering the kernel, if it can. */
void muzz_resume_after_trap(const ucontext_t *context);
/* Makes a trapped clone call. The new thread calls first(), and then returns from the trap too. */
long muzz_clone_from_trap(const long *arguments, const ucontext_t *context, void (*first)(void));
/* Moves a real signal's frame to the stack that ends at `top`, and goes on there with `handler`. */
_Noreturn void muzz_move_signal_frame(siginfo_t *info, ucontext_t *context, char *top,
                                      void (*handler)(int, siginfo_t *, ucontext_t *));
/* Rewinds a context that has called a bad address to the call instruction, and returns its pc. */
uintptr_t muzz_undo_call(ucontext_t *context);

/* single_step.c */
/* Has SIGTRAP come after each instruction, once the handler that has this context returns. */
void muzz_single_step(ucontext_t *context, bool on);
/* The address of the breakpoint, if one has raised this SIGTRAP. */
uintptr_t muzz_breakpoint_at(const ucontext_t *context);
uint64_t muzz_hash_registers(const ucontext_t *context);
enum muzz_instruction { MUZZ_OTHER_INSTRUCTION, MUZZ_SYSTEM_CALL, MUZZ_PAUSE };
enum muzz_instruction muzz_instruction_at(uintptr_t pc);
/* Where an entry of the executable's PLT jumps to. */
uintptr_t muzz_follow_stub(uintptr_t stub);

/* processor.c */
void muzz_prepare_processor(void);
/* Whether a function that is marked MUZZ_WIDE_VECTORS can run here. */
bool muzz_has_wide_vectors(void);

/* patch_libc.c */
void os_patch_libc(void);

#pragma GCC visibility pop
