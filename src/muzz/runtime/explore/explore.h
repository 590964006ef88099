/* Runs of the exhaustive search, as the rest of the runtime sees them.
 *
 * Such a run follows a path from Python, and leaves a trace of what each step touched, from which
 * Python works out the other orders that matter. So whatever one thread does that another could
 * notice has to be told here, or else withhold the claim through muzz_escape. Races between plain
 * accesses are the exception: their sites become points, and the search begins again. */
#pragma once
#include "scheduler/scheduler.h"
#include "trace.h"

/* Makes one of the calls below, in a run that explores. */
#define MUZZ_EXPLORE(call) (muzz_unlikely(muzz_exploring) ? muzz_explore_##call : (void)0)

#pragma GCC visibility push(hidden)

/* It is cleared when the trace ends. The run then goes on calmly. */
extern bool muzz_exploring;

/* trace.c */
void muzz_begin_exploring(void);
/* Comes at the end of every run with MUZZ_RUN_EXPLORE. */
void muzz_end_exploring(void);
/* This can be called at any time. What start-up calls it for holds for every run. */
void muzz_escape(enum muzz_escape reason);
/* Likewise, but the trace goes on, so that the search can still find other bugs. */
void muzz_withhold(enum muzz_escape reason);
/* The value of a decision, below `choices`. */
uint32_t muzz_explore_value(enum muzz_decision_kind kind, uint32_t choices);

/* choosing.c */
/* The thread that runs next, or null to leave that to the scheduler. */
struct muzz_thread *muzz_explore_choice(struct muzz_thread *self);
struct muzz_thread *muzz_explore_waiter(enum muzz_op op, const void *object, uint32_t count);
void muzz_explore_step(struct muzz_thread *self);
void muzz_explore_birth(struct muzz_thread *thread);
/* Comes while the thread is still waiting. */
void muzz_explore_wake(const struct muzz_thread *thread, enum muzz_wake why);
/* The current thread's next step ends the process. */
void muzz_explore_exit(void);

/* footprints.c: what a step does beside the operation that it was announced with. */
void muzz_explore_lock(const void *lock, enum muzz_op op);
void muzz_explore_unlock(const void *lock);
void muzz_explore_signalled(const struct muzz_thread *waiter);
/* Comes after the point of a join that may give up. */
void muzz_explore_attempt_join(const struct muzz_thread *thread);
void muzz_explore_join(const struct muzz_thread *thread, bool is_patient);
void muzz_explore_once(const void *flag, bool writes);
void muzz_explore_futex(const void *word);
void muzz_explore_atomic(uint32_t flags);
void muzz_explore_failed_exchange(void);
void muzz_explore_clock(void);
void muzz_explore_system_call(long number, bool prints);
void muzz_explore_call(uint32_t state);
void muzz_explore_key_deletion(void);
void muzz_explore_library(void);
void muzz_explore_allocation(unsigned class, bool frees);
/* The current step may conflict with any other. */
void muzz_explore_everything(void);

/* hidden.c */
/* The kernel or a library accesses this range. */
void muzz_explore_hidden_access(const void *start, size_t size, bool writes);
/* No thread may use this range as before. */
void muzz_explore_end_of_life(uintptr_t start, uintptr_t end);
/* Nothing orders an access at `site` with one of those two. */
void muzz_explore_hidden_conflict(uint32_t site);

/* spins.c. On a turn of a loop. True if that turn was asked for here, and is no tick. */
bool muzz_explore_turn(uint32_t site);

#pragma GCC visibility pop
