/* What the hooks for plain accesses share with those for atomic ones. */
#pragma once
#include "base.h"

#pragma GCC visibility push(hidden)

/* A scheduling point before an access. With `writes`, the access is sure to write. */
void muzz_access_point(enum muzz_op op, uint32_t site, const void *address, uint64_t size,
                       bool writes);

#pragma GCC visibility pop

/* A bad pointer is for the access itself to find. */
static inline bool muzz_may_be_mapped(const void *address) {
  return (uintptr_t)address - MUZZ_PAGE < 1UL << 47;
}

/* Up to the first eight bytes. */
static inline uint64_t muzz_value_at(const void *address, uint64_t size) {
  if (size >= 8) return __atomic_load_n((const uint64_t *)address, __ATOMIC_RELAXED);
  if (size >= 4) return __atomic_load_n((const uint32_t *)address, __ATOMIC_RELAXED);
  if (size >= 2) return __atomic_load_n((const uint16_t *)address, __ATOMIC_RELAXED);
  return size ? __atomic_load_n((const uint8_t *)address, __ATOMIC_RELAXED) : 0;
}
