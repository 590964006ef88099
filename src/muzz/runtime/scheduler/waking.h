/* Between waking.c and the rest of the scheduler. */
#pragma once
#include "sets.h"

#pragma GCC visibility push(hidden)

/* A mutex is *settled* while every other thread that wants it is known to wait for it, with no
 * deadline. A long run can then take it again and again without a look at them: they stay waiting
 * while it is free, and are *owed* their waking. This has a bit for each such mutex. */
extern uint64_t muzz_settled_locks;

void muzz_wake_owed_contenders(void);
/* Comes before anything that depends on which threads can run. No mutex is settled afterwards. */
static inline void muzz_wake_owed(void) {
  if (muzz_unlikely(muzz_settled_locks)) muzz_wake_owed_contenders();
}

#pragma GCC visibility pop
