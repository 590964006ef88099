/* Weak memory, as the rest of the runtime sees it. history.h says how it works.
 *
 * A load may miss a store unless something orders the two. So whatever can order threads has to be
 * told here, and where in doubt it must claim too much order, never too little. */
#pragma once
#include "scheduler/scheduler.h"

#pragma GCC visibility push(hidden)

void muzz_prepare_atomics(void);
void muzz_begin_atomics(void);

/* The current thread creates, wakes or cancels `thread`, which then sees all that it has seen. */
void muzz_weak_pass_on(struct muzz_thread *thread);
/* It has joined `thread`, or hands over to `next`. */
void muzz_weak_join(struct muzz_thread *thread);
void muzz_weak_switch(const struct muzz_thread *next);

/* The current thread passes through the kernel. That is a full fence, and comes after every
 * earlier such passage. */
void muzz_weak_kernel(void);
/* The current thread begins or ends the system call with this number. */
void muzz_weak_system_call(long number);
/* The kernel reads a futex word for the current thread. */
void muzz_weak_futex(const uint32_t *word);
/* It makes a plain write that is a point. If that is a volatile one, the history begins with it. */
void muzz_weak_racy_write(void);
/* The memory is about to hold other objects, which have none of the old ones' stores. */
void muzz_weak_forget(const void *start, size_t size);

#pragma GCC visibility pop
