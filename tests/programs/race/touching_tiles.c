// Two tiles are painted in parallel if they do not overlap. The test is off by one, so tiles that
// share exactly their boundary column are painted together.
// preemptions: 1
// runs: 429
// flags: -fsanitize=fuzzer
// input: b"TILE\x01\x40\x40\x50"
#include <pthread.h>
#include <stdint.h>
#include <string.h>

struct tile {
  uint8_t first, last;
  uint64_t *columns;
};

static void *paint(void *argument) {
  struct tile *tile = argument;
  tile->columns[tile->first] = 1;
  tile->columns[tile->last] = 1;
  return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 8 || memcmp(data, "TILE", 4) != 0) return 0;
  uint64_t columns[256];
  struct tile left = {data[4], data[5], columns}, right = {data[6], data[7], columns};
  if (left.first >= left.last || right.first >= right.last) return 0;
#ifdef FIXED
  if (left.last >= right.first) return 0;
#else
  if (left.last > right.first) return 0;
#endif
  pthread_t helper;
  pthread_create(&helper, NULL, paint, &left);
  paint(&right);
  pthread_join(helper, NULL);
  return 0;
}
