// Jobs on htslib's thread pool: dispatch some, flush, then collect the results in order.
// Input: thread count, queue size and job count, a byte each.
#include <assert.h>
#include <htslib/thread_pool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_JOBS = 16 };

static void *square(void *argument) {
  int *number = argument;
  *number *= *number;
  return number;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 3) return 0;
  int threads = 2 + data[0] % 3, queue_size = 1 + data[1] % 8;
  // No more than the input queue holds, so that dispatching never has to wait for collecting.
  int jobs = 1 + data[2] % queue_size;
  int numbers[MOST_JOBS];

  hts_tpool *pool = hts_tpool_init(threads);
  hts_tpool_process *queue = hts_tpool_process_init(pool, queue_size, 0);
  for (int i = 0; i < jobs; i++) {
    numbers[i] = i;
    hts_tpool_dispatch(pool, queue, square, &numbers[i]);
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
