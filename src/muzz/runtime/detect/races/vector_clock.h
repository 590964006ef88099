/* Vector clocks. clocks.h says what they hold. */
#pragma once
#include "clocks.h"

/* Few runs have more threads than this, and so most clocks never move. */
enum { FIRST_ROOM = 8 };

static inline size_t clock_bytes(uint32_t width) {
  return (width < FIRST_ROOM ? FIRST_ROOM : width) * sizeof(uint64_t);
}

static inline void drop_clock(struct muzz_clock *clock) {
  if (clock->width) muzz_pool_give(clock->times, clock_bytes(clock->width));
  *clock = (struct muzz_clock){0};
}

static inline void clear_clock(struct muzz_clock *clock) {
#pragma clang loop vectorize(disable) unroll(disable)
  for (uint32_t i = 0; i < clock->width; i++) clock->times[i] = 0;
  clock->version = 0;
}

/* The lanes from the clock's own width on are left unset. */
static inline struct muzz_clock copy_of(const struct muzz_clock *clock, uint32_t width) {
  struct muzz_clock copy = {width ? muzz_pool_take(clock_bytes(width)) : NULL, width,
                            clock->version};
#pragma clang loop vectorize(disable) unroll(disable)
  for (uint32_t i = 0; i < clock->width; i++) copy.times[i] = clock->times[i];
  return copy;
}

/* The pool rounds each size up to a power of two, so there is often room already. */
__attribute__((noinline)) static void widen_further(struct muzz_clock *clock, uint32_t width) {
  uint32_t old = clock->width;
  if (!old ||
      __builtin_clz((width - 1) | (FIRST_ROOM - 1)) < __builtin_clz((old - 1) | (FIRST_ROOM - 1))) {
    struct muzz_clock wider = copy_of(clock, width);
    drop_clock(clock);
    *clock = wider;
  }
  clock->width = width;
#pragma clang loop vectorize(disable) unroll(disable)
  for (uint32_t i = old; i < width; i++) clock->times[i] = 0;
}

static inline void widen(struct muzz_clock *clock, uint32_t width) {
  if (width > clock->width) widen_further(clock, width);
}

static inline void join(struct muzz_clock *into, const struct muzz_clock *from) {
  uint32_t width = from->width;
  widen(into, width);
  uint64_t *restrict to = into->times;
  const uint64_t *restrict times = from->times;
#pragma clang loop vectorize(disable) unroll(disable)
  for (uint32_t i = 0; i < width; i++) to[i] = to[i] > times[i] ? to[i] : times[i];
}

static inline uint64_t stamp_in(const struct muzz_clock *clock, uint32_t lane) {
  return lane < clock->width ? clock->times[lane] & ~BELOW_STAMP : 0;
}
