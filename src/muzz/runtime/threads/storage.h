/* Between context.c and storage.c. */
#pragma once
#include "core.h"

/* A parked thread's thread-local storage, and glibc's record of it, which runs up to `end`. */
struct muzz_storage {
  pthread_t handle;
  char *end;
  char *fresh; /* a copy of both, as a new thread finds them */
};

#pragma GCC visibility push(hidden)

/* Call this first. Returns the bytes that the storage takes of each thread's stack. */
size_t muzz_measure_storage(void);
/* How much of it lies just below a pthread_t. */
size_t muzz_storage_bytes(void);
void muzz_keep_storage(struct muzz_storage *storage, pthread_t handle, char *end);
/* Makes it ready for the next thread. */
void muzz_renew_storage(const struct muzz_storage *storage);

#pragma GCC visibility pop
