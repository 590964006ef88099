/* Between scheduler.c and waking.c. */
#pragma once
#include "scheduler.h"

#pragma GCC visibility push(hidden)

/* A lock that every other thread which wants it is known to wait for, with no deadline. So a thread
 * can take it again and again without a look at them. Any switch or waking ends that. */
extern const void *muzz_settled_lock;
/* That lock, if it has been unlocked, and its contenders have yet to be woken. */
extern const void *muzz_owed_lock;

void muzz_wake_owed_contenders(void);
static inline void muzz_wake_owed(void) {
  if (muzz_unlikely(muzz_owed_lock)) muzz_wake_owed_contenders();
}

#pragma GCC visibility pop
