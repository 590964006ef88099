/* What the platform may do, beside scheduling: the kind of machine that the program finds itself
 * on, and calls that fail. Each is a decision, whose calm value is what usually happens. */
#pragma once
#include "base.h"

#pragma GCC visibility push(hidden)

/* machine.c. These are decided once in a run, when the program first asks. */
void muzz_begin_machine(void);
/* Whether a plan with this `machine` would have given the same answers so far. */
bool muzz_answers_fit(const uint32_t *machine);
uint32_t muzz_processors(void);
/* The nanoseconds by which the program's clocks are ahead of their origins. */
int64_t muzz_clock_offset(void);
/* Seeds what the program takes for randomness. */
uint32_t muzz_random_stream(void);

/* faults.c */
extern uint32_t muzz_fallible; /* a bit for each kind of decision that may make a call fail */
void muzz_begin_faults(void);
uint32_t muzz_choose_fault(enum muzz_decision_kind kind, uint32_t allowed);

/* How the operation at __muzz_site goes wrong: one of the values that have a bit in `allowed`, or 0
 * if it does not. Ask only where the operation would otherwise go ahead. */
static inline uint32_t muzz_fault(enum muzz_decision_kind kind, uint32_t allowed) {
  return muzz_unlikely(muzz_fallible >> kind & 1) ? muzz_choose_fault(kind, allowed) : 0;
}

/* The same, where there is only one way to fail. */
static inline bool muzz_fails(enum muzz_decision_kind kind) { return muzz_fault(kind, 1 << 1); }

#pragma GCC visibility pop
