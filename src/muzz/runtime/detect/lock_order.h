/* The order of locks, for runs with MUZZ_RUN_LOCK_ORDER. */
#pragma once
#include "core.h"

#pragma GCC visibility push(hidden)

/* The current thread has taken a lock. `serial` is a word of the lock that every way of making one
 * sets to 0, which tells it from an earlier lock at its address. It is null if there is no room. */
void muzz_note_acquisition(const void *object, uint32_t *serial, enum muzz_op op);
void muzz_note_release(const void *object);

#pragma GCC visibility pop
