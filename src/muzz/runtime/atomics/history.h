/* The recent history of a run's atomic operations, from which loads can take older values.
 *
 * The model is RC11 (Lahav et al., PLDI 2017) with C++20's release sequences, or else x86-TSO.
 * Memory always holds the store that is last in modification order. Each location lists its earlier
 * ones, and an operation that is to see or follow one of those is sent to a copy of it.
 *
 * Only the latest WINDOW events are kept, and older ones count as seen by every thread. So a stale
 * value gives way in the end, memory is bounded, and any set of events is one integer.
 *
 * None of this uses the race detector's clocks, because a schedule must mean the same in every
 * variant. */
#pragma once
#include "atomics.h"
#include "core.h"
#include "detect/races/older.h"

enum { WINDOW = 128 };
/* A bit for each event in the window, the oldest lowest. */
typedef __uint128_t event_set;

/* What a thread knows, or what a store or a lock passes on. */
struct view {
  event_set seen; /* the events that happen before */
  /* Those that precede its next seq_cst operation in their total order, should they be seq_cst: in
   * C++20's words, they strongly happen before. On x86, those that precede its next load. */
  event_set strong;
  event_set past;  /* those that would have to come first under sequential consistency */
  uint64_t origin; /* the number in the run of the event that the lowest bit stands for */
};

struct muzz_views {
  struct view now;
  struct view fenced;  /* as of the thread's latest release fence, which a relaxed store releases */
  struct view pending; /* from its relaxed loads, which its next acquire fence acquires */
};

/* An atomic access or a seq_cst fence. */
struct event {
  event_set seen, strong;
  event_set earlier; /* the accesses to its location that precede it in coherence order */
};

struct store {
  struct view released;
  event_set witnesses; /* its own event, and those of the loads that read it */
  struct store *older; /* in modification order */
  struct muzz_stored origin;
  struct muzz_saved_order order; /* what it released for the race detector, unless it is newest */
  uint32_t flags;                /* if it also reads, no store can come between it and `older` */
};

struct location {
  event_set events;
  event_set past, written_past; /* of all its events, and of those that write */
  const char *address;
  struct store *newest;
  uint32_t size; /* 0 once the memory has been freed */
  uint8_t next;  /* in its bucket, counted from 1 */
  /* It has had accesses of several sizes, or ones that C11 does not cover, as in assembly. Every
   * access then sees the newest store. */
  bool is_opaque;
};

#pragma GCC visibility push(hidden)

extern struct muzz_history {
  event_set writes, fences;
  event_set sequential; /* the seq_cst accesses and fences. On x86, all events. */
  event_set reordered;  /* those that passed over the newest store */
  struct event *events;
  uint64_t origin; /* how many events have left the window */
  int64_t time;    /* of the latest event */
  uint32_t count;
  uint8_t model; /* a muzz_memory_model */
} muzz_history;

/* history.c */
/* Whether there are events that some thread may have missed. It comes first in each operation. */
bool muzz_has_history(void);
/* From now on every thread has seen all that was done so far. */
void muzz_settle_history(void);
/* Comes before any set of events is read for a new event, because it may move the window. */
void muzz_make_room(void);
event_set muzz_add_event(const struct event *event);
struct location *muzz_location_at(const void *address, uint32_t size, bool is_opaque);
struct store *muzz_new_store(struct store *older);
void muzz_drop_older(struct store *store);

/* edges.c */
struct muzz_views *muzz_own_views(void);
void muzz_weak_fence(uint32_t flags);
/* Adds what has been released to an object by muzz_release. */
void muzz_join_released(struct view *into, const void *object);

/* cycles.c */
/* Whether the model forbids a new event that would precede `later` in coherence order. */
bool muzz_closes_cycle(const struct event *event, uint32_t flags, event_set later);

/* operations.c */
struct operation {
  const void *address;
  uint32_t site, size, flags;
  uint64_t expected;         /* by a compare-exchange */
  uint64_t origin;           /* the history's, when the rest was filled in */
  struct location *location; /* null if the operation is left out of the history */
  struct store *store;       /* the one that it reads or follows */
  struct store *newer;       /* the next after that, or null */
};
/* Fills in the rest of an operation. With `may_choose`, its store may be an older one. */
void muzz_place_operation(struct operation *operation, bool may_choose);
/* Adds it to the history, with its final flags. Returns its store if it writes, with no value. */
struct store *muzz_add_operation(const struct operation *operation, uint32_t flags);

#pragma GCC visibility pop

/* The flags of a compare-exchange that has failed, and so has only read. */
static inline uint32_t failed(uint32_t flags) {
  return MUZZ_ATOMIC_READS | MUZZ_ATOMIC_COMPARES |
         (flags & MUZZ_ATOMIC_FAILURE_ACQUIRES ? MUZZ_ATOMIC_ACQUIRES : 0) |
         (flags & MUZZ_ATOMIC_FAILURE_SEQUENTIAL ? MUZZ_ATOMIC_SEQUENTIAL : 0);
}

static inline bool is_x86(void) { return muzz_history.model == MUZZ_MODEL_X86; }

static inline event_set only(uint32_t index) { return (event_set)1 << index; }

/* The index of the latest event in a set that is not empty. */
static inline uint32_t latest_of(event_set events) {
  uint64_t high = events >> 64;
  return high ? 127 - __builtin_clzl(high) : 63 - __builtin_clzl((uint64_t)events);
}

static inline event_set shifted(event_set events, uint64_t by) {
  return by < WINDOW ? events >> by : 0;
}

/* Views lie in too many places to be moved with the window, so each is moved when it is used. */
static inline struct view *current(struct view *view) {
  uint64_t by = muzz_history.origin - view->origin;
  if (muzz_unlikely(by))
    *view = (struct view){shifted(view->seen, by), shifted(view->strong, by),
                          shifted(view->past, by), muzz_history.origin};
  return view;
}

static inline void join_views(struct view *into, struct view *from) {
  current(into), current(from);
  into->seen |= from->seen;
  into->strong |= from->strong;
  into->past |= from->past;
}
