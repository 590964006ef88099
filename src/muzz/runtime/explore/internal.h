/* Between the files of this folder. */
#pragma once
#include "core.h"
#include "explore.h"

#pragma GCC visibility push(hidden)

/* Sets of lanes. */
extern struct muzz_lanes {
  uint64_t asleep;   /* as far as we can tell. Python has the last word. */
  uint64_t spinning; /* these take no further step in the trace */
  uint64_t exiting;
  uint64_t blocked; /* their next step only returns from a wait */
} muzz_lanes;

/* Threads that have not been joined. Without any, no step has a rival, and none is traced. */
extern uint32_t muzz_unjoined;

static inline struct muzz_exploration *muzz_exploration(void) {
  return (struct muzz_exploration *)muzz_shared->exploration;
}

static inline uint32_t muzz_lane(const struct muzz_thread *thread) { return thread->number + 1; }
static inline uint64_t muzz_lane_bit(const struct muzz_thread *thread) {
  return 1UL << muzz_lane(thread) % MUZZ_LANES;
}

/* trace.c */
/* Returns the event, which can be changed until the run ends. */
struct muzz_event *muzz_log(struct muzz_event event);
/* The lane that the path wants next if that is one of `able`, or MUZZ_LANES if it wants none. It
 * must be one of `enabled` too, unless the move is forced. */
uint32_t muzz_lane_of_path(uint64_t able, uint64_t enabled);
void muzz_log_step(struct muzz_event step);
/* The current step commutes with no other. */
void muzz_make_global(void);
void muzz_end_trace(void);
void muzz_ask_for_point(uint32_t site);
void muzz_meet(uint32_t bits);
/* Whether a thread may have one more value of this kind that is not calm; and that it has had. */
bool muzz_can_afford(const struct muzz_thread *thread, enum muzz_decision_kind kind);
void muzz_spend(const struct muzz_thread *thread, enum muzz_decision_kind kind);

/* footprints.c */
void muzz_log_touch(uintptr_t object, uint32_t size, uint8_t flags);
void muzz_log_passing_time(void);
/* The touches of the operation that `thread` stands before, or waits in. */
void muzz_log_operation(const struct muzz_thread *thread, bool has_waited);

/* hidden.c. The current step is at its end. */
void muzz_check_scopes(void);

/* spins.c */
void muzz_watch_step(struct muzz_thread *self);
/* The current thread is at its next point, where others may go first. */
void muzz_pause_watching(struct muzz_thread *self, bool switches);
/* The current thread has done something that a loop which only waits would not. */
void muzz_note_effect(void);

#pragma GCC visibility pop
