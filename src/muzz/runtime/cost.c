/* What a run's memory adds to its cost, and the limit on the whole. */
#include "cost.h"
#include "core.h"
#include "detect/races/races.h"
#include "os/os.h"
#include "scheduler/work.h"
#include "strategies/long_runs.h"

/* Bytes a nanosecond: for the reset to look over the heap, for libc to copy or fill, for a loop to
 * write at most, for memory that is not in the caches, and for the kernel to hand out. */
enum { HEAP_RATE = 128, RANGE_RATE = 32, LOOP_RATE = 16, UNCACHED_RATE = 16, NEW_MEMORY_RATE = 2 };
/* About what the caches hold, and what is seldom new, as a worker keeps the pages of its runs. */
#define CACHED_MEMORY (1UL << 20)
#define USUAL_MEMORY (16UL << 20)
/* A shorter range cannot take a run far past its limit before the next tick. */
#define LONG_RANGE (4UL << 10)

static int64_t first_work;
static uint64_t written_bytes;

void muzz_begin_cost(void) {
  first_work = muzz_work_done();
  written_bytes = 0;
}

static bool can_end_run(void) {
  return muzz_scheduling && !muzz_starting && !muzz_in_prologue && !muzz_os_forked &&
         !muzz_allocating_for_us;
}

static uint64_t heap_bytes(void) { return muzz_heap_bytes() - muzz_prologue_heap; }

/* Programs allocate far more than they use, so this goes by how much the run can have written. */
static uint64_t used_bytes(void) {
  uint64_t written = written_bytes + (muzz_work_done() - first_work) * LOOP_RATE;
  return (written < heap_bytes() ? written : heap_bytes()) + muzz_race_bytes();
}

static uint64_t beyond(uint64_t bytes, uint64_t allowed) {
  return bytes > allowed ? bytes - allowed : 0;
}

static uint64_t cost_with(uint64_t old_bytes) {
  uint64_t used = used_bytes();
  return muzz_result->cost + muzz_cost_of_steps() + heap_bytes() / HEAP_RATE +
         beyond(used, CACHED_MEMORY) / UNCACHED_RATE + beyond(used, old_bytes) / NEW_MEMORY_RATE;
}

uint64_t muzz_cost_so_far(void) { return cost_with(USUAL_MEMORY); }

void muzz_count_block(size_t size) { written_bytes += size < MUZZ_PAGE ? size : MUZZ_PAGE; }

void muzz_pass_memory_limit(void) {
  muzz_end_prologue();
  if (!can_end_run()) return;
  muzz_shared->control.message[0] = 0;
  muzz_end_run(MUZZ_OUTCOME_OUT_OF_MEMORY, 0, NULL);
}

void muzz_count_range(size_t size, bool writes) {
  muzz_result->cost += size / RANGE_RATE;
  written_bytes += writes ? size : 0;
  if (size >= LONG_RANGE) muzz_limit_cost();
}

/* A suspect is reported only now and then, so a run that has one must get to its end. */
void muzz_limit_cost(void) {
  uint64_t most = muzz_shared->control.most_cost;
  if (!most || !can_end_run() || muzz_result->news & MUZZ_NEWS_SUSPECT) return;
  if (cost_with(0) + (muzz_work_done() - first_work) > most)
    muzz_end_run(MUZZ_OUTCOME_TOO_COSTLY, 0, NULL);
}
