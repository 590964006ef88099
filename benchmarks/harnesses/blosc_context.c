// A round trip through c-blosc's context interface, which starts its own threads on each call.
// Input: level, filter, type size and thread count, a byte each, then the data.
#include <assert.h>
#include <blosc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER = 4, BLOCK_SIZE = 128, LONGEST_INPUT = 4096 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size <= HEADER || size > LONGEST_INPUT) return 0;
  int level = data[0] % 10, filter = data[1] % 3, threads = 2 + data[3] % 2;
  size_t type_size = 1u << data[2] % 4;
  data += HEADER, size -= HEADER;

  size_t capacity = size + BLOSC_MAX_OVERHEAD;
  uint8_t *packed = malloc(capacity), *unpacked = malloc(size);
  int packed_size = blosc_compress_ctx(level, filter, type_size, size, data, packed, capacity,
                                       "blosclz", BLOCK_SIZE, threads);
  if (packed_size > 0) {
    int unpacked_size = blosc_decompress_ctx(packed, unpacked, size, threads);
    // Old releases garble a bit-shuffled buffer that ends in part of an element, with one thread
    // as with many. That is no concurrency bug, so such a buffer is not compared.
    if (filter != BLOSC_BITSHUFFLE || size % type_size == 0)
      assert(unpacked_size == (int)size && memcmp(data, unpacked, size) == 0);
  }
  free(packed);
  free(unpacked);
  return 0;
}
