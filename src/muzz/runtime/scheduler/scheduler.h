/* The scheduler: exactly one of the target's threads runs at a time, and it changes only here. */
#pragma once
#include "base.h"

#include <pthread.h>

#define MUZZ_NEVER INT64_MAX
/* A new thread's first step is at its creator's site, with this bit set. */
#define MUZZ_START_SITE 0x80000000U

enum muzz_state { MUZZ_RUNNABLE, MUZZ_WAITING, MUZZ_ENDED };
enum muzz_wake { MUZZ_WOKEN, MUZZ_TIMED_OUT, MUZZ_INTERRUPTED };

struct muzz_thread {
  /* These come first so that a decision reads one cache line of each thread. */
  const void *object;
  int64_t deadline;
  uint64_t priority;
  uint32_t site;
  uint32_t number; /* in order of creation; the main thread's is 0 */
  uint8_t state;
  uint8_t op;
  uint8_t wake;
  bool is_ranked;     /* it waits for a lock, with the priority that it had while that was free */
  bool yielding;      /* it spins or yields, and so lets others go first */
  bool attention;     /* a signal is due: it must call muzz_os_attend */
  bool interruptible; /* a signal or a cancellation ends its wait */
  uint8_t cancel_at_once;
  uint64_t bit, *set; /* see sets.h, through which `state` and a waiter's `object` change */
  struct muzz_group *group;

  bool detached;
  bool joining;  /* some thread is joining it */
  bool is_aside; /* see strategies/long_runs.h */
  uint64_t key;
  int64_t busy;          /* the virtual processor time that it has used */
  uint64_t ticket;       /* orders threads by when they began to wait */
  uint64_t history;      /* its latest conflict with another thread */
  uint64_t spin_print;   /* a hash of the place and value of a read that it may be repeating */
  uint64_t update_print; /* likewise of its latest atomic update */
  uint32_t spins;        /* how often it has repeated that read, or yielded */
  uint32_t spin_age;     /* how many other reads it has made since */
  uint16_t depth;        /* of its stack, which tells one caller of a wrapper from another */
  uint32_t weight;       /* for the strategy */
  uint32_t occurrence;
  uint32_t streak;            /* the latest streak of repeating states in which it was sampled */
  uint32_t interrupted_locks; /* those of libc's that a call may hold beneath its signal handler */
  uint32_t children;
  uint32_t created_at;
  uint32_t lock_site; /* where it took its latest lock, while it holds any */
  uint32_t locks_held;
  uint32_t argument; /* for whoever made it wait: a futex's bitset, say */

  void *caller; /* under ThreadSanitizer, the code that made its latest threading call */
  void *mutex;  /* the one that it takes again after its condition wait */

  pthread_t handle;
  void *(*routine)(void *);
  void *value;                 /* the routine's argument, and then its result */
  struct muzz_stack *creation; /* its creator's stack, in a recorded run, in case it is leaked */
  struct muzz_thread *next;    /* among those that have ended, or that are spare */
  uint8_t cancel_disabled;
  bool cancelled;
  bool exiting;
  bool delays_future;

  /* For the race detector. */
  uint8_t unchecked;      /* the program has asked that its accesses not be checked */
  bool access_writes;     /* the access that it stands before is sure to write */
  bool is_in_unseen_code; /* __muzz_unseen and __muzz_range_site, while others run */
  uint32_t range_site;
  uint32_t lane;         /* its index in the vector clocks */
  uint64_t access_bytes; /* of that access */
  struct muzz_fences *fences;
  struct muzz_ring *rings; /* its frames on the fake stack */

  /* For weak memory. */
  struct muzz_views *views;
  bool has_crossed; /* __muzz_crossed, while others run */

  /* Its stack, and the kernel thread that it runs on or has borrowed from. */
  char *stack;
  size_t stack_bytes;
  size_t stack_wanted; /* the size that the program asked for */
  void *stack_pointer;
  uint32_t slot;
  uint32_t baton;
  int32_t kernel_id;

  /* For the layer between the target and the kernel. A new thread inherits the mask. */
  uint64_t signal_mask;
  uint64_t signals_pending;
  struct muzz_os_thread *os;
};

#pragma GCC visibility push(hidden)

extern uint32_t muzz_flags; /* the run's */
extern struct muzz_thread *muzz_current;
/* The threads that have not ended, in order of creation. */
extern struct muzz_thread **muzz_live;
extern uint32_t muzz_live_count;
/* Virtual nanoseconds since start-up. Whoever reads it for the target calls muzz_read_clock. */
extern int64_t muzz_now;

/* The run follows a schedule of format 1, which a release with fewer kinds of scheduling point
 * recorded. Whatever would add a step to such a run, or move its clock, must be left out. */
static inline bool muzz_is_format_1(void) { return muzz_flags & MUZZ_RUN_FORMAT_1; }

/* The part of that in which threads computed, summed over them. Waits and sleeps take none. */
extern int64_t muzz_busy;
static inline void muzz_use_processor(int64_t nanoseconds) {
  muzz_busy += nanoseconds;
  muzz_current->busy += nanoseconds;
}

/* The current thread is about to do `op` at __muzz_site. Others may go first. */
void muzz_point(enum muzz_op op, const void *object);
/* The same for a step that can affect no thread but a mutex's contenders. It is inlined. */
void muzz_plain_point(enum muzz_op op, const void *object);
/* The current thread cannot go on until woken or, unless MUZZ_NEVER, until virtual `deadline`. */
enum muzz_wake muzz_block(enum muzz_op op, const void *object, int64_t deadline,
                          bool interruptible);
/* The current thread is only waiting for others, and lets them go first. */
void muzz_yield(void);
/* The current thread has just looked at `value`. If it keeps seeing the same, it is spinning. */
void muzz_observe(const void *object, uint64_t value);

void muzz_wake(struct muzz_thread *thread, enum muzz_wake why);
/* Wakes every thread that waits to do `op` on `object`, and says how many there were. */
uint32_t muzz_wake_all(enum muzz_op op, const void *object);
/* The same for those that wait to lock it, with a deadline or without. A long run may put that off,
 * as waking.h describes. */
void muzz_wake_contenders(const void *lock);
/* Chooses, without waking it, one of those threads; or null. The choice is part of the schedule. */
struct muzz_thread *muzz_pick_waiter(enum muzz_op op, const void *object);
/* Chooses a number below `choices` for the current thread, at __muzz_site. It is 0, the calm value,
 * unless the script or the plan says otherwise. Order the choices from the most ordinary, because
 * shrinking lowers the number. schedule/decisions.py has the table of kinds. */
uint32_t muzz_decide(enum muzz_decision_kind kind, uint32_t choices);
/* Something happened that a stuck program would not do, such as reading or writing data. */
void muzz_progress(void);

/* Moves the clock on by a tick, so that a loop which polls it ends, and returns the time. */
int64_t muzz_read_clock(void);

/* Happens-before edges: for ThreadSanitizer or our own race detector, and for weak memory. */
void muzz_order_acquire(const void *object);
void muzz_order_release(const void *object);
void muzz_weak_acquire(const void *object);
void muzz_weak_release(const void *object);
static inline void muzz_acquire(const void *object) {
  muzz_order_acquire(object);
  if (muzz_unlikely(__muzz_has_history)) muzz_weak_acquire(object);
}
static inline void muzz_release(const void *object) {
  muzz_order_release(object);
  if (muzz_unlikely(__muzz_has_history)) muzz_weak_release(object);
}

/* The thread behind a handle, or null if it was joined or is gone. */
struct muzz_thread *muzz_find_thread(pthread_t handle);
/* A cancellation point: does not return if the current thread is to be cancelled. */
void muzz_test_cancel(void);
/* The same, if libc has made the system call in hand as a cancellation point. */
void muzz_test_cancel_in_call(void);

#pragma GCC visibility pop
