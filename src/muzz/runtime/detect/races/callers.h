/* What witness.c needs of callers.c. */
#pragma once
#include "core.h"

#pragma GCC visibility push(hidden)

/* The current thread's stack and a hash of it, if its access at `site` is in a primitive that has
 * raced and this run looks at its caller. Otherwise null and 0. */
const struct muzz_stack *muzz_find_caller(uint32_t site, uintptr_t address, uint64_t *hash);

#pragma GCC visibility pop
