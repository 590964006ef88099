// A round trip through zstd's threaded compressor. Input: the level, then the data.
// The library is built with ZSTDMT_JOBSIZE_MIN=1024, or only inputs over 512 KB would use threads.
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum { JOB_SIZE = 1024, LONGEST_INPUT = 8192 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2 || size > LONGEST_INPUT) return 0;
  int level = 1 + data[0] % 7;
  data++, size--;

  ZSTD_CCtx *context = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
  ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, 12);
  ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, JOB_SIZE);
  size_t status = ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, 2);
  assert(!ZSTD_isError(status));

  size_t capacity = 2 * ZSTD_compressBound(size);
  uint8_t *packed = malloc(capacity), *unpacked = malloc(size);
  size_t packed_size = ZSTD_compress2(context, packed, capacity, data, size);
  assert(!ZSTD_isError(packed_size));
  size_t unpacked_size = ZSTD_decompress(unpacked, size, packed, packed_size);
  assert(unpacked_size == size && memcmp(data, unpacked, size) == 0);
  free(packed);
  free(unpacked);
  ZSTD_freeCCtx(context);
  return 0;
}
