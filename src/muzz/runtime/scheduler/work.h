/* The work that the target's loops do, and what the scheduler concludes from it. */
#pragma once
#include "scheduler.h"

#pragma GCC visibility push(hidden)

/* work.c */
/* Moves the clock on by the work that has been done since the last call. */
void muzz_charge_work(void);
/* The processor time used, with the work that has yet to be charged. */
int64_t muzz_work_done(void);
/* Has the very next turn of any loop call muzz_sample_state. The run itself does not change. */
void muzz_sample_every_turn(bool on);
/* The next tick goes only by the steps from now on. */
void muzz_forget_steps_between_ticks(void);

/* waiting.c */
/* The time of the next deadline or timer, or MUZZ_NEVER. */
int64_t muzz_next_event(void);
/* Skips to `time` while threads could run, if `control.stall` still allows that. */
bool muzz_stall_until(int64_t time);
/* A spinning thread has seen its value change, so its wait was not in vain. */
void muzz_note_hand_off(void);
/* The program has come back to a state that it was in before, so it will never end. */
void muzz_note_repetition(void);
/* How often the program has read a clock, or may have. */
extern uint64_t muzz_clock_reads;

/* lost_wakeups.c */
/* At a deadlock, and from then on whenever no thread can run. Wakes a thread, or ends the run. */
void muzz_try_waiters(void);
bool muzz_is_trying_waiters(void);

/* detect/repetition.c */
/* On each tick, with the steps since the last one. Samples are paid for out of both. */
void muzz_earn_sample(uint32_t steps);
/* On a turn of a loop. `is_tick` is false for muzz_sample_every_turn. */
void muzz_sample_state(bool is_tick);
/* Hashes that are sums over words: of a range, and of the program's own variables and heap. */
uint64_t muzz_hash_words(uintptr_t start, uintptr_t end);
uint64_t muzz_hash_variables(void);

#pragma GCC visibility pop
