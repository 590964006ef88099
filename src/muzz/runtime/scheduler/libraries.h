/* Calls into prebuilt code, which the scheduler can see only from outside. */
#pragma once
#include "scheduler.h"

#include <signal.h>

#pragma GCC visibility push(hidden)

/* library_calls.c. Delivers the current thread's signals, at a step that it has come to. */
void muzz_attend_at_step(void);
extern uint32_t muzz_deliveries; /* how often that has been done */

/* library_spins.c */
void muzz_prepare_spins(void);
/* For MUZZ_STOP_SIGNAL with no reason to stop, which comes every few milliseconds of a long run. */
void muzz_look_for_spin(ucontext_t *context, bool is_running);
/* For SIGTRAP. */
enum muzz_probe { MUZZ_NOT_PROBING, MUZZ_PROBING, MUZZ_SPINNING };
enum muzz_probe muzz_probe(const siginfo_t *info, ucontext_t *context);
/* After MUZZ_SPINNING, on a stack of the thread's own: lets the other threads run. */
void muzz_leave_spin(void);

#pragma GCC visibility pop
