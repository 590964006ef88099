/* libFuzzer's hooks for a harness that mutates its own inputs. */
#include "base.h"

#include <dlfcn.h>

__attribute__((weak)) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity,
                                                     unsigned seed);
__attribute__((weak)) size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size,
                                                       const uint8_t *second, size_t second_size,
                                                       uint8_t *out, size_t capacity,
                                                       unsigned seed);

/* The search's own mutator, which LLVMFuzzerMutate calls: see muzz/search/inputs/native/exports.py.
 */
static size_t (*havoc)(uint8_t *data, size_t size, size_t capacity, uint64_t seed,
                       const uint8_t *tokens);
static uint64_t havoc_seed;
static const uint8_t *havoc_tokens;

__attribute__((visibility("hidden"))) void muzz_load_mutator(void) {
  if (!muzz_shared->setup.mutator_path[0]) return;
  if (!LLVMFuzzerCustomMutator && !LLVMFuzzerCustomCrossOver) return;
  void *library = dlopen(muzz_shared->setup.mutator_path, RTLD_NOW | RTLD_LOCAL);
  if (library) havoc = (__typeof__(havoc))dlsym(library, "muzz_mutate");
}

__attribute__((visibility("default"))) size_t LLVMFuzzerMutate(uint8_t *data, size_t size,
                                                               size_t capacity) {
  if (size > capacity) size = capacity;
  if (!havoc || !capacity) return size;
  havoc_seed = muzz_mix(havoc_seed, size);
  return havoc(data, size, capacity, havoc_seed, havoc_tokens);
}

/* For a MUTATE run, the other input is the dictionary. If the harness lacks the hook that the run
 * asks for, setting `capacity` to 0 tells Python so. */
void muzz_custom_mutate(struct muzz_run *run) {
  uint8_t *data = muzz_shared->inputs + run->input_offset;
  const uint8_t *other = muzz_shared->inputs + run->other_offset;
  size_t size = run->input_size;
  havoc_seed = run->plan.seed;
  if ((run->flags & MUZZ_RUN_MUTATE) && LLVMFuzzerCustomMutator) {
    havoc_tokens = run->other_size ? other : NULL;
    size = LLVMFuzzerCustomMutator(data, size, run->capacity, run->plan.seed);
  } else if ((run->flags & MUZZ_RUN_CROSS) && LLVMFuzzerCustomCrossOver) {
    uint8_t *first = muzz_allocate(size + 1);
    muzz_copy(first, data, size);
    size = LLVMFuzzerCustomCrossOver(first, size, other, run->other_size, data, run->capacity,
                                     run->plan.seed);
  } else {
    run->capacity = 0;
    return;
  }
  run->input_size = size < run->capacity ? (uint32_t)size : run->capacity;
}
