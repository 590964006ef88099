/* The threads that can run, and those that wait for each object. A step looks only at the sets that
 * concern it, so it takes no longer for the hundred threads of a pool that are asleep. */
#pragma once
#include "scheduler.h"

/* Objects share this many sets of waiters, by a hash. */
enum { MUZZ_WAITER_BITS = 4, MUZZ_GROUP_SIZE = 64 };

/* Each set has a bit for each thread of the group. A live thread is in exactly one set. */
struct muzz_group {
  struct muzz_group *next;
  uint64_t members, runnable;
  uint64_t waiting[1 << MUZZ_WAITER_BITS];
  struct muzz_thread *threads[MUZZ_GROUP_SIZE];
};

#pragma GCC visibility push(hidden)

extern struct muzz_group muzz_first_group;

/* Adds a new thread, which can run, to these sets and to muzz_live. */
void muzz_enlist(struct muzz_thread *thread);
/* Takes one out that has ended. */
void muzz_delist(struct muzz_thread *thread);

#pragma GCC visibility pop

static inline uint32_t muzz_hash_object(const void *object, int bits) {
  return (uintptr_t)object * 0x9e3779b97f4a7c15 >> (64 - bits);
}

static inline void muzz_move(struct muzz_thread *thread, uint64_t *set) {
  *thread->set &= ~thread->bit;
  *set |= thread->bit;
  thread->set = set;
}

static inline void muzz_make_runnable(struct muzz_thread *thread) {
  thread->state = MUZZ_RUNNABLE;
  muzz_move(thread, &thread->group->runnable);
}

/* This is also how a thread that waits already is made to wait for another object. */
static inline void muzz_make_wait(struct muzz_thread *thread, const void *object) {
  thread->state = MUZZ_WAITING;
  thread->object = object;
  muzz_move(thread, &thread->group->waiting[muzz_hash_object(object, MUZZ_WAITER_BITS)]);
}

/* Loops that declare `thread`. The body may move it to another set, but may not use `break`. The
 * order does not depend on how the threads came to be in the set. */
#define MUZZ_EACH_IN(set, thread)                                                                  \
  for (struct muzz_group *group_ = &muzz_first_group; group_; group_ = group_->next)               \
    for (uint64_t rest_ = group_->set; rest_; rest_ &= rest_ - 1)                                  \
      for (struct muzz_thread * (thread) = group_->threads[__builtin_ctzl(rest_)],                 \
                                **once_ = &(thread);                                               \
           once_; once_ = NULL)
#define MUZZ_EACH_RUNNABLE(thread) MUZZ_EACH_IN (runnable, thread)
#define MUZZ_EACH_WAITER(thread, awaited)                                                          \
  MUZZ_EACH_IN (waiting[muzz_hash_object(awaited, MUZZ_WAITER_BITS)], thread)                      \
    if ((thread)->object == (awaited))
