// Jobs on htslib's thread pool: dispatch until the queue is full, flush, then collect the results.
// Input: thread count and job count, a byte each.
#include <assert.h>
#include <htslib/thread_pool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_JOBS = 16, WITHOUT_BLOCKING = 1 };

static void *square(void *argument) {
  int *number = argument;
  *number *= *number;
  return number;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2) return 0;
  int threads = 2 + data[0] % 3, wanted = data[1] % MOST_JOBS, jobs = 0;
  int numbers[MOST_JOBS];

  hts_tpool *pool = hts_tpool_init(threads);
  // Twice the thread count is the size that htslib gives its own queues.
  hts_tpool_process *queue = hts_tpool_process_init(pool, 2 * threads, 0);
  for (; jobs < wanted; jobs++) {
    numbers[jobs] = jobs;
    if (hts_tpool_dispatch2(pool, queue, square, &numbers[jobs], WITHOUT_BLOCKING) < 0) break;
  }
  hts_tpool_process_flush(queue);
  for (int i = 0; i < jobs; i++) {
    hts_tpool_result *result = hts_tpool_next_result(queue);
    assert(result && *(int *)hts_tpool_result_data(result) == i * i);
    hts_tpool_delete_result(result, 0);
  }
  hts_tpool_process_destroy(queue);
  hts_tpool_destroy(pool);
  return 0;
}
