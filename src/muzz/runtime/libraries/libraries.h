/* Calls into prebuilt code, which the scheduler can see only from outside. */
#pragma once
#include "scheduler/scheduler.h"

#include <signal.h>

#pragma GCC visibility push(hidden)

/* calls.c. Delivers the current thread's signals, at a step that it has come to. */
void muzz_attend_at_step(void);
extern uint32_t muzz_deliveries; /* how often that has been done */

/* spins.c */
void muzz_prepare_spins(void);
/* For MUZZ_STOP_SIGNAL with no reason to stop, which comes every few milliseconds of a long run. */
void muzz_look_for_spin(ucontext_t *context, bool is_running);
/* For SIGTRAP. */
enum muzz_probe { MUZZ_NOT_PROBING, MUZZ_PROBING, MUZZ_SPINNING };
enum muzz_probe muzz_probe(const siginfo_t *info, ucontext_t *context);
/* After MUZZ_SPINNING, on a stack of the thread's own: lets the other threads run. */
void muzz_leave_spin(void);

/* known_spins.c */
void muzz_prepare_known_spins(void);
/* Single steps have shown a spin, and the thread stands at its lowest address. */
void muzz_remember_spin(const ucontext_t *context);
/* Puts a breakpoint on the latest such spin, if there is one. */
bool muzz_await_known_spin(void);
void muzz_stop_awaiting(void);
/* For SIGTRAP. Returns MUZZ_NOT_PROBING if that breakpoint is not the cause. */
enum muzz_probe muzz_probe_known_spin(const siginfo_t *info, ucontext_t *context, bool is_stalled);
/* spins.c. A hash of the registers and of the top of the stack. */
uint64_t muzz_state_of(const ucontext_t *context);

#pragma GCC visibility pop
