/* The shadow memory: reserving it, and reading and writing ranges of it. */
#ifdef MUZZ_FAST
#include "shadow.h"

#include <sys/mman.h>

/* Up to this many bytes of shadow, a few stores are faster than a call of memset. */
enum { SHORT_FILL = 64 };
/* No valid range is as long, and a wild size must not be followed through all the address space. */
#define LONGEST_SCAN (1UL << 31)

/* All of it is writable, since a program may run on any memory as its stack. */
void muzz_reserve_shadow(void) {
  static bool reserved;
  if (reserved) return;
  reserved = true;
  muzz_reserve(MUZZ_SHADOW_START, MUZZ_SHADOW_BYTES);
  muzz_syscall(SYS_madvise, MUZZ_SHADOW_START, MUZZ_SHADOW_BYTES, MADV_DONTDUMP);
}

void muzz_poison(uintptr_t start, uintptr_t end, uint8_t value) {
  uint8_t *at = muzz_shadow(start), *stop = muzz_shadow(end);
  size_t count = stop - at;
  uint64_t word = value * 0x0101010101010101;
  if (count > SHORT_FILL) {
    muzz_unchecked_fill(at, value, count);
  } else if (count >= 8) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (; at + 8 < stop; at += 8) __builtin_memcpy(at, &word, 8);
    __builtin_memcpy(stop - 8, &word, 8);
  } else if (count >= 4) {
    __builtin_memcpy(at, &word, 4);
    __builtin_memcpy(stop - 4, &word, 4);
  } else if (count) {
    at[0] = at[count / 2] = stop[-1] = value;
  }
}

void muzz_unpoison(uintptr_t start, size_t size) {
  muzz_poison(start, start + size, 0);
  if (size % MUZZ_GRANULE) *muzz_shadow(start + size) = size % MUZZ_GRANULE;
}

static const uint8_t *skip_zeros(const uint8_t *at, const uint8_t *stop) {
  for (uint64_t words[4]; at + sizeof words <= stop; at += sizeof words) {
    __builtin_memcpy(words, at, sizeof words);
    if (words[0] | words[1] | words[2] | words[3]) break;
  }
  for (uint64_t word; at + sizeof word <= stop; at += sizeof word) {
    __builtin_memcpy(&word, at, sizeof word);
    if (word) break;
  }
  while (at < stop && !*at) at++;
  return at;
}

uintptr_t muzz_first_poisoned(uintptr_t start, size_t size) {
  if (!size) return 0;
  uintptr_t last = start + (size < LONGEST_SCAN ? size : LONGEST_SCAN) - 1;
  const uint8_t *at = skip_zeros(muzz_shadow(start), muzz_shadow(last));
  if (!*at) return 0;
  uintptr_t bad = (at - muzz_shadow(0)) * MUZZ_GRANULE + (*at < MUZZ_GRANULE ? *at : 0);
  return bad > last ? 0 : bad < start ? start : bad;
}
#endif
