/* How much stack a thread has, and spare stacks for when that is too little for our own work. */
#pragma once
#include "scheduler.h"

#pragma GCC visibility push(hidden)

/* spare_stacks.c */
/* Where our own work can put its frames, when the program's stack pointer is `sp`: just below that
 * if there is room, and otherwise at the top of a spare stack. */
char *muzz_find_room(uintptr_t sp);
/* The work whose frames are at `top` is done. */
void muzz_leave_room(uintptr_t top, uintptr_t sp);
/* Calls routine(argument), on a spare stack if need be. */
void muzz_call_with_room(void (*routine)(void *), void *argument);
/* The current thread's stack pointer as the program knows it, which is never on a spare stack. */
uintptr_t muzz_program_stack_pointer(void);
void muzz_free_spare_stacks(const struct muzz_thread *thread);

/* Enough for the deepest handler of a system call, and for the unwinder. */
#define MUZZ_ROOM (64UL << 10)
static inline bool muzz_has_room(uintptr_t sp) {
  const struct muzz_thread *self = muzz_current;
  return sp >= (uintptr_t)self->stack + MUZZ_ROOM &&
         sp <= (uintptr_t)self->stack + self->stack_bytes;
}

/* overflow.c */
/* The bytes to give a thread that has asked for a stack smaller than the usual one. */
size_t muzz_small_stack_bytes(size_t wanted);
/* Whether a fault is a stack overflow. If the program would not have it without our
 * instrumentation, starts the program again with more stack. `limit` is RLIMIT_STACK. */
bool muzz_check_overflow(uintptr_t sp, uintptr_t address, size_t limit);

#pragma GCC visibility pop
