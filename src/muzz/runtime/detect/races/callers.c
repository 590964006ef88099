/* A getter that is not inlined races at the same two sites for each of its callers, and each caller
 * has a bug of its own. Only the stack tells them apart, and unwinding takes microseconds. */
#ifdef MUZZ_FAST
#include "callers.h"

enum {
  /* The search unwinds in one run of this many, and there the nth time with odds of this in n. */
  SAMPLE = 8,
  /* A recorded run unwinds once for each access and address, as far as this table remembers. */
  RECENT_SLOTS = 256,
  MAX_UNWINDINGS = 20000,
  /* Our own frames, a primitive or two, and their caller. More would only make needless news. */
  HASHED_FRAMES = 16,
};

static uint64_t *recent;
static uint32_t occasions;

static bool is_worth_unwinding(uint32_t site, uintptr_t address) {
  if (!(muzz_flags & MUZZ_RUN_RECORD))
    return muzz_mix(muzz_epoch, 0) % SAMPLE == 0 &&
           muzz_mix(muzz_epoch, address) % ++occasions < SAMPLE;
  if (!(muzz_flags & MUZZ_RUN_CALLERS) || occasions == MAX_UNWINDINGS) return false;
  if (!recent) recent = muzz_allocate(RECENT_SLOTS * sizeof *recent);
  uint64_t key = muzz_mix(address, (uint64_t)muzz_current->number << 32 | site);
  if (recent[key % RECENT_SLOTS] == key) return false;
  recent[key % RECENT_SLOTS] = key;
  occasions++;
  return true;
}

const struct muzz_stack *muzz_find_caller(uint32_t site, uintptr_t address, uint64_t *hash) {
  /* It is static because a thread's own stack may be nearly full. */
  static struct muzz_stack stack;
  *hash = 0;
  if (!muzz_shared->seen.in_primitive[site] || !is_worth_unwinding(site, address)) return NULL;
  muzz_capture_aside(muzz_current, &stack);
  uint32_t depth = muzz_flags & MUZZ_RUN_RECORD ? stack.depth : HASHED_FRAMES;
  for (uint32_t i = 0; i < stack.depth && i < depth; i++) *hash = muzz_mix(*hash, stack.frames[i]);
  return &stack;
}
#endif
