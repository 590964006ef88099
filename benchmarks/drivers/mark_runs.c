// Tells thread_counter.c where one run ends and the next begins, in a fuzzer that makes many runs
// in a process. Link with -Wl,--wrap=LLVMFuzzerTestOneInput.
#include <stddef.h>
#include <stdint.h>

__attribute__((weak)) void thread_counter_next_run(void);
int __real_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int __wrap_LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (thread_counter_next_run) thread_counter_next_run();
  return __real_LLVMFuzzerTestOneInput(data, size);
}
