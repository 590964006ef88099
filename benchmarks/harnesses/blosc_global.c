// c-blosc's global interface: compress at the caller's level, and at a default one if the library
// refuses that. Input: the level, then the data.
#include <blosc.h>
#include <stdint.h>
#include <stdlib.h>

enum { DEFAULT_LEVEL = 5, TYPE_SIZE = 4, BLOCK_SIZE = 128, LONGEST_INPUT = 4096 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2 || size > LONGEST_INPUT) return 0;
  int level = data[0];
  data++, size--;

  blosc_init();
  blosc_set_nthreads(2);
  blosc_set_blocksize(BLOCK_SIZE);
  size_t capacity = size + BLOSC_MAX_OVERHEAD;
  uint8_t *packed = malloc(capacity);
  if (blosc_compress(level, BLOSC_NOSHUFFLE, TYPE_SIZE, size, data, packed, capacity) < 0)
    blosc_compress(DEFAULT_LEVEL, BLOSC_NOSHUFFLE, TYPE_SIZE, size, data, packed, capacity);
  free(packed);
  blosc_destroy();
  return 0;
}
